"""`ctxemb distill` as a function: from a teacher and raw text to a student and its report."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import spacy
from spacy.language import Language
from spacy.tokens import Doc
from thinc.api import Config

from ...corpora.options import Column, ReadOptions
from ...corpora.reader import Data
from ...corpora.summary import labels_of
from ...errors import CtxembError, check_choice, check_sizes
from ...io.files import DEFAULT_ENCODING, printable
from ...io.hub import HUB_ID
from ...io.interrupts import uninterrupted
from ...io.workplace import claim_workplace
from ...nn.devices import select_device
from ...tasks import get_task
from ...templates.presets import PRESETS
from ...text.languages import load_pipeline
from ..train.data import LabelledData
from .comparison import compare
from .corpus import StudentCorpus
from .gold import match_labels
from .hugging_face import teacher_from_hub
from .output import (
    LABELS,
    OUTPUT,
    STATE,
    finished_run,
    remove_work,
    save_report,
    save_student,
    student_bytes,
)
from .raw_text import RawText, Texts
from .shards import ShardWriter
from .spacy_teacher import TASKS, teacher_from_pipeline
from .student import Student
from .teacher import Teacher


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
    task: "ner", "chunk", "pos" or "textcat", if the teacher does several.
    rename: the student's names for some of the teacher's labels. "" drops a kind of span.
    lang: of the text, for a Hugging Face teacher. The default is English.
    vectors: a pipeline whose static vectors the student uses.
    max_steps: the number of updates. A preset's follows the amount of text.
    column: of the labels in the gold data. encoding: of all files.
    quiet: print nothing. The report is also in `nlp.meta["report"]`.

    Ctrl-C or SIGTERM in training saves and returns the best student so far.
    """
    check_sizes(**{"--max-steps": max_steps})
    check_choice("--task", task or TASKS[0], TASKS)
    if force and resume:
        raise CtxembError("--resume goes on with a run, and --force starts anew. Give only one.")
    select_device(gpu_id)
    raw = RawText.of(texts)
    config_file = None if isinstance(config, str) and config in PRESETS else config
    given = [teacher, train, dev, config_file, vectors, *raw.given]
    inputs = [each for each in given if isinstance(each, str | Path)]

    def say(text: object) -> None:
        if not quiet:
            print(printable(str(text), keep="\n"), flush=True)

    with ExitStack() as stack:
        path = Path(stack.enter_context(TemporaryDirectory()) if output is None else output)
        anew = force or finished_run(path) is not None
        work = stack.enter_context(
            claim_workplace(path, OUTPUT, force=force, resume=resume, inputs=inputs, anew=anew)
        )
        model = load_teacher(teacher, task, lang, gpu_id, rename or {})
        student = Student(config, model, None if vectors is None else str(vectors), seed, max_steps)
        gold, gold_dev = (_read_gold(data, model, column, encoding) for data in (train, dev))
        if names := match_labels(model, gold + gold_dev):
            model.rename(names)
            renamed = ", ".join(f"{old} is {new}" for old, new in names.items())
            say(f"By the gold data, the teacher's {renamed}. --rename can say otherwise.")
        gold_labels = {label for doc in gold for label in labels_of(doc, model.task)}
        model.check_names(gold_labels)
        say(f"The student learns --task {model.task}, with the labels {', '.join(model.labels)}.")
        if work.is_beside:
            say(work)

        identity, teacher_size = model.identify()
        writer = ShardWriter(work.path / LABELS, model, identity, gold or gold_dev, gold_dev)
        shards = writer.write(raw, encoding, reuse=not force, quiet=quiet)
        say(shards)
        if force:
            remove_work(work.path, kept=shards.files)

        corpus = StudentCorpus(shards, gold, holds_out=not gold_dev, seed=seed or 0)
        student.plan(corpus, sorted({*model.labels, *shards.labels, *gold_labels}))
        held = gold_dev or corpus.held_out(model.nlp.vocab)
        sample = [doc.text for doc in corpus.sample(model.nlp.vocab)]
        fitted = None
        if force or finished_run(path) != student.key:
            fitted = student.train(held, bool(gold_dev), work.path / STATE, gpu_id, quiet)

        stack.enter_context(uninterrupted())
        if fitted:
            save_student(work.folder, fitted.nlp)
        saved = work.path if fitted else path
        nlp, sizes = spacy.load(saved), (teacher_size, student_bytes(saved))
        say(comparison := compare(model, nlp, held, sample, sizes, is_gold=bool(gold_dev)))
        counts = {"labelled_words": shards.words, "dev_repeats": shards.repeats}
        nlp.meta["report"] |= asdict(comparison) | counts
        save_report(saved, nlp)
        if fitted and fitted.interrupted:
            say("Stopped early, with the best student so far. --resume trains it further.")
        else:
            remove_work(work.path)
            remove_work(path)
            if fitted:
                work.finish()
            saved = path
        if output is not None:
            say(f"The student is in {saved}, which spacy.load opens.")
        # The comparison has left words of the text in the vocabulary of the first copy.
        return spacy.load(saved)


def load_teacher(
    given: str | PathLike[str] | Language,
    task: str | None,
    lang: str | None,
    gpu_id: int,
    rename: Mapping[str, str],
) -> Teacher:
    """A spaCy pipeline or a Hugging Face classifier as a teacher, with its labels renamed."""
    if isinstance(given, Language):
        teacher = teacher_from_pipeline("in memory", given, task)
    elif is_pipeline(name := str(given)):
        teacher = teacher_from_pipeline(name, load_pipeline(name), task)
    else:
        return teacher_from_hub(name, lang or "en", task, gpu_id, rename)
    teacher.rename(rename)
    return teacher


def is_pipeline(name: str) -> bool:
    """Whether a name stands for a spaCy pipeline, and not for a Hugging Face model."""
    path = Path(name)
    if path.is_file():
        raise CtxembError(
            f"The teacher {name} is a file. If it is a Flair tagger, make a pipeline of it first: "
            f"ctxemb import flair-tagger {name} --output DIR"
        )
    if path.exists():
        return not (path / "config.json").is_file()
    # A mistyped folder must not be sent to the hub as an id.
    is_local = len(path.parts) > 1 and Path(path.parts[0]).exists()
    return is_local or name.isidentifier() or not HUB_ID.fullmatch(name)


def _read_gold(data: Data | None, teacher: Teacher, column: Column, encoding: str) -> list[Doc]:
    if data is None:
        return []
    multilabel = teacher.is_multilabel if teacher.annotation == "categories" else None
    options = ReadOptions(teacher.task, column, encoding, multilabel)
    return LabelledData.read(get_task(teacher.task), data, teacher.nlp, options).docs
