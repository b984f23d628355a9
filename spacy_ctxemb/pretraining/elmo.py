"""Pretraining ELMo's word language model. This is `ctxemb pretrain elmo` as a function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..io.checkpoint import Checkpoint
from ..io.files import DEFAULT_ENCODING
from ..nn.embed.bilm import BiLM, BiLMShape
from ..nn.embed.word_softmax import WordSoftmax
from ..nn.pretrained import load_bilm, load_word_softmax, pack_bilm
from .bilm_task import BiLMTask
from .corpus import ShuffledCorpus
from .distributed import Worker
from .loop import Scores, Task
from .run import pretrain
from .settings import RunOptions, Settings, Situation
from .words import SentenceBatches, frequent_words, planned_steps, sentence_reader

# How the published models divide their filters among windows of 1 to 7 bytes, in 64ths.
_FILTER_SHARES = (1, 1, 2, 4, 8, 16, 32)
_CHAR_WIDTH = 16
_MOST_FROZEN_STEPS = 200


@dataclass(frozen=True)
class ElmoSettings(Settings):
    """The settings of `pretrain_elmo`.

    hidden_size: the width of an LSTM's cell.
    width: the width of each direction's output.
    filters: the number of the character CNN's filters, over all windows.
    new_softmax: whether the model that is adapted came without a softmax.
    """

    hidden_size: int
    width: int
    layers: int
    filters: int
    highway_layers: int
    vocabulary_size: int
    batch_words: int
    new_softmax: bool = False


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
    return pretrain(_ElmoRecipe(), texts, output, options, settings)


class _ElmoRecipe:
    """See `run.Recipe` for what each method gives."""

    kind = "elmo"
    settings_type = ElmoSettings

    def fixed_by(self, source: str | Path) -> dict[str, Any]:
        shape, names = load_bilm(source).shape, ("hidden_size", "width", "layers", "highway_layers")
        return {
            **{name: getattr(shape, name) for name in names},
            "filters": sum(count for _, count in shape.filters),
            "new_softmax": load_word_softmax(source) is None,
        }

    def defaults(self, chosen: dict[str, Any], situation: Situation) -> dict[str, Any]:
        if situation.is_small:
            sizes = (256, 64, 256, 1, 10_000, 1000 if situation.characters > 200_000 else 250)
        elif not situation.on_gpu:
            sizes = (512, 128, 512, 1, 25_000, 1500)
        elif situation.characters < 500_000_000:
            sizes = (2048, 256, 2048, 1, 100_000, 8000 * situation.gpus)
        else:
            sizes = (4096, 512, 2048, 2, 200_000, 8000 * situation.gpus)
        names = "hidden_size", "width", "filters", "highway_layers", "vocabulary_size"
        defaults = dict(zip((*names, "batch_words"), sizes, strict=True))
        rate = 0.004 * math.sqrt(128 / max(64, chosen.get("width", defaults["width"])))
        return {**defaults, "layers": 2, **situation.defaults(chosen, rate)}

    def first_checkpoint(
        self, settings: ElmoSettings, corpus: ShuffledCorpus, source: str | Path | None
    ) -> Checkpoint:
        words = frequent_words(corpus, sentence_reader(settings), settings.vocabulary_size)
        bilm = _fresh_bilm(settings) if source is None else load_bilm(source)
        known = None if source is None else load_word_softmax(source)
        softmax = known.with_words(words) if known else WordSoftmax(settings.width, words)
        return pack_bilm(bilm, settings.lang, softmax)

    def plan(self, settings: ElmoSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        return planned_steps(corpus, settings, settings.batch_words), (
            f"{settings.layers} layers of {settings.hidden_size}/{settings.width}; "
            f"batches of {settings.batch_words:,} words"
        )

    def make_task(
        self, settings: ElmoSettings, corpus: ShuffledCorpus, folder: Path, worker: Worker
    ) -> Task:
        softmax, frozen_steps = load_word_softmax(folder), 0
        assert softmax is not None
        if settings.new_softmax:
            frozen_steps = min(_MOST_FROZEN_STEPS, self.plan(settings, corpus)[0] // 4)
        batches = SentenceBatches(corpus, settings, settings.batch_words, worker)
        bilm = load_bilm(folder).to(worker.device)
        return BiLMTask(bilm, softmax.to(worker.device), batches, settings, frozen_steps, worker)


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
