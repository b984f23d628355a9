"""Setting up a pretraining run in its folder, and resuming it, for every kind of model."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import torch

from ..corpora.text import read_passages
from ..errors import CtxembError, warn
from ..io.checkpoint import FORMAT_VERSION, PRETRAINED, Checkpoint, read_config
from ..io.files import list_files
from ..io.outputs import claim_folder, write_atomically
from ..text.languages import blank_pipeline
from .corpus import ShuffledCorpus, spool
from .distributed import Team, join_team
from .loop import TRAINING_FOLDER, Schedule, Scores, Task, train
from .settings import Situation, check_choices, option_name

_RUN_FILE = "run.json"


class Recipe(Protocol):
    """What differs between the kinds. `settings` is an instance of `settings_type`."""

    kind: str
    settings_type: Any

    def fixed_by(self, source: str | Path) -> dict[str, Any]:
        """The settings that adapting this checkpoint leaves no choice in."""

    def defaults(self, chosen: dict[str, Any], situation: Situation) -> dict[str, Any]:
        """A value for every setting but `lang`, `tokenize` and `seed`."""

    def first_checkpoint(
        self, settings: Any, corpus: ShuffledCorpus, source: str | Path | None
    ) -> Checkpoint: ...

    def plan(self, settings: Any, corpus: ShuffledCorpus) -> tuple[int, str]:
        """The number of steps, and a few words on the model and its batches."""

    def make_task(
        self, settings: Any, corpus: ShuffledCorpus, folder: Path, team: Team
    ) -> Task: ...


def pretrain(
    recipe: Recipe,
    texts: Sequence[str | Path],
    output: str | Path,
    *,
    valid: str | Path | None,
    init_from: str | Path | None,
    resume: bool,
    force: bool,
    max_steps: int | None,
    max_hours: float | None,
    save_minutes: float,
    encoding: str,
    gpu_id: int,
    mixed_precision: bool,
    settings: dict[str, Any],
) -> Scores:
    output, paths = Path(output), [Path(text) for text in texts]
    chosen = {name: value for name, value in settings.items() if value is not None}
    check_choices(chosen, recipe.settings_type)
    for option, limit in (("--max-steps", max_steps), ("--max-hours", max_hours)):
        if limit is not None and not limit > 0:
            raise CtxembError(f"{option} must be above 0, not {limit}.")
    run_file = output / TRAINING_FOLDER / _RUN_FILE

    def prepare(team: Team) -> None:
        resumes = resume and run_file.exists()
        inputs = [] if resumes else [*paths, valid, init_from]
        claim = claim_folder(output, PRETRAINED, force=force, inputs=inputs, resume=resumes)
        folder = held.enter_context(claim)
        if resumes:
            if valid or init_from:
                print("The run goes on with its own weights and held-out text.", flush=True)
        else:
            with folder.replace() as draft:
                _set_up(recipe, draft, paths, chosen, valid, init_from, encoding, max_hours, team)
        if (kind := read_config(output)["kind"]) != recipe.kind:
            raise CtxembError(f"The run in {output} is one of `ctxemb pretrain {kind}`.")
        run, final, corpus = _read_run(recipe, run_file)
        _check_same_run(run, chosen, paths, output)
        steps, description = recipe.plan(final, corpus)
        if not run["epochs_chosen"] and (max_steps or 0) > max(steps, run.get("steps", 0)):
            run["steps"] = max_steps  # Kept, so that resuming without the option has this schedule.
            write_atomically(run_file, json.dumps(run, indent=1).encode())
        characters, steps = corpus.summary.characters, run.get("steps", steps)
        print(f"{characters:,} characters; {description}; {steps:,} steps", flush=True)

    # The process that writes holds the folder's lock until training ends.
    with ExitStack() as held, join_team(gpu_id, mixed_precision) as team:
        team.by_writer(lambda: prepare(team))
        run, final, corpus = _read_run(recipe, run_file)
        steps = run.get("steps") or recipe.plan(final, corpus)[0]
        schedule = Schedule(steps, final.learning_rate, max_hours or run["max_hours"])
        # The task gets no name here, so that it is gone before the team parts.
        return train(
            recipe.make_task(final, corpus, output, team),
            schedule,
            output,
            team,
            stop_at=max_steps,
            save_minutes=save_minutes,
        )


def _read_run(recipe: Recipe, path: Path) -> tuple[dict[str, Any], Any, ShuffledCorpus]:
    try:
        run = json.loads(path.read_bytes())
        return run, recipe.settings_type(**run["settings"]), ShuffledCorpus(path.parent)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CtxembError(
            f"{path.parent} is damaged or not visible to this machine ({error!r}). To start a new "
            f"run from its weights, pass --init-from {path.parents[1]}."
        ) from error


def _set_up(
    recipe: Recipe,
    folder: Path,
    paths: Sequence[Path],
    chosen: dict[str, Any],
    valid: str | Path | None,
    init_from: str | Path | None,
    encoding: str,
    max_hours: float | None,
    team: Team,
) -> None:
    """Write the text, the settings and the first weights: all that the run will read."""
    if init_from is not None:
        fixed = recipe.fixed_by(init_from)
        _check_unchanged(chosen, fixed, f"The model {init_from}")
        chosen = {"lang": read_config(init_from).get("lang") or "en", **chosen, **fixed}
    chosen = {"lang": "en", "tokenize": True, "seed": 0, **chosen}
    blank_pipeline(chosen["lang"])  # A wrong code should fail before the text is read.
    training = folder / TRAINING_FOLDER
    training.mkdir()
    corpus = spool(
        read_passages(paths, encoding),
        training,
        name=", ".join(map(str, paths)),
        held_out=None if valid is None else read_passages([Path(valid)], encoding),
    )
    if valid is None and not corpus.summary.withheld:
        message = "The text has too few distinct lines to hold any out: scores are on seen text."
        warn(message)
    situation = Situation(
        characters=corpus.summary.characters,
        gpus=team.size * (team.device.type == "cuda"),
        adapting=init_from is not None,
        has_budget=max_hours is not None,
    )
    final = recipe.settings_type(**{**recipe.defaults(chosen, situation), **chosen})
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(final.seed)
        recipe.first_checkpoint(final, corpus, init_from).write_files(folder)
    run = {
        "format_version": FORMAT_VERSION,
        "settings": asdict(final),
        "epochs_chosen": "epochs" in chosen,
        "max_hours": max_hours,
        "text_bytes": _size_on_disk(paths),
    }
    (training / _RUN_FILE).write_text(json.dumps(run, indent=1), encoding="ascii")


def _check_unchanged(chosen: dict[str, Any], fixed: dict[str, Any], owner: str) -> None:
    for name in sorted(chosen.keys() & fixed.keys()):
        if chosen[name] != fixed[name]:
            raise CtxembError(f"{owner} has {option_name(name)} {fixed[name]}, not {chosen[name]}.")


def _check_same_run(
    run: dict[str, Any], chosen: dict[str, Any], paths: Sequence[Path], output: Path
) -> None:
    _check_unchanged(chosen, run["settings"], f"The run in {output}")
    if _size_on_disk(paths) != run["text_bytes"]:
        raise CtxembError(
            f"The run in {output} began on other text. To go on with this text, start a new "
            f"run with --init-from {output}."
        )


def _size_on_disk(paths: Sequence[Path]) -> int:
    return sum(file.stat().st_size for path in paths for file in list_files(path))
