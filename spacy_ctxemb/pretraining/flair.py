"""`ctxemb pretrain flair` as a function."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..io.checkpoint import Checkpoint
from ..io.files import DEFAULT_ENCODING
from ..nn.embed.char_lm import DIRECTIONS, CharLM, CharLMShape
from ..nn.pretrained import load_char_lms, pack_char_lms
from ..text.languages import blank_pipeline
from .char_lm_task import CharLMTask, FlairSettings
from .characters import UNKNOWN, frequent_characters, with_characters
from .corpus import ShuffledCorpus
from .distributed import Team
from .loop import Scores, Task
from .run import pretrain
from .settings import Situation

_SHAPE_SETTINGS = ("embedding_size", "hidden_size", "layers", "cell", "rank")


def pretrain_flair(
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
    """Train character language models on raw text, and leave a checkpoint in `output`.

    settings: any fields of `FlairSettings`; those left out or None get fitting defaults.
    max_steps: stop there. The schedule is not shortened, so that `resume` can go on.
    max_hours: fit the schedule to this much training time.
    Returns the held-out bits per character and perplexity of each direction.
    """
    arguments = dict(locals())
    return pretrain(_FlairRecipe(), **arguments)


class _FlairRecipe:
    kind: str = "flair"
    settings_type: Any = FlairSettings

    def fixed_by(self, source: str | Path) -> dict[str, Any]:
        (first, lm), *others = load_char_lms(source).items()
        fixed = {name: getattr(lm.shape, name) for name in _SHAPE_SETTINGS}
        return fixed if others else {**fixed, "direction": first}

    def defaults(self, chosen: dict[str, Any], situation: Situation) -> dict[str, Any]:
        if situation.is_small:
            hidden_size, batch_size, length = 256, 32 if situation.characters > 200_000 else 16, 64
        elif situation.on_gpu:
            hidden_size = 1024 if situation.characters < 500_000_000 else 2048
            batch_size, length = 128 * situation.gpus, 128
        else:
            hidden_size, batch_size, length = 512, 64, 64
        rate = 0.005 * math.sqrt(512 / max(128, chosen.get("hidden_size", hidden_size)))
        return {
            "direction": "both",
            "hidden_size": hidden_size,
            "embedding_size": 64,
            "layers": 1,
            "cell": "lstm",
            "rank": None,
            "batch_size": batch_size,
            "sequence_length": length,
            **situation.defaults(chosen, rate),
        }

    def first_checkpoint(
        self, settings: FlairSettings, corpus: ShuffledCorpus, source: str | Path | None
    ) -> Checkpoint:
        sources = {} if source is None else load_char_lms(source)
        characters = frequent_characters(corpus.summary.character_counts)
        shape = CharLMShape(**{name: getattr(settings, name) for name in _SHAPE_SETTINGS})
        models = {
            name: with_characters(sources[name], characters)
            if sources
            else CharLM([UNKNOWN, *characters], shape)
            for name in DIRECTIONS
            if settings.direction in ("both", name)
        }
        return pack_char_lms(models, settings.lang)

    def plan(self, settings: FlairSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        # Tokenising adds spaces. A sample says how many, without a pass over the corpus.
        sample = [passage for _, (_, passage) in zip(range(1000), corpus.read(0), strict=False)]
        prepare = _preparation(settings)
        growth = sum(len(prepare(p)) + 1 for p in sample) / sum(len(p) + 1 for p in sample)
        characters = settings.epochs * corpus.summary.characters * growth
        directions = " and ".join(d for d in DIRECTIONS if settings.direction in ("both", d))
        return math.ceil(characters / (settings.batch_size * settings.sequence_length)), (
            f"{directions}, hidden size {settings.hidden_size}; "
            f"batches of {settings.batch_size} x {settings.sequence_length}"
        )

    def make_task(
        self, settings: FlairSettings, corpus: ShuffledCorpus, folder: Path, team: Team
    ) -> Task:
        models = {name: lm.to(team.device) for name, lm in load_char_lms(folder).items()}
        return CharLMTask(models, corpus, settings, _preparation(settings), team)


def _preparation(settings: FlairSettings) -> Callable[[str], str]:
    """To text as the `Flair` layer sees it: tokens, joined by single spaces."""
    nlp = blank_pipeline(settings.lang)

    def tokenize(passage: str) -> str:
        with nlp.memory_zone():  # Or the vocabulary would grow with the corpus.
            return " ".join([token.text for token in nlp.tokenizer(passage)])

    return tokenize if settings.tokenize else str
