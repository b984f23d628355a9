"""Pretraining a feed-forward word language model. This is `ctxemb pretrain nlm` as a function."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..io.checkpoint import Checkpoint
from ..io.files import DEFAULT_ENCODING
from ..nn.embed.bilm import END, START
from ..nn.embed.word_lm import NeuralLM, NeuralLMShape
from ..nn.pretrained import load_nlm, pack_nlm
from ..predict.packing import Sentence
from .corpus import ShuffledCorpus
from .run import Run
from .task import Dropout, Scores, Situation, Source, Task
from .words import SentenceBatches, WordSettings, frequent_words, planned_steps

_HELD_OUT_WORDS = 2000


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
    return Run(_NlmTask, **locals()).complete()


@dataclass(frozen=True)
class NlmSettings(WordSettings):
    """The settings of `pretrain_nlm`. The first four are those of `NeuralLMShape`."""

    width: int
    hidden_size: int
    context: int = 4
    direct: bool = True
    weight_decay: float = 0.1


class _NlmTask(Task[NlmSettings]):
    """Trains the model on every word of each batch of sentences."""

    kind, settings_type = "nlm", NlmSettings
    batches: SentenceBatches

    @staticmethod
    def fixed_by(source: str | Path) -> dict[str, Any]:
        return asdict(load_nlm(source).shape)

    @staticmethod
    def defaults(situation: Situation) -> dict[str, Any]:
        return {
            "width": 128 if situation.gpus else 48,
            "hidden_size": 512 if situation.gpus else 96,
            "vocabulary_size": 50_000 if situation.gpus else 10_000,
            "batch_words": 250 if situation.characters < 200_000 else 1000,
            **situation.defaults(0.005),
        }

    @staticmethod
    def begin(settings: NlmSettings, corpus: ShuffledCorpus, source: Source) -> Checkpoint:
        if source is not None:
            return pack_nlm(load_nlm(source), settings.lang)
        words = frequent_words(corpus, settings)
        sizes = settings.context, settings.width, settings.hidden_size
        nlm = NeuralLM(words, NeuralLMShape(*sizes, settings.direct))
        # The words come by frequency, so Zipf's law is a good first guess at their chances.
        nlm.output.bias.data = -torch.arange(2.0, len(words) + 2).log()
        return pack_nlm(nlm, settings.lang)

    @staticmethod
    def plan(settings: NlmSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        words = f"{settings.context} words of context; batches of {settings.batch_words:,} words"
        return planned_steps(corpus, settings), words

    def load(self, corpus: ShuffledCorpus) -> None:
        self._nlm = load_nlm(self.folder)
        self.add_part("", self._nlm, self.settings.weight_decay)
        self._run_loss = self.worker.data_parallel(self._nlm)
        self.batches = SentenceBatches(corpus, self.settings, self.worker)

    @torch.enable_grad()
    def step(self, number: int, rate: float) -> float:
        (sentences, predictions), worker = self.batches.next(), self.worker
        drop = self.dropout(self.settings.seed, worker.rank, number)
        loss = self._run_loss(lambda: self._loss(sentences, drop) * worker.world_size / predictions)
        torch.autograd.backward(loss)
        return self.update(loss, number, {"": rate})

    def _loss(self, sentences: Sequence[Sentence], drop: Dropout) -> Tensor:
        """The summed cost of every word, and of each sentence's end."""
        size = self._nlm.shape.context
        ids = (torch.tensor(self._nlm.ids([*[START] * size, *words, END])) for words in sentences)
        grams = torch.cat([row.unfold(0, size + 1, 1) for row in ids]).to(self.worker.device)
        logits = self._nlm(grams[:, :-1], drop)
        return functional.cross_entropy(logits, grams[:, -1], reduction="sum")

    @torch.no_grad()
    def evaluate(self) -> Scores:
        def losses(sentences: Sequence[Sentence]) -> list[float]:
            return [self._loss(sentences, nn.Identity()).item()]

        return {"forward": self.batches.perplexities(losses, _HELD_OUT_WORDS)[0]}

    def checkpoint(self) -> Checkpoint:
        return pack_nlm(self._nlm, self.settings.lang)
