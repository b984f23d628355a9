"""`ctxemb distill` as a function: from a teacher and raw text to a student and its report."""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import spacy
import srsly
from spacy.language import Language
from spacy.tokens import Doc
from thinc.api import Config

from ...analysis.errors import predict_records
from ...corpora.options import Column, ReadOptions
from ...corpora.reader import Data
from ...corpora.summary import labels_of
from ...errors import CtxembError, check_choice, check_sizes
from ...io.files import DEFAULT_ENCODING, printable
from ...io.outputs import OutputKind, claim_folder, files_matching, pipeline_kind, save_pipeline
from ...runtime.devices import select_device
from ...text.languages import load_pipeline
from ..span_threshold import best_threshold, get_threshold, lowest_threshold, set_threshold
from ..training_data import LabelledData
from .comparison import compare
from .corpus import StudentCorpus
from .gold import match_labels
from .hugging_face import teacher_from_hub
from .raw_text import RawText, Texts
from .shard_file import SHARD_NAME, read_shard
from .shards import ShardWriter
from .spacy_teacher import TASKS, teacher_from_pipeline
from .student import Student
from .teacher import Teacher

_LABELS, _STATE, _REPORT = "teacher-labels", ".student", "report.json"
_SHARDS = SHARD_NAME.format("*")
_LEAST_TEXTS = 2
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_PIPELINE = pipeline_kind("ctxemb distill", _REPORT)
_OUTPUT = OutputKind(
    _PIPELINE.command,
    lambda folder: (
        _PIPELINE.find(folder) + files_matching(folder / _LABELS, _SHARDS, _STATE, ".*.partial")
    ),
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
    output: a folder for the student and the teacher's labels. `resume` goes on with an earlier run
        there, and `force` starts anew.
    config: the student, as a preset's name or a config for `spacy train`.
    task: "ner", "chunk", "pos" or "textcat", if the teacher does several.
    rename: the student's names for some of the teacher's labels. "" drops a kind of span.
    lang: of the text, for a Hugging Face teacher. The default is English.
    vectors: a pipeline whose static vectors the student uses.
    max_steps: the number of updates. A preset's follows the amount of text.
    column: of the labels in the gold data. encoding: of all files.
    quiet: print nothing. The report is also in `nlp.meta["report"]`.

    Ctrl-C in training saves and returns the best student so far.
    """
    check_sizes(**{"--max-steps": max_steps})
    check_choice("--task", task or TASKS[0], TASKS)
    if force and resume:
        raise CtxembError("--resume goes on with a run, and --force starts anew. Give only one.")
    select_device(gpu_id)
    raw = RawText.of(texts)
    given = [
        each for each in (teacher, train, dev, config, vectors) if isinstance(each, str | Path)
    ]

    def say(text: object) -> None:
        if not quiet:
            print(printable(str(text), keep="\n"), flush=True)

    with ExitStack() as stack:
        path = Path(stack.enter_context(TemporaryDirectory()) if output is None else output)
        inputs = [*given, *raw.given]
        claim = claim_folder(path, _OUTPUT, force=force, inputs=inputs, resume=resume)
        folder = stack.enter_context(claim)

        model = _load_teacher(teacher, task, lang, gpu_id)
        model.rename(rename or {})
        student = Student(config, model, None if vectors is None else str(vectors), seed)
        gold, gold_dev = (_read_gold(data, model, column, encoding) for data in (train, dev))
        if names := match_labels(model, gold + gold_dev):
            model.rename(names)
            renamed = ", ".join(f"{old} is {new}" for old, new in names.items())
            say(f"By the gold data, the teacher's {renamed}. --rename can say otherwise.")
        say(f"The student learns --task {model.task}, with the labels {', '.join(model.labels)}.")

        identity, teacher_size = model.identify()
        typical = round(median(map(len, gold or gold_dev))) if gold or gold_dev else None
        if force:
            for file in files_matching(path / _LABELS, _SHARDS, _STATE):
                file.unlink()
        writer = ShardWriter(path / _LABELS, model, identity, gold_dev, typical)
        shards = writer.write(raw, encoding, quiet=quiet)
        say(shards)
        if shards.texts < _LEAST_TEXTS:
            raise CtxembError(
                "There is too little raw text. Give files with one text on each line."
            )

        for file in set(files_matching(path / _LABELS, _SHARDS)) - set(shards.files):
            file.unlink()  # It is from another teacher, or from text that is no longer given.
        corpus = StudentCorpus(shards, gold, holds_out=not gold_dev, seed=seed or 0)
        labels = {*model.labels, *(label for doc in gold for label in labels_of(doc, model.task))}
        student.plan(corpus.words, sorted(labels), max_steps)
        held = gold_dev or corpus.held_out(model.nlp.vocab)
        fitted = student.train(corpus, held, path / _LABELS / _STATE, gpu_id, quiet)
        _tune_threshold(fitted.nlp, student.component, held, model.task)
        if not fitted.interrupted:
            (path / _LABELS / _STATE).unlink(missing_ok=True)

        with folder.replace(keep=[_LABELS]) as draft:
            save_pipeline(fitted.nlp, draft, _PIPELINE)
            nlp, size = (
                spacy.load(draft),
                sum(f.stat().st_size for f in files_matching(draft, "**/*")),
            )
            sample = [doc.text for doc in read_shard(shards.files[0], model.nlp.vocab)]
            comparison = compare(
                model, nlp, held, sample, (teacher_size, size), is_gold=bool(gold_dev)
            )
            nlp.meta["report"] = asdict(comparison) | {
                "labelled_words": shards.words,
                "dev_repeats": shards.repeats,
                "step": fitted.step,
                "interrupted": fitted.interrupted,
            }
            srsly.write_json(draft / "meta.json", nlp.meta)
            srsly.write_json(draft / _REPORT, nlp.meta["report"])
    say(comparison)
    if fitted.interrupted:
        say("Stopped early, with the best student so far. --resume trains it further.")
    if output is not None:
        say(f"Saved the student in {output}, which spacy.load opens.")
    return nlp


def _load_teacher(
    given: str | PathLike[str] | Language, task: str | None, lang: str | None, gpu_id: int
) -> Teacher:
    if isinstance(given, Language):
        return teacher_from_pipeline("in memory", given, task)
    name, path = str(given), Path(given)
    if path.is_file():
        raise CtxembError(
            f"The teacher {name} is a file. If it is a Flair tagger, make a pipeline of it first: "
            f"ctxemb import flair-tagger {name} --output DIR"
        )
    if path.exists():
        is_pipeline = not (path / "config.json").is_file()
    else:
        # A mistyped folder must not be sent to the hub as an id.
        is_local = len(path.parts) > 1 and Path(path.parts[0]).exists()
        is_pipeline = is_local or name.isidentifier() or not _HUB_ID.fullmatch(name)
    if is_pipeline:
        return teacher_from_pipeline(name, load_pipeline(name), task)
    return teacher_from_hub(name, lang or "en", task, gpu_id)


def _read_gold(data: Data | None, teacher: Teacher, column: Column, encoding: str) -> list[Doc]:
    if data is None:
        return []
    multilabel = teacher.is_multilabel if teacher.annotation == "categories" else None
    options = ReadOptions(teacher.task, column, encoding, multilabel)
    return LabelledData.read(data, teacher.nlp, options).docs


def _tune_threshold(nlp: Language, component: str, dev: list[Doc], task: str) -> None:
    if (threshold := get_threshold(nlp, component)) is not None:
        with lowest_threshold(nlp, component):
            records = predict_records(nlp, dev, task)
        set_threshold(nlp, component, best_threshold(records, threshold))
