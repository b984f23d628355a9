"""Training steps and held-out scores for ELMo's bidirectional language model."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..io.checkpoint import Checkpoint
from ..nn.embed.bilm import BiLM, Framed
from ..nn.embed.word_softmax import WordSoftmax
from ..nn.pretrained import pack_bilm
from ..predict.packing import Packing, Sentence, bounded_groups, reversal, starts_of
from .distributed import Worker
from .loop import Scores, perplexity
from .optimizer import RotatedAdam, finish_step, seeded_dropout
from .settings import Settings
from .words import SentenceBatches

_WEIGHT_DECAY = 0.05
_HELD_OUT_WORDS = 4000


class BiLMTask:
    """Trains both directions, which share the token layer and the softmax. It is a `loop.Task`.

    frozen_steps: for this many steps only the softmax learns, so that a new, random softmax does
        not harm a trained model.
    """

    def __init__(
        self,
        bilm: BiLM,
        softmax: WordSoftmax,
        batches: SentenceBatches,
        settings: Settings,
        frozen_steps: int,
        worker: Worker,
    ) -> None:
        self._bilm, self._softmax, self._batches, self._settings = bilm, softmax, batches, settings
        self._frozen_steps, self._worker, self._device = frozen_steps, worker, worker.device
        self._parts = nn.ModuleDict({"bilm": bilm, "softmax": softmax})
        # A batch may have no word of the softmax's rarer clusters.
        self._run_loss = worker.data_parallel(self._parts, all_used=False)
        self._optimizers = {
            name: RotatedAdam(part, weight_decay=_WEIGHT_DECAY, worker=worker)
            for name, part in self._parts.items()
        }

    @torch.enable_grad()
    def step(self, number: int, rate: float) -> float:
        """Make one update, and return its loss in bits per word."""
        sentences, predictions = self._batches.next()
        framed, worker = Framed.of(sentences), self._worker

        def side_loss(side: int, table: Tensor) -> Tensor:
            seed = hash((self._settings.seed + 2**32 * worker.rank, side, number))
            drop = seeded_dropout(self._settings.dropout, seed, self._device)
            return self._loss(side, framed, table, drop) * worker.world_size / (2 * predictions)

        def whole_loss() -> Tensor:
            table = self._bilm.cnn(framed.words)
            return side_loss(0, table) + side_loss(1, table)

        if worker.may_use_threads:
            loss = self._backward_side_by_side(side_loss, self._bilm.cnn(framed.words))
        else:
            loss = self._run_loss(whole_loss)
            torch.autograd.backward(loss)
        rates = {
            self._optimizers["bilm"]: rate * (number > self._frozen_steps),
            self._optimizers["softmax"]: rate,
        }
        return finish_step(loss, rates, number, self._settings.clip, worker)

    def _backward_side_by_side(
        self, side_loss: Callable[[int, Tensor], Tensor], table: Tensor
    ) -> Tensor:
        """Compute the gradients of both directions in two threads, and return the loss.

        The threads would race to add to the gradients of what they share, so each returns its own.
        """
        shared = [table.detach().requires_grad_(), *self._softmax.parameters()]

        @torch.enable_grad()
        def learn(side: int) -> tuple[Tensor, Sequence[Tensor]]:
            loss = side_loss(side, shared[0])
            own = [p for layer in self._bilm.stack(side) for p in layer.parameters()]
            gradients = torch.autograd.grad(loss, [*own, *shared], materialize_grads=True)
            for parameter, gradient in zip(own, gradients, strict=False):
                parameter.grad = gradient.contiguous()
            return loss.detach(), gradients[len(own) :]

        results = self._worker.run_all([partial(learn, side) for side in (0, 1)])
        losses, gradients = zip(*results, strict=True)
        for tensor, forward, backward in zip(shared, *gradients, strict=True):
            tensor.grad = (forward + backward).contiguous()
        torch.autograd.backward(table, shared[0].grad)
        return torch.stack(losses).sum()

    def _loss(
        self, side: int, framed: Framed, table: Tensor, drop: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """The summed cost of every word, and of the token that ends the reading."""
        ids = framed.ids[reversal(framed.lengths)] if side else framed.ids
        packing, index = Packing(framed.lengths - 1), partial(torch.as_tensor, device=self._device)
        # In packed order, the positions of the words to predict. Each input is the word before.
        following = np.delete(np.arange(len(ids)), starts_of(framed.lengths))[packing.pack[0]]
        inputs = table.index_select(0, index(ids[following - 1]))
        top = self._bilm.read(side, inputs, packing.sizes, drop)[-1]
        targets = np.array(self._softmax.ids(framed.words))[ids[following]]
        return self._softmax.forward(drop(top), index(targets))

    def evaluate(self) -> Scores:
        """The held-out perplexity of each direction."""
        sentences = self._batches.held_out
        groups = bounded_groups(list(map(len, sentences)), _HELD_OUT_WORDS)
        totals = np.sum([self._held_out_loss(sentences[group]) for group in groups], axis=0)
        losses = totals / (sum(map(len, sentences)) + len(sentences))
        return {
            name: {"perplexity": perplexity(loss)}
            for name, loss in zip(("forward", "backward"), losses.tolist(), strict=True)
        }

    @torch.no_grad()
    def _held_out_loss(self, sentences: Sequence[Sentence]) -> list[float]:
        framed = Framed.of(sentences)
        table = self._bilm.cnn(framed.words)

        @torch.no_grad()
        def side_loss(side: int) -> float:
            return self._loss(side, framed, table, nn.Identity()).item()

        return self._worker.run_all([partial(side_loss, side) for side in (0, 1)])

    def checkpoint(self) -> Checkpoint:
        """The model with its softmax."""
        return pack_bilm(self._bilm, self._settings.lang, self._softmax)

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The weights and the optimisers' moments, and the place in the text."""
        tensors = dict(self._parts.state_dict())
        for name, optimizer in self._optimizers.items():
            tensors |= {f"optimizer.{name}.{key}": value for key, value in optimizer.state.items()}
        return tensors, self._batches.get_place()

    def set_state(self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
        """Take over what `get_state` returned."""
        for name, tensor in self.get_state()[0].items():
            tensor.copy_(tensors[name])
        self._batches.set_place(dict(values))
