"""`ctxemb distill` as a function: from a teacher and raw text to a student and its report."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import spacy
import srsly
from spacy.language import Language
from spacy.tokens import Doc
from thinc.api import Config

from ...corpora.options import Column, ReadOptions
from ...corpora.reader import Data
from ...errors import CtxembError, check_sizes
from ...io import terminal
from ...io.atomic import write_all_atomically
from ...io.files import DEFAULT_ENCODING
from ...io.folders import files_matching
from ...io.interrupts import uninterrupted
from ...io.outputs import OutputKind, claim_workplace, pipeline_kind, save_pipeline
from ...io.privacy import saving_privately
from ...io.saved_pipelines import pipeline_files, read_meta
from ...nn.devices import select_device
from ...tasks import get_task
from ...templates.presets import PRESETS
from ...text.languages import load_pipeline
from ..raw_text import RawText, Texts
from ..train.data import LabelledData
from .comparison import compare
from .examples import StudentCorpus
from .hugging_face import teacher_from_hub
from .label_names import match_labels
from .shards import SHARD_NAME, Shards
from .student import Student
from .teacher import Teacher, is_pipeline, is_teachable, teacher_from_pipeline

_LABELS, _REPORT = "teacher-labels", "report.json"
# The student's weights while it trains. The name begins with a dot, as those of the shards do.
_STATE = f"{_LABELS}/.student"
_WORK = (f"{_LABELS}/{SHARD_NAME.format('*')}", f"{_LABELS}/.*.partial", _STATE)
_PIPELINE = pipeline_kind("ctxemb distill", _REPORT)
_OUTPUT = OutputKind(
    _PIPELINE.command,
    lambda folder: _PIPELINE.find(folder) + files_matching(folder, *_WORK),
    "Pass --resume to go on with the teacher's labels that it holds, or --force to start anew.",
)


def distill(
    teacher: str | PathLike[str] | Language,
    texts: Texts,
    *,
    train: Data | None = None,
    dev: Data | None = None,
    output: str | PathLike[str] | None = None,
    config: str | Path | Config = "fast",
    task: str | None = None,
    rename: Mapping[str, str] | None = None,
    lang: str | None = None,
    vectors: str | PathLike[str] | None = None,
    max_steps: int | None = None,
    seed: int | None = None,
    column: Column = None,
    encoding: str = DEFAULT_ENCODING,
    resume: bool = False,
    force: bool = False,
    gpu_id: int = -1,
    quiet: bool = False,
) -> Language:
    """Train a fast student on the labels that a teacher gives to raw text, and return it.

    teacher: a spaCy pipeline, or the id or folder of a Hugging Face token or text classifier.
    texts: a file or folder, a list of them, or the texts themselves. The output of
        `ctxemb annotate` counts as labelled already.
    train: gold data to mix in. dev: gold data to choose and score the student on. Without it, the
        student is scored by its agreement with the teacher.
    output: a folder for the student. `resume` goes on with an earlier run there, and `force`
        starts anew. A finished student is replaced only by another finished one.
    config: the student, as a preset's name or a config for `spacy train`.
    task: "ner", "chunk", "pos", "textcat" or "intent", if the teacher does several.
    rename: the student's names for some of the teacher's labels. "" drops a kind of span.
    lang: of the text, for a Hugging Face teacher. The default is English.
    vectors: a pipeline whose static vectors the student uses.
    max_steps: the number of updates. A preset's follows the amount of text.
    column: of the labels in the gold data. encoding: of all files.
    quiet: print nothing. The report is also in `nlp.meta["report"]`.

    Ctrl-C or SIGTERM in training saves and returns the best student so far.
    """
    check_sizes(**{"--max-steps": max_steps})
    if task is not None:
        get_task(task).require("`distill` is for", is_teachable)
    if force and resume:
        raise CtxembError("--resume goes on with a run, and --force starts anew. Give only one.")
    select_device(gpu_id)
    raw = RawText.of(texts)
    config_file = None if isinstance(config, str) and config in PRESETS else config
    given = [teacher, train, dev, config_file, vectors, *raw.given]
    inputs = [each for each in given if isinstance(each, str | Path)]

    say = partial(terminal.say, quiet=quiet)

    with ExitStack() as stack:
        path = Path(stack.enter_context(TemporaryDirectory()) if output is None else output)
        anew = force or _finished_run(path) is not None
        work = stack.enter_context(
            claim_workplace(path, _OUTPUT, force=force, resume=resume, inputs=inputs, anew=anew)
        )

        # See that the teacher, the student and the gold data fit together, before any long work.
        model = _load_teacher(teacher, task, lang, gpu_id, rename or {})
        student = Student(config, model, None if vectors is None else str(vectors), seed, max_steps)
        gold, gold_dev = (_read_gold(data, model, column, encoding) for data in (train, dev))
        if names := match_labels(model, gold + gold_dev):
            model.rename(names)
            renamed = ", ".join(f"{old} is {new}" for old, new in names.items())
            say(f"By the gold data, the teacher's {renamed}. --rename can say otherwise.")
        gold_labels = {label for doc in gold for label in model.labels_in(doc)}
        model.check_names(gold_labels)
        labels = ", ".join(model.labels)
        say(f"The student learns --task {model.task.name}, with the labels {labels}.")
        if work.replaces:
            say(work.notice)

        # Label the text.
        identity, teacher_size = model.identify()
        shards = Shards(work.path / _LABELS, model, identity, gold or gold_dev, gold_dev)
        shards.write(raw, encoding, reuse=not force, quiet=quiet)
        say(shards)
        if force:
            _remove_work(work.path, kept=shards.files)

        # Train, unless the output holds the finished student of this very run.
        corpus = StudentCorpus(shards, gold, gold_dev, model.nlp.vocab, seed or 0)
        student.plan(corpus, {*model.labels, *shards.labels, *gold_labels})
        fitted = None
        if force or _finished_run(path) != student.key:
            fitted = student.train(work.path / _STATE, gpu_id, quiet)

        # Save the student, and compare it as it is loaded with the teacher.
        stack.enter_context(uninterrupted())
        if fitted:
            with work.replace(keep=[_LABELS]) as draft:
                save_pipeline(saving_privately(fitted.nlp), draft, _PIPELINE)
        saved = work.path if fitted else path
        nlp, size = spacy.load(saved), sum(file.stat().st_size for file in pipeline_files(saved))
        say(comparison := compare(model, nlp, corpus, (teacher_size, size)))
        counts = {"labelled_words": shards.words, "dev_repeats": shards.repeats}
        nlp.meta["report"] |= asdict(comparison) | counts
        parts = {saved / "meta.json": nlp.meta, saved / _REPORT: nlp.meta["report"]}
        write_all_atomically(
            {at: srsly.json_dumps(x, indent=2).encode() for at, x in parts.items()}
        )

        if fitted and fitted.interrupted:
            say("Stopped early, with the best student so far. --resume trains it further.")
        else:
            _remove_work(work.path)
            _remove_work(path)
            if fitted:
                work.finish()
            saved = path
        if output is not None:
            say(f"The student is in {saved}, which spacy.load opens.")
        # The comparison has left words of the text in the vocabulary of the first copy.
        return spacy.load(saved)


def _load_teacher(
    given: str | PathLike[str] | Language,
    task: str | None,
    lang: str | None,
    gpu_id: int,
    rename: Mapping[str, str],
) -> Teacher:
    if isinstance(given, Language):
        teacher = teacher_from_pipeline("in memory", given, task)
    elif is_pipeline(name := str(given)):
        teacher = teacher_from_pipeline(name, load_pipeline(name), task)
    else:
        return teacher_from_hub(name, lang or "en", task, gpu_id, rename)
    teacher.rename(rename)
    return teacher


def _read_gold(data: Data | None, teacher: Teacher, column: Column, encoding: str) -> list[Doc]:
    if data is None:
        return []
    multilabel = teacher.is_multilabel if teacher.classes else None
    options = ReadOptions(teacher.task.reads, column, encoding, multilabel)
    return LabelledData.read(teacher.task, data, teacher.nlp, options).docs


def _finished_run(folder: Path) -> str | None:
    """The key of the run whose student the folder holds, if it was trained to the end."""
    report = read_meta(folder).get("report", {})
    return None if report.get("interrupted") else report.get("run")


def _remove_work(folder: Path, kept: Iterable[Path] = ()) -> None:
    """Delete the teacher's labels, which hold the raw text, and the state of training."""
    for file in set(files_matching(folder, *_WORK)) - set(kept):
        file.unlink()
    with suppress(OSError):  # This succeeds only if it is empty now.
        (folder / _LABELS).rmdir()
