"""`ctxemb pretrain flair` as a function."""

import json
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..checkpoint import (
    FORMAT_VERSION,
    check_checkpoint_output,
    load_char_lms,
    pack_char_lms,
    read_config,
)
from ..corpora.text import read_passages
from ..errors import CtxembError, CtxembWarning
from ..files import DEFAULT_ENCODING, atomic_folder, list_files, write_atomically
from ..languages import blank_pipeline
from ..nn.char_lm import DIRECTIONS, CharLM, CharLMShape
from .char_lm_task import CharLMTask
from .characters import UNKNOWN, frequent_characters, with_characters
from .corpus import ShuffledCorpus, spool
from .loop import TRAINING_FOLDER, Schedule, Scores, train
from .settings import FlairSettings, check_choices, complete_settings

_RUN_FILE = "run.json"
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
    **settings: Any,
) -> Scores:
    """Train character language models on raw text, and leave a checkpoint in `output`.

    settings: any fields of `FlairSettings`; those left out or None get fitting defaults.
    max_steps: stop there. The schedule is not shortened, so that `resume` can go on.
    max_hours: fit the schedule to this much training time.
    Returns the held-out bits per character and perplexity of each direction.
    """
    output, paths = Path(output), [Path(text) for text in texts]
    chosen = {name: value for name, value in settings.items() if value is not None}
    check_choices(chosen)
    for option, limit in (("--max-steps", max_steps), ("--max-hours", max_hours)):
        if limit is not None and not limit > 0:
            raise CtxembError(f"{option} must be above 0, not {limit}.")
    device = _device(gpu_id)
    run_file = output / TRAINING_FOLDER / _RUN_FILE
    if not (resume and run_file.exists()):
        if run_file.exists() and not force:
            raise CtxembError(
                f"{output} holds an earlier run. Pass --resume to go on, or --force to replace it."
            )
        check_checkpoint_output(output, force=force)
        _check_inputs_survive(output, [*paths, *(Path(p) for p in (valid, init_from) if p)])
        with atomic_folder(output) as draft:
            _set_up(draft, paths, chosen, valid, init_from, encoding, max_hours, device)

    run = json.loads(run_file.read_bytes())
    _check_same_run(run, chosen, paths, output)
    final = FlairSettings(**run["settings"])
    corpus = ShuffledCorpus(output / TRAINING_FOLDER)
    prepare = _tokenizer(final.lang) if final.tokenize else str
    steps = _planned_steps(corpus, final, prepare)
    if not run["epochs_chosen"] and (max_steps or 0) > max(steps, run.get("steps", 0)):
        run["steps"] = max_steps  # Kept, so that resuming without the option has this schedule.
        write_atomically(run_file, json.dumps(run, indent=1).encode())
    steps = run.get("steps", steps)
    models = {name: lm.to(device) for name, lm in load_char_lms(output).items()}
    print(
        f"{corpus.summary.characters:,} characters; {' and '.join(models)}, hidden size "
        f"{final.hidden_size}; {steps:,} steps of {final.batch_size} x {final.sequence_length}",
        flush=True,
    )
    schedule = Schedule(steps, final.learning_rate, max_hours or run["max_hours"])
    task = CharLMTask(models, corpus, final, prepare)
    return train(task, schedule, output, stop_at=max_steps, save_minutes=save_minutes)


def _set_up(
    folder: Path,
    paths: Sequence[Path],
    chosen: dict[str, Any],
    valid: str | Path | None,
    init_from: str | Path | None,
    encoding: str,
    max_hours: float | None,
    device: torch.device,
) -> None:
    """Write the text, the settings and the first weights: all that the run will read."""
    sources: dict[str, CharLM] = {}
    if init_from is not None:
        sources = load_char_lms(init_from)
        chosen = _with_source_settings(chosen, sources, init_from)
    blank_pipeline(chosen.get("lang", "en"))  # A wrong code should fail before the text is read.
    training = folder / TRAINING_FOLDER
    training.mkdir()
    summary = spool(
        read_passages(paths, encoding),
        training,
        name=", ".join(map(str, paths)),
        held_out=None if valid is None else read_passages([Path(valid)], encoding),
    ).summary
    if valid is None and not summary.withheld:
        message = "The text has too few distinct lines to hold any out: scores are on seen text."
        warnings.warn(message, CtxembWarning, stacklevel=2)
    final = complete_settings(
        chosen,
        characters=summary.characters,
        on_gpu=device.type == "cuda",
        adapting=bool(sources),
        has_budget=max_hours is not None,
    )
    characters = frequent_characters(summary.character_counts)
    shape = CharLMShape(**{name: getattr(final, name) for name in _SHAPE_SETTINGS})
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(final.seed)
        models = {
            name: with_characters(sources[name], characters)
            if sources
            else CharLM([UNKNOWN, *characters], shape)
            for name in DIRECTIONS
            if final.direction in ("both", name)
        }
    pack_char_lms(models, final.lang).write_files(folder)
    run = {
        "format_version": FORMAT_VERSION,
        "settings": asdict(final),
        "epochs_chosen": "epochs" in chosen,
        "max_hours": max_hours,
        "text_bytes": _size_on_disk(paths),
    }
    (training / _RUN_FILE).write_text(json.dumps(run, indent=1), encoding="ascii")


def _with_source_settings(
    chosen: dict[str, Any], sources: dict[str, CharLM], init_from: str | Path
) -> dict[str, Any]:
    first = next(iter(sources))
    fixed = {name: getattr(sources[first].shape, name) for name in _SHAPE_SETTINGS}
    if len(sources) == 1:
        fixed["direction"] = first
    _check_unchanged(chosen, fixed, f"The model {init_from}")
    return {"lang": read_config(init_from).get("lang") or "en", **chosen, **fixed}


def _check_unchanged(chosen: dict[str, Any], fixed: dict[str, Any], owner: str) -> None:
    for name in sorted(chosen.keys() & fixed.keys()):
        if chosen[name] != fixed[name]:
            option = "--" + name.replace("_", "-")
            raise CtxembError(f"{owner} has {option} {fixed[name]}, not {chosen[name]}.")


def _check_same_run(
    run: dict[str, Any], chosen: dict[str, Any], paths: Sequence[Path], output: Path
) -> None:
    _check_unchanged(chosen, run["settings"], f"The run in {output}")
    if _size_on_disk(paths) != run["text_bytes"]:
        raise CtxembError(
            f"The run in {output} began on other text. To go on with this text, start a new "
            f"run with --init-from {output}."
        )


def _check_inputs_survive(output: Path, inputs: Sequence[Path]) -> None:
    for path in inputs:
        if path.resolve().is_relative_to(output.resolve()):
            raise CtxembError(f"Writing {output} would delete {path}. Choose another --output.")
        if path.is_dir() and output.resolve().is_relative_to(path.resolve()):
            raise CtxembError(f"--output {output} lies inside the input {path}. Choose another.")


def _size_on_disk(paths: Sequence[Path]) -> int:
    return sum(file.stat().st_size for path in paths for file in list_files(path))


def _device(gpu_id: int) -> torch.device:
    if gpu_id < 0:
        return torch.device("cpu")
    if gpu_id >= torch.cuda.device_count():
        raise CtxembError(f"--gpu-id {gpu_id}: torch finds {torch.cuda.device_count()} GPUs.")
    return torch.device("cuda", gpu_id)


def _tokenizer(lang: str) -> Callable[[str], str]:
    """Text as the `Flair` layer sees it: tokens, joined by single spaces."""
    nlp = blank_pipeline(lang)

    def tokenize(passage: str) -> str:
        with nlp.memory_zone():  # Or the vocabulary would grow with the corpus.
            return " ".join([token.text for token in nlp.tokenizer(passage)])

    return tokenize


def _planned_steps(
    corpus: ShuffledCorpus, settings: FlairSettings, prepare: Callable[[str], str]
) -> int:
    # Tokenising adds spaces. A sample says how many, without a pass over the corpus.
    sample = [passage for _, (_, passage) in zip(range(1000), corpus.read(0), strict=False)]
    growth = sum(len(prepare(p)) + 1 for p in sample) / sum(len(p) + 1 for p in sample)
    characters = settings.epochs * corpus.summary.characters * growth
    return math.ceil(characters / (settings.batch_size * settings.sequence_length))
