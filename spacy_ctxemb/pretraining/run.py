"""Setting up a pretraining run in its folder, and resuming it, for every kind of model."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import torch

from ..corpora.text import read_passages
from ..errors import CtxembError, warn
from ..io.atomic import write_atomically
from ..io.checkpoint import FORMAT_VERSION, PRETRAINED, Checkpoint, read_config
from ..io.files import list_files, printable
from ..io.interrupts import sigterm_as_interrupt, uninterrupted
from ..io.outputs import OutputFolder
from ..io.workplace import Workplace, claim_workplace
from .corpus import ShuffledCorpus, has_corpus, remove_corpus, spool
from .distributed import Worker, join_workers
from .folder import TRAINING_FOLDER, reading_run_file
from .loop import Schedule, Scores, Task, train
from .settings import RunOptions, Settings, Situation, check_choices, option_name
from .tokens import tokenizer_for

KindSettings = TypeVar("KindSettings", bound=Settings)

_RUN_FILE = "run.json"


class Recipe(Protocol[KindSettings]):
    """What differs between the kinds of language model."""

    kind: str
    settings_type: type[KindSettings]

    def fixed_by(self, source: str | Path) -> dict[str, Any]:
        """The settings that cannot be chosen when this checkpoint is adapted."""

    def defaults(self, chosen: dict[str, Any], situation: Situation) -> dict[str, Any]:
        """A value for every setting but `lang`, `tokenize` and `seed`."""

    def first_checkpoint(
        self, settings: KindSettings, corpus: ShuffledCorpus, source: str | Path | None
    ) -> Checkpoint:
        """The model before the first step: a random one, or one made from `source`."""

    def plan(self, settings: KindSettings, corpus: ShuffledCorpus) -> tuple[int, str]:
        """The number of steps, and a few words on the model and its batches."""

    def make_task(
        self, settings: KindSettings, corpus: ShuffledCorpus, folder: Path, worker: Worker
    ) -> Task:
        """Load the checkpoint in `folder`, ready to train."""


@dataclass(frozen=True)
class _Record(Generic[KindSettings]):
    """What `run.json` holds, so that resuming needs no options.

    text_bytes: the size of the input files, by which other text is noticed.
    steps: the length of the schedule, if `max_steps` made it longer than the recipe's plan.
    withheld: whether some of the text was kept out of training. It is set when the run finishes
        and deletes its copy of the text, which is read again in this `encoding`.
    """

    format_version: int
    settings: KindSettings
    epochs_chosen: bool
    max_hours: float | None
    text_bytes: int
    steps: int = 0
    withheld: bool | None = None
    encoding: str | None = None

    def write(self, folder: Path) -> None:
        content = json.dumps(asdict(self), indent=1).encode()
        write_atomically(folder / TRAINING_FOLDER / _RUN_FILE, content)


def pretrain(
    recipe: Recipe[KindSettings],
    texts: Sequence[str | Path],
    output: str | Path,
    options: RunOptions,
    settings: dict[str, Any],
) -> Scores:
    """Start or resume the run in `output`, and return its last held-out scores.

    settings: values for fields of the recipe's settings. None stands for the default.
    """
    chosen = {name: value for name, value in settings.items() if value is not None}
    check_choices(chosen, recipe.settings_type)
    run = _Run(recipe, [Path(text) for text in texts], Path(output), options, chosen)
    with (
        sigterm_as_interrupt(),
        ExitStack() as lock,
        join_workers(options.gpu_id, options.mixed_precision) as worker,
    ):
        claimed: list[Workplace] = []

        def prepare() -> Path:
            claimed.append(work := lock.enter_context(run.claim()))
            replace(run, output=work.path).prepare(work, worker)
            return work.path

        run = replace(run, output=worker.on_main(prepare))
        scores = run.train(worker)
        worker.on_main(lambda: run.finish(claimed[0]))
        return scores


@dataclass(frozen=True)
class _Run(Generic[KindSettings]):
    """One call of `pretrain`. `chosen` holds the settings that the user gave."""

    recipe: Recipe[KindSettings]
    texts: list[Path]
    output: Path
    options: RunOptions
    chosen: dict[str, Any]

    def claim(self) -> AbstractContextManager[Workplace]:
        """Lock the output, and the folder beside it if the run is to replace an earlier one."""
        options, resumes = self.options, self._resumes()
        return claim_workplace(
            self.output,
            PRETRAINED,
            force=options.force,
            resume=options.resume,
            inputs=[] if resumes else [*self.texts, options.valid, options.init_from],
            anew=options.force and not resumes,
        )

    def prepare(self, work: Workplace, worker: Worker) -> None:
        """See to it that the folder holds this run and its text."""
        options, output = self.options, self.output
        if not self._resumes():
            self._start(work.folder, worker)
        elif options.init_from:
            print("The run goes on with its own weights.", flush=True)
        record = self._record()
        _check_unchanged(self.chosen, asdict(record.settings), f"The run in {output}")
        if _size_on_disk(self.texts) != record.text_bytes:
            raise CtxembError(
                f"The run in {output} began on other text. To go on with this text, start a new "
                f"run with --init-from {output}."
            )
        if record.withheld is not None and not has_corpus(output / TRAINING_FOLDER):
            self._copy_text_again(record)
        if work.is_beside:
            print(printable(str(work)), flush=True)
        corpus = ShuffledCorpus(output / TRAINING_FOLDER)
        planned, description = self.recipe.plan(record.settings, corpus)
        steps = record.steps or planned
        if not record.epochs_chosen and options.max_steps and options.max_steps > steps:
            steps = options.max_steps
            replace(record, steps=steps).write(output)
        characters = corpus.summary.characters
        print(f"{characters:,} characters; {description}; {steps:,} steps", flush=True)

    def train(self, worker: Worker) -> Scores:
        record, corpus = self._record(), ShuffledCorpus(self.output / TRAINING_FOLDER)
        settings, options = record.settings, self.options
        steps = record.steps or self.recipe.plan(settings, corpus)[0]
        return train(
            self.recipe.make_task(settings, corpus, self.output, worker),
            Schedule(steps, settings.learning_rate, options.max_hours or record.max_hours),
            self.output,
            worker,
            stop_at=options.max_steps,
            save_minutes=options.save_minutes,
        )

    def finish(self, work: Workplace) -> None:
        """Delete the copy of the text, and put the result in its place."""
        folder = self.output / TRAINING_FOLDER
        with uninterrupted():
            withheld = ShuffledCorpus(folder).summary.withheld
            replace(self._record(), withheld=withheld).write(self.output)
            remove_corpus(folder)
            work.finish()

    def _resumes(self) -> bool:
        return self.options.resume and (self.output / TRAINING_FOLDER / _RUN_FILE).exists()

    def _record(self) -> _Record[KindSettings]:
        if (kind := read_config(self.output)["kind"]) != self.recipe.kind:
            raise CtxembError(f"The run in {self.output} is one of `ctxemb pretrain {kind}`.")
        with reading_run_file(self.output / TRAINING_FOLDER / _RUN_FILE) as path:
            saved = json.loads(path.read_bytes())
            saved["settings"] = self.recipe.settings_type(**saved["settings"])
            record: _Record[KindSettings] = _Record(**saved)
        return record

    def _start(self, folder: OutputFolder, worker: Worker) -> None:
        """Write all that a new run will read: the text, the settings and the first weights."""
        options, chosen, source = self.options, self.chosen, self.options.init_from
        if not options.force and PRETRAINED.find(self.output):
            raise CtxembError(
                f"{self.output} holds a model, but no run to resume. To train it further, pass "
                f"--init-from {self.output} and another --output. To replace it, pass --force."
            )
        if source is not None:
            fixed = self.recipe.fixed_by(source)
            _check_unchanged(chosen, fixed, f"The model {source}")
            chosen = {"lang": read_config(source).get("lang") or "en", **chosen, **fixed}
        chosen = {"lang": "en", "tokenize": True, "seed": 0, **chosen}
        tokenizer_for(chosen["lang"])  # A wrong code should fail before the text is read.
        with folder.replace() as draft:
            valid = None if options.valid is None else [Path(options.valid)]
            corpus = self._copy_text(draft / TRAINING_FOLDER, valid, options.encoding)
            situation = Situation(
                characters=corpus.summary.characters,
                gpus=worker.world_size if worker.device.type == "cuda" else 0,
                adapting=source is not None,
                has_budget=options.max_hours is not None,
            )
            settings = self.recipe.settings_type(**self.recipe.defaults(chosen, situation) | chosen)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(settings.seed)
                self.recipe.first_checkpoint(settings, corpus, source).write_files(draft)
            size = _size_on_disk(self.texts)
            record = _Record(FORMAT_VERSION, settings, "epochs" in chosen, options.max_hours, size)
            replace(record, encoding=options.encoding).write(draft)

    def _copy_text_again(self, record: _Record[KindSettings]) -> None:
        """Read the text of a finished run, so that the same passages are trained on as before."""
        valid = None
        if not record.withheld and self.options.valid:
            valid = [Path(self.options.valid)]
        elif not record.withheld:
            warn("The run held out none of this text. Without --valid, scores are on seen text.")
            valid = self.texts
        folder = self.output / TRAINING_FOLDER
        try:
            self._copy_text(folder, valid, record.encoding or self.options.encoding)
        except BaseException:
            remove_corpus(folder)
            raise

    def _copy_text(self, folder: Path, valid: list[Path] | None, encoding: str) -> ShuffledCorpus:
        folder.mkdir(exist_ok=True)
        corpus = spool(
            read_passages(self.texts, encoding),
            folder,
            name=", ".join(map(str, self.texts)),
            held_out=None if valid is None else read_passages(valid, encoding),
        )
        if valid is None and not corpus.summary.withheld:
            warn("The text has too few distinct lines to hold any out: scores are on seen text.")
        return corpus


def _check_unchanged(chosen: dict[str, Any], fixed: dict[str, Any], owner: str) -> None:
    for name in sorted(chosen.keys() & fixed.keys()):
        if chosen[name] != fixed[name]:
            raise CtxembError(f"{owner} has {option_name(name)} {fixed[name]}, not {chosen[name]}.")


def _size_on_disk(paths: Sequence[Path]) -> int:
    return sum(file.stat().st_size for path in paths for file in list_files(path))
