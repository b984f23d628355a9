"""Pretraining a feed-forward word language model. This is `ctxemb pretrain nlm` as a function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..io.checkpoint import Checkpoint
from ..io.files import DEFAULT_ENCODING
from ..nn.embed.bilm import END, START
from ..nn.embed.neural_lm import NeuralLM, NeuralLMShape
from ..nn.pretrained import load_nlm, pack_nlm
from ..predict.packing import Sentence, bounded_groups
from .corpus import ShuffledCorpus
from .distributed import Worker
from .loop import Scores, Task, perplexity
from .optimizer import RotatedAdam, finish_step, seeded_dropout
from .run import pretrain
from .settings import RunOptions, Settings, Situation
from .words import SentenceBatches, frequent_words, planned_steps, sentence_reader

_HELD_OUT_WORDS = 2000


@dataclass(frozen=True)
class NlmSettings(Settings):
    """The settings of `pretrain_nlm`. The first four are those of `NeuralLMShape`."""

    context: int
    width: int
    hidden_size: int
    direct: bool
    weight_decay: float
    vocabulary_size: int
    batch_words: int


def pretrain_nlm(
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
    """Train the model of Bengio et al. (2003) on raw text, and return its held-out perplexity.

    The arguments are those of `pretrain_flair`, and `settings` are fields of `NlmSettings`.
    """
    options = RunOptions(
        valid=valid,
        init_from=init_from,
        resume=resume,
        force=force,
        max_steps=max_steps,
        max_hours=max_hours,
        save_minutes=save_minutes,
        encoding=encoding,
        gpu_id=gpu_id,
        mixed_precision=mixed_precision,
    )
    return pretrain(_NlmRecipe(), texts, output, options, settings)


class _NlmRecipe:
    """See `run.Recipe` for what each method gives."""

    kind = "nlm"
    settings_type = NlmSettings

    def fixed_by(self, source: str | Path) -> dict[str, Any]:
        return asdict(load_nlm(source).shape)

    def defaults(self, chosen: dict[str, Any], situation: Situation) -> dict[str, Any]:
        return {
            "context": 4,
            "width": 128 if situation.on_gpu else 48,
            "hidden_size": 512 if situation.on_gpu else 96,
            "direct": True,
            "weight_decay": 0.1,
            "vocabulary_size": 50_000 if situation.on_gpu else 10_000,
            "batch_words": 250 if situation.characters < 200_000 else 1000,
            **situation.defaults(chosen, 0.005),
        }

    def first_checkpoint(
        self, settings: NlmSettings, corpus: ShuffledCorpus, source: str | Path | None
    ) -> Checkpoint:
        if source is not None:
            return pack_nlm(load_nlm(source), settings.lang)
        words = frequent_words(corpus, sentence_reader(settings), settings.vocabulary_size)
        shape = NeuralLMShape(*(getattr(settings, field.name) for field in fields(NeuralLMShape)))
        nlm = NeuralLM(words, shape)
        # The words come by frequency, so Zipf's law is a good first guess at their chances.
        nlm.output.bias.data = -torch.arange(2.0, len(words) + 2).log()
        return pack_nlm(nlm, settings.lang)

    def plan(self, settings: NlmSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        return planned_steps(corpus, settings, settings.batch_words), (
            f"{settings.context} words of context; batches of {settings.batch_words:,} words"
        )

    def make_task(
        self, settings: NlmSettings, corpus: ShuffledCorpus, folder: Path, worker: Worker
    ) -> Task:
        batches = SentenceBatches(corpus, settings, settings.batch_words, worker)
        return _NlmTask(load_nlm(folder).to(worker.device), batches, settings, worker)


class _NlmTask:
    """Trains the model on every word of each batch of sentences. It is a `loop.Task`."""

    def __init__(
        self, nlm: NeuralLM, batches: SentenceBatches, settings: NlmSettings, worker: Worker
    ) -> None:
        self._nlm, self._batches, self._settings, self._worker = nlm, batches, settings, worker
        self._optimizer = RotatedAdam(nlm, weight_decay=settings.weight_decay, worker=worker)
        self._run_loss = worker.data_parallel(nlm)

    @torch.enable_grad()
    def step(self, number: int, rate: float) -> float:
        sentences, predictions = self._batches.next()
        seed = hash((self._settings.seed, self._worker.rank, number))
        drop = seeded_dropout(self._settings.dropout, seed, self._worker.device)
        loss = self._run_loss(
            lambda: self._loss(sentences, drop) * self._worker.world_size / predictions
        )
        torch.autograd.backward(loss)
        return finish_step(loss, {self._optimizer: rate}, number, self._settings.clip, self._worker)

    def _loss(self, sentences: Sequence[Sentence], drop: Callable[[Tensor], Tensor]) -> Tensor:
        """The summed cost of every word, and of each sentence's end."""
        size = self._nlm.shape.context
        ids = (torch.tensor(self._nlm.ids([*[START] * size, *words, END])) for words in sentences)
        grams = torch.cat([row.unfold(0, size + 1, 1) for row in ids]).to(self._worker.device)
        logits = self._nlm(grams[:, :-1], drop)
        return functional.cross_entropy(logits, grams[:, -1], reduction="sum")

    @torch.no_grad()
    def evaluate(self) -> Scores:
        sentences = self._batches.held_out
        sizes = [len(sentence) + 1 for sentence in sentences]
        groups = bounded_groups(sizes, _HELD_OUT_WORDS)
        total = sum(self._loss(sentences[group], nn.Identity()).item() for group in groups)
        return {"forward": {"perplexity": perplexity(total / sum(sizes))}}

    def checkpoint(self) -> Checkpoint:
        return pack_nlm(self._nlm, self._settings.lang)

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        moments = {f"optimizer.{key}": value for key, value in self._optimizer.state.items()}
        return {**self._nlm.state_dict(), **moments}, self._batches.get_place()

    def set_state(self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
        for name, tensor in self.get_state()[0].items():
            tensor.copy_(tensors[name])
        self._batches.set_place(dict(values))
