"""Pretraining Flair's character language models. This is `ctxemb pretrain flair` as a function."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ..io.checkpoint import Checkpoint
from ..io.files import DEFAULT_ENCODING
from ..nn.embed.char_lm import DIRECTIONS, CharLM, CharLMShape
from ..nn.pretrained import load_char_lms, pack_char_lms
from .char_lm_task import CharLMTask, FlairSettings
from .characters import UNKNOWN, frequent_characters, with_characters
from .corpus import ShuffledCorpus
from .distributed import Worker
from .loop import Scores, Task
from .run import pretrain
from .settings import RunOptions, Situation
from .tokens import tokenizer_for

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

    texts: files or folders of text, in the given `encoding`.
    valid: a file of held-out text. The default is a sample of `texts`.
    init_from: a checkpoint or a bundled name to adapt.
    resume: go on with the run in `output`, if there is one.
    force: replace the files of an earlier run in `output`.
    max_steps: stop at this step. The schedule is not shortened, so that `resume` can go on.
    max_hours: fit the schedule to this much training time.
    save_minutes: the time between checkpoints.
    gpu_id: the GPU to train on, or -1 for the CPU.
    mixed_precision: multiply in bfloat16.
    settings: any fields of `FlairSettings`. Those left out, or None, get defaults to suit the text.

    Returns the held-out bits per character and perplexity of each direction. After Ctrl-C, the run
    is saved before `KeyboardInterrupt` is raised.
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
    return pretrain(_FlairRecipe(), texts, output, options, settings)


class _FlairRecipe:
    """See `run.Recipe` for what each method gives."""

    kind = "flair"
    settings_type = FlairSettings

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
        sample = [passage for _, passage in islice(corpus.read(0), 1000)]
        prepare = _preparation(settings)
        growth = sum(len(prepare(p)) + 1 for p in sample) / sum(len(p) + 1 for p in sample)
        characters = settings.epochs * corpus.summary.characters * growth
        directions = " and ".join(d for d in DIRECTIONS if settings.direction in ("both", d))
        return math.ceil(characters / (settings.batch_size * settings.sequence_length)), (
            f"{directions}, hidden size {settings.hidden_size}; "
            f"batches of {settings.batch_size} x {settings.sequence_length}"
        )

    def make_task(
        self, settings: FlairSettings, corpus: ShuffledCorpus, folder: Path, worker: Worker
    ) -> Task:
        models = {name: lm.to(worker.device) for name, lm in load_char_lms(folder).items()}
        return CharLMTask(models, corpus, settings, _preparation(settings), worker)


def _preparation(settings: FlairSettings) -> Callable[[str], str]:
    """Returns a function that spells a passage as the `Flair` layer will: as tokens and spaces."""
    tokenizer = tokenizer_for(settings.lang)

    def tokenize(passage: str) -> str:
        return " ".join([token.text for token in tokenizer(passage)])

    return tokenize if settings.tokenize else str
