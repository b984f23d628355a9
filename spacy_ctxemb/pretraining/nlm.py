"""`ctxemb pretrain nlm` as a function."""

import math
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
from ..runtime.packing import Sentence, bounded_groups
from .corpus import ShuffledCorpus
from .distributed import Team
from .loop import Scores, Task
from .optimizer import RotatedAdam, finish_step, seeded_dropout
from .run import pretrain
from .settings import Settings, Situation
from .words import SentenceBatches, frequent_words, planned_steps, sentence_reader

_HELD_OUT_WORDS = 2000


@dataclass(frozen=True)
class NlmSettings(Settings):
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
    """As `pretrain_flair`, with the fields of `NlmSettings`. Returns the held-out perplexity."""
    arguments = dict(locals())
    return pretrain(_NlmRecipe(), **arguments)


class _NlmRecipe:
    kind: str = "nlm"
    settings_type: Any = NlmSettings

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
        nlm.output.bias.data = -torch.arange(2.0, len(words) + 2).log()  # Zipf's law.
        return pack_nlm(nlm, settings.lang)

    def plan(self, settings: NlmSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        return planned_steps(corpus, settings, settings.batch_words), (
            f"{settings.context} words of context; batches of {settings.batch_words:,} words"
        )

    def make_task(
        self, settings: NlmSettings, corpus: ShuffledCorpus, folder: Path, team: Team
    ) -> Task:
        batches = SentenceBatches(corpus, settings, settings.batch_words, team)
        return _NlmTask(load_nlm(folder).to(team.device), batches, settings, team)


class _NlmTask:
    def __init__(
        self, nlm: NeuralLM, batches: SentenceBatches, settings: NlmSettings, team: Team
    ) -> None:
        self._nlm, self._batches, self._settings, self._team = nlm, batches, settings, team
        self._optimizer = RotatedAdam(nlm, weight_decay=settings.weight_decay, team=team)
        self._shared = team.share(nlm)

    @torch.enable_grad()
    def step(self, number: int, rate: float) -> float:
        sentences, predictions = self._batches.next()
        seed = hash((self._settings.seed, self._team.rank, number))
        drop = seeded_dropout(self._settings.dropout, seed, self._team.device)
        loss = self._shared(lambda: self._loss(sentences, drop) * self._team.size / predictions)
        loss.backward()
        return finish_step(loss, {self._optimizer: rate}, number, self._settings.clip, self._team)

    def _loss(self, sentences: Sequence[Sentence], drop: Callable[[Tensor], Tensor]) -> Tensor:
        """The summed cost of every word, and of each sentence's end."""
        size = self._nlm.shape.context
        ids = (torch.tensor(self._nlm.ids([*[START] * size, *words, END])) for words in sentences)
        grams = torch.cat([row.unfold(0, size + 1, 1) for row in ids]).to(self._team.device)
        logits = self._nlm(grams[:, :-1], drop)
        return functional.cross_entropy(logits, grams[:, -1], reduction="sum")

    @torch.no_grad()
    def evaluate(self) -> Scores:
        sentences = self._batches.held_out
        sizes = [len(sentence) + 1 for sentence in sentences]
        groups = bounded_groups(sizes, _HELD_OUT_WORDS)
        total = sum(self._loss(sentences[group], nn.Identity()).item() for group in groups)
        return {"forward": {"perplexity": math.exp(min(total / sum(sizes), 700))}}

    def checkpoint(self) -> Checkpoint:
        return pack_nlm(self._nlm, self._settings.lang)

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        moments = {f"optimizer.{key}": value for key, value in self._optimizer.state.items()}
        return {**self._nlm.state_dict(), **moments}, self._batches.get_place()

    def set_state(self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
        for name, tensor in self.get_state()[0].items():
            tensor.copy_(tensors[name])
        self._batches.set_place(dict(values))
