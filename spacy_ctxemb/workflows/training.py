"""`ctxemb train` as a function: from labelled data to a trained pipeline and its report."""

import gc
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import srsly
from spacy.language import Language

from ..corpora.options import Column, ReadOptions
from ..corpora.reader import Data
from ..errors import CtxembError
from ..io.class_names import Labels, read_class_names
from ..io.config_paths import name_for_config
from ..io.files import DEFAULT_ENCODING, printable
from ..io.interrupts import sigterm_as_interrupt, uninterrupted
from ..io.outputs import OutputFolder, claim_folder, pipeline_kind, save_pipeline
from ..io.patterns import Patterns
from ..io.privacy import saving_privately, without_private_data
from ..nn.devices import select_device
from ..tasks import get_task
from ..text.languages import load_pipeline
from .distillation.raw_text import RawText, Texts
from .language_check import check_is_english
from .model_choice import ModelChoice
from .raw_docs import read_raw_docs
from .training_data import LabelledData, check_learnable
from .training_plan import TrainingPlan
from .training_report import TrainingReport
from .updating import is_multilabel, old_classes, with_our_classifier
from .validation import train_and_score

Pipeline = str | PathLike[str] | Language

_REPORT_FILE = "report.json"
_OUTPUT = pipeline_kind("ctxemb train", _REPORT_FILE)


def train(
    data: Data | None = None,
    *,
    task: str = "ner",
    dev: Data | None = None,
    preset: str = "balanced",
    output: str | PathLike[str] | None = None,
    lang: str | None = None,
    vectors: Pipeline | None = None,
    base: Pipeline | None = None,
    from_pipeline: Pipeline | None = None,
    patterns: Patterns | None = None,
    folds: int | None = None,
    max_steps: int | None = None,
    gpu_id: int = -1,
    seed: int = 0,
    format: str | None = None,
    column: Column = None,
    text_column: Column = None,
    sentence_column: Column = None,
    multilabel: bool | None = None,
    encoding: str = DEFAULT_ENCODING,
    force: bool = False,
    quiet: bool = False,
    transformer: str | PathLike[str] | None = None,
    labels: Labels | None = None,
    texts: Texts | None = None,
) -> Language:
    """Train a pipeline on labelled data, print how good it is, and return it.

    data, dev: a file, a folder, or records in memory. Without `dev`, one model is trained
        without a part of `data` and scored on it, and then another is trained on all of it.
    task: "ner", "chunk", "pos", "textcat", "intent", "spancat", "srl", "pair", "qa" or "coref".
    preset: "small" needs no download. "balanced" and "accurate" download a transformer once.
    output: a folder to save the pipeline in. `force` replaces an earlier result there.
    lang: spaCy's code for the language. By default that of `base`, or English.
    vectors: a pipeline whose static vectors the model uses, such as "en_core_web_lg".
    base: a pipeline to add the new component to.
    from_pipeline: a pipeline whose tagger or classifier is trained further. It keeps its layers,
        so `preset` has no effect.
    patterns: a word list for the model to consult: a file, `entity_ruler` patterns, or pairs of a
        name and its label.
    folds: score by cross-validation in this many folds, and then train on all of the data.
    max_steps: the number of updates. By default it follows the size of the data.
    format, column, text_column, sentence_column, multilabel, encoding: how to read the data.
    quiet: print nothing. The report is also in `nlp.meta["report"]`.
    transformer: a Hugging Face id, with `@revision` if wanted, or a folder. It takes the place of
        the preset's transformer.
    labels: the classes, as a file, a list of names, or a dict of descriptions. With them, `data`
        may be left out, or may lack some classes.
    texts: raw text of the same kind as the data, as files or strings, to learn from as well. With
        `patterns`, `data` may be left out.

    Ctrl-C or SIGTERM ends the training, and the best model so far is saved and returned. It never
    replaces an earlier result, but is saved beside it.
    """
    reading = ReadOptions(
        task,
        column,
        encoding,
        multilabel,
        format=format,
        text_column=text_column,
        sentence_column=sentence_column,
    )
    _check_sources(task, data, labels, patterns, texts, folds)
    select_device(gpu_id)
    raw = None if texts is None else RawText.of(texts)

    def say(text: object) -> None:
        if not quiet:
            print(printable(str(text), keep="\n"), flush=True)

    with sigterm_as_interrupt(), ExitStack() as stack:
        folder = None
        if output is not None:
            given = [data, dev, vectors, base, from_pipeline, patterns, transformer, labels]
            inputs = [*map(_path_of, given), *(raw.given if raw else ())]
            claim = claim_folder(Path(output), _OUTPUT, force=force, inputs=inputs)
            folder = stack.enter_context(claim)
        vectors, base, from_pipeline, transformer = (
            stack.enter_context(_named(each))
            for each in (vectors, base, from_pipeline, transformer)
        )
        if from_pipeline and task == "textcat":
            from_pipeline = stack.enter_context(_named(with_our_classifier(from_pipeline)))
        choice = ModelChoice(
            preset,
            lang,
            vectors,
            base,
            from_pipeline,
            patterns,
            encoding,
            max_steps,
            seed,
            transformer,
        )
        start = choice.load_start()
        if from_pipeline and multilabel is None:
            reading = replace(reading, multilabel=is_multilabel(start))

        classes = {} if labels is None else read_class_names(labels, encoding)
        train_data = LabelledData(task, [], [], bool(reading.multilabel))
        if data is not None:
            train_data = LabelledData.read(data, start, reading, not quiet)
            say(reading.summary)
            if task == "intent" and not any(doc.ents for doc in train_data.docs):
                say("The data marks no slots, so the pipeline learns only the intents.")
                task = "textcat"
                train_data, reading = replace(train_data, task=task), replace(reading, task=task)
            check_learnable(train_data, [*classes, *(old_classes(start) if from_pipeline else ())])
            if task != "textcat" and reading.word_list:
                choice = choice.with_names(reading.word_list)
        dev_data = None if dev is None else _read_dev(dev, start, reading, train_data)
        raw_docs = read_raw_docs(raw, start, encoding, seed, progress=not quiet) if raw else []
        if not (lang or choice.existing):
            described = start.make_doc(" ".join(classes.values()))
            check_is_english(train_data.docs or raw_docs or [described])

        plan = TrainingPlan(choice, start, train_data, gpu_id, quiet, classes, raw_docs)
        if plan.word_list is not None:
            say(f"The word list has the labels {', '.join(plan.word_list.labels)}.")
        report = TrainingReport(task, plan.component, is_held_out=dev is None and folds is None)
        report.added_labels = plan.update.added if plan.update else []
        parts = [] if folds is None else train_data.folds(folds, seed)
        if report.is_held_out:
            parts = train_data.hold_out(seed)
        nlp = train_and_score(plan, train_data, dev_data, parts, report)

        with uninterrupted():
            nlp.meta["report"] = report.to_json()
            say(f"\n{report}")  # It comes first, so that a full disk cannot lose it.
            if not folder:
                return without_private_data(nlp)
            # It is saved first, so that a full temporary folder cannot lose the run.
            path = _save(saving_privately(nlp), folder)
            say(f"Saved the pipeline in {path}, which spacy.load opens.")
            del nlp
            gc.collect()  # A pipeline refers to itself, and two large ones may not fit in memory.
            return load_pipeline(path)


def _check_sources(
    task: str,
    data: Data | None,
    labels: Labels | None,
    patterns: Patterns | None,
    texts: Texts | None,
    folds: int | None,
) -> None:
    """Refuse a call that has nothing to learn from, or something that its task cannot use."""
    row = get_task(task)
    if labels is not None and task not in ("textcat", "intent"):
        raise CtxembError("--labels names the classes of --task textcat or --task intent.")
    if texts is not None and task not in ("textcat", "intent") and row.annotation != "spans":
        raise CtxembError("--texts is for --task ner, chunk, textcat and intent.")
    if data is not None:
        return
    if folds is not None:
        raise CtxembError("--folds divides the labelled data, so give DATA.")
    can_classify = task == "textcat" and labels is not None
    can_tag = row.annotation == "spans" and patterns is not None and texts is not None
    if not (can_classify or can_tag):
        raise CtxembError(
            "Give labelled DATA. Without any, a classifier (--task textcat) needs --labels, and a "
            "tagger needs both --patterns and --texts."
        )


def _path_of(given: object) -> Path | None:
    return Path(given) if isinstance(given, str | PathLike) else None


@contextmanager
def _named(source: Pipeline | None) -> Iterator[str | None]:
    """A name for a pipeline or a model that a config can hold, and that is valid in the block.

    A pipeline in memory is saved. A folder gets a link if a config would take a part of its name
    for a variable.
    """
    if isinstance(source, Language):
        with TemporaryDirectory() as folder:
            source.to_disk(folder)
            yield folder
    else:
        with name_for_config(None if source is None else str(source)) as name:
            yield name


def _read_dev(dev: Data, nlp: Language, reading: ReadOptions, train: LabelledData) -> LabelledData:
    """Read the dev data as the training data was read."""
    multilabel = train.is_multilabel or reading.multilabel
    data = LabelledData.read(
        dev, nlp, replace(reading, multilabel=multilabel, counts=Counter(), word_list=[])
    )
    if data.is_multilabel and not train.is_multilabel:
        raise CtxembError(
            "The dev data has texts with several labels or none, and the training data has one "
            "for each text. Pass --multilabel if any number is allowed."
        )
    return data


def _save(nlp: Language, folder: OutputFolder) -> Path:
    """Save the pipeline and its report. If its disk is full, the temporary folder may have room."""

    def write(draft: Path) -> None:
        save_pipeline(nlp, draft, _OUTPUT)
        srsly.write_json(draft / _REPORT_FILE, nlp.meta["report"])

    try:
        return folder.save(write, interrupted=nlp.meta["report"]["interrupted"])
    except CtxembError as error:
        refuge = None
        try:
            write(refuge := Path(mkdtemp(prefix="ctxemb-")))
        except OSError:
            if refuge:
                shutil.rmtree(refuge)
            raise error from None
        raise CtxembError(f"{error}. The pipeline was saved in {refuge} instead.") from error
