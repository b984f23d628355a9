"""Pretraining ELMo's word language model. This is `ctxemb pretrain elmo` as a function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..io.checkpoint import Checkpoint
from ..io.files import DEFAULT_ENCODING
from ..nn.embed.bilm import BiLM, BiLMShape, Framed
from ..nn.embed.word_lm import WordSoftmax
from ..nn.pretrained import load_bilm, load_word_softmax, pack_bilm
from ..predict.packing import Packing, Sentence, reversal, starts_of
from .corpus import ShuffledCorpus
from .run import Run
from .task import Dropout, Scores, Situation, Source, Task
from .words import SentenceBatches, WordSettings, frequent_words, planned_steps

# How the published models divide their filters among windows of 1 to 7 bytes, in 64ths.
_FILTER_SHARES = (1, 1, 2, 4, 8, 16, 32)
_CHAR_WIDTH = 16
_MOST_FROZEN_STEPS = 200
_HELD_OUT_WORDS = 4000


def pretrain_elmo(
    texts: Sequence[str | Path],
    output: str | Path,
    *,
    valid: str | Path | None = None,
    init_from: str | Path | None = None,
    resume: bool = False,
    force: bool = False,
    max_steps: int | None = None,
    max_hours: float | None = None,
    save_minutes: float = 5.0,
    encoding: str = DEFAULT_ENCODING,
    gpu_id: int = -1,
    mixed_precision: bool = False,
    **settings: Any,
) -> Scores:
    """Train ELMo's language model on raw text, and return each direction's held-out perplexity.

    The arguments are those of `pretrain_flair`, and `settings` are fields of `ElmoSettings`.
    """
    return Run(_ElmoTask, **locals()).complete()


@dataclass(frozen=True)
class ElmoSettings(WordSettings):
    """The settings of `pretrain_elmo`.

    hidden_size: the width of an LSTM's cell.
    width: the width of each direction's output.
    filters: the number of the character CNN's filters, over all windows.
    new_softmax: whether the model that is adapted came without a softmax.
    """

    hidden_size: int
    width: int
    filters: int
    highway_layers: int
    layers: int = 2
    new_softmax: bool = False


class _ElmoTask(Task[ElmoSettings]):
    """Trains both directions, which share the token layer and the softmax."""

    kind, settings_type = "elmo", ElmoSettings
    batches: SentenceBatches

    @staticmethod
    def fixed_by(source: str | Path) -> dict[str, Any]:
        shape, names = load_bilm(source).shape, ("hidden_size", "width", "layers", "highway_layers")
        return {
            **{name: getattr(shape, name) for name in names},
            "filters": sum(count for _, count in shape.filters),
            "new_softmax": load_word_softmax(source) is None,
        }

    @staticmethod
    def defaults(situation: Situation) -> dict[str, Any]:
        names = "hidden_size", "width", "filters", "highway_layers", "vocabulary_size"
        if situation.is_small:
            sizes = (256, 64, 256, 1, 10_000, 1000 if situation.characters > 200_000 else 250)
        elif not situation.gpus:
            sizes = (512, 128, 512, 1, 25_000, 1500)
        elif situation.characters < 500_000_000:
            sizes = (2048, 256, 2048, 1, 100_000, 8000 * situation.gpus)
        else:
            sizes = (4096, 512, 2048, 2, 200_000, 8000 * situation.gpus)
        defaults = dict(zip((*names, "batch_words"), sizes, strict=True))
        rate = 0.004 * math.sqrt(128 / max(64, situation.chosen.get("width", defaults["width"])))
        return defaults | situation.defaults(rate)

    @staticmethod
    def begin(settings: ElmoSettings, corpus: ShuffledCorpus, source: Source) -> Checkpoint:
        words = frequent_words(corpus, settings)
        bilm = _fresh_bilm(settings) if source is None else load_bilm(source)
        known = None if source is None else load_word_softmax(source)
        softmax = known.with_words(words) if known else WordSoftmax(settings.width, words)
        return pack_bilm(bilm, settings.lang, softmax)

    @staticmethod
    def plan(settings: ElmoSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        return planned_steps(corpus, settings), (
            f"{settings.layers} layers of {settings.hidden_size}/{settings.width}; "
            f"batches of {settings.batch_words:,} words"
        )

    def load(self, corpus: ShuffledCorpus) -> None:
        softmax = load_word_softmax(self.folder)
        assert softmax is not None
        self._bilm, self._softmax = load_bilm(self.folder), softmax
        self.add_part("bilm.", self._bilm)
        self.add_part("softmax.", softmax)
        # A batch may have no word of the softmax's rarer clusters.
        parts = nn.ModuleList([self._bilm, softmax])
        self._run_loss = self.worker.data_parallel(parts, all_used=False)
        self.batches = SentenceBatches(corpus, self.settings, self.worker)
        # A new, random softmax learns alone at first, so that it does not harm a trained model.
        self._frozen_steps = 0
        if self.settings.new_softmax:
            self._frozen_steps = min(_MOST_FROZEN_STEPS, planned_steps(corpus, self.settings) // 4)

    @torch.enable_grad()
    def step(self, number: int, rate: float) -> float:
        sentences, predictions = self.batches.next()
        framed, worker = Framed.of(sentences), self.worker

        def side_loss(side: int, table: Tensor) -> Tensor:
            drop = self.dropout(self.settings.seed + 2**32 * worker.rank, side, number)
            return self._loss(side, framed, table, drop) * worker.world_size / (2 * predictions)

        def whole_loss() -> Tensor:
            table = self._bilm.cnn(framed.words)
            return side_loss(0, table) + side_loss(1, table)

        if worker.may_use_threads:
            loss = self._backward_side_by_side(side_loss, self._bilm.cnn(framed.words))
        else:
            loss = self._run_loss(whole_loss)
            torch.autograd.backward(loss)
        rates = {"bilm.": rate if number > self._frozen_steps else 0.0, "softmax.": rate}
        return self.update(loss, number, rates)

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

        results = self.worker.run_all([partial(learn, side) for side in (0, 1)])
        losses, gradients = zip(*results, strict=True)
        for tensor, forward, backward in zip(shared, *gradients, strict=True):
            tensor.grad = (forward + backward).contiguous()
        torch.autograd.backward(table, shared[0].grad)
        return torch.stack(losses).sum()

    def _loss(self, side: int, framed: Framed, table: Tensor, drop: Dropout) -> Tensor:
        """The summed cost of every word, and of the token that ends the reading."""
        ids = framed.ids[reversal(framed.lengths)] if side else framed.ids
        packing, index = Packing(framed.lengths - 1), partial(torch.as_tensor, device=table.device)
        # In packed order, the positions of the words to predict. Each input is the word before.
        following = np.delete(np.arange(len(ids)), starts_of(framed.lengths))[packing.pack[0]]
        inputs = table.index_select(0, index(ids[following - 1]))
        top = self._bilm.read(side, inputs, packing.sizes, drop)[-1]
        targets = np.array(self._softmax.ids(framed.words))[ids[following]]
        return self._softmax.forward(drop(top), index(targets))

    def evaluate(self) -> Scores:
        found = self.batches.perplexities(self._held_out_losses, _HELD_OUT_WORDS)
        return {"forward": found[0], "backward": found[1]}

    @torch.no_grad()
    def _held_out_losses(self, sentences: Sequence[Sentence]) -> list[float]:
        framed = Framed.of(sentences)
        table = self._bilm.cnn(framed.words)

        @torch.no_grad()
        def side_loss(side: int) -> float:
            return self._loss(side, framed, table, nn.Identity()).item()

        return self.worker.run_all([partial(side_loss, side) for side in (0, 1)])

    def checkpoint(self) -> Checkpoint:
        return pack_bilm(self._bilm, self.settings.lang, self._softmax)


def _fresh_bilm(settings: ElmoSettings) -> BiLM:
    counts = [max(1, settings.filters * share // 64) for share in _FILTER_SHARES]
    counts[-1] += max(0, settings.filters - sum(counts))
    filters = [[window, count] for window, count in enumerate(counts, start=1)]
    sizes = settings.highway_layers, settings.hidden_size, settings.width, settings.layers
    bilm = BiLM(BiLMShape(_CHAR_WIDTH, filters, *sizes))
    for name, parameter in bilm.named_parameters():
        if name.startswith("cnn.highways") and name.endswith("bias"):
            parameter.data.chunk(2)[1].fill_(-2)  # A fresh highway mostly carries its input.
        elif name.startswith(("forwards", "backwards")) and name.endswith("bias"):
            parameter.data.chunk(4)[1].fill_(1)  # A fresh cell mostly keeps its state.
    return bilm
