"""`ctxemb train` as a function: from labelled data to a trained pipeline and its report."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import srsly
from spacy.language import Language

from ..corpora.options import Column, ReadOptions
from ..corpora.reader import Data
from ..errors import CtxembError, warn
from ..io.files import DEFAULT_ENCODING, printable
from ..io.outputs import claim_folder, pipeline_kind, save_pipeline
from ..io.patterns import Patterns
from ..runtime.devices import select_device
from .training_data import LabelledData, check_learnable, warn_unless_english
from .training_plan import ModelChoice, TrainingPlan
from .training_report import TrainingReport
from .updating import is_multilabel, with_our_classifier
from .validation import train_and_score

Pipeline = str | PathLike[str] | Language

_REPORT_FILE = "report.json"
_OUTPUT = pipeline_kind("ctxemb train", _REPORT_FILE)


def train(
    data: Data,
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
) -> Language:
    """Train a pipeline on labelled data, print how good it is, and return it.

    data, dev: a file, a folder, or records in memory. Without `dev`, a part of `data` is held out.
    task: "ner", "chunk", "pos", "textcat", "spancat", "srl", "pair", "qa" or "coref".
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

    Ctrl-C ends the training, and the best model so far is saved and returned.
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
    select_device(gpu_id)

    def say(text: object) -> None:
        if not quiet:
            print(text, flush=True)

    with ExitStack() as stack:
        folder = None
        if output is not None:
            given = map(_path_of, (data, dev, vectors, base, from_pipeline, patterns))
            claim = claim_folder(Path(output), _OUTPUT, force=force, inputs=given)
            folder = stack.enter_context(claim)
        vectors, base, from_pipeline = (
            stack.enter_context(_on_disk(each)) for each in (vectors, base, from_pipeline)
        )
        if from_pipeline and task == "textcat":
            from_pipeline = stack.enter_context(_on_disk(with_our_classifier(from_pipeline)))
        choice = ModelChoice(
            preset, lang, vectors, base, from_pipeline, patterns, encoding, max_steps, seed
        )
        start = choice.load_start()
        if from_pipeline and multilabel is None:
            reading = replace(reading, multilabel=is_multilabel(start))

        train_data, dev_data = LabelledData.read(data, start, reading, not quiet), None
        say(reading.summary)
        check_learnable(train_data)
        if not (lang or choice.existing):
            warn_unless_english(train_data.docs)
        if dev is not None:
            dev_data = _read_dev(dev, start, reading, train_data)
        if is_held_out := dev is None and folds is None:
            train_data, dev_data = train_data.hold_out(seed)

        plan = TrainingPlan(choice, start, train_data, gpu_id, quiet)
        if plan.word_list is not None:
            say(printable(f"The word list has the labels {', '.join(plan.word_list.labels)}."))
        report = TrainingReport(task, plan.component, is_held_out=is_held_out)
        parts = [] if folds is None else train_data.folds(folds, seed)
        nlp = train_and_score(plan, train_data, dev_data, parts, report)
        _record_inputs(nlp, reading, train=data, dev=dev, patterns=patterns)
        nlp.meta["report"] = report.to_json()
        if folder:
            with folder.replace() as draft:
                save_pipeline(nlp, draft, _OUTPUT)
                srsly.write_json(draft / _REPORT_FILE, nlp.meta["report"])
    say(f"\n{report}")
    if output is not None:
        say(printable(f"Saved the pipeline in {output}, which spacy.load opens."))
    return nlp


def _path_of(given: object) -> Path | None:
    return Path(given) if isinstance(given, str | PathLike) else None


@contextmanager
def _on_disk(pipeline: Pipeline | None) -> Iterator[str | None]:
    """A config names pipelines by folder, so one that is in memory is saved for the while."""
    if isinstance(pipeline, Language):
        with TemporaryDirectory() as folder:
            pipeline.to_disk(folder)
            yield folder
    else:
        yield None if pipeline is None else str(pipeline)


def _read_dev(dev: Data, nlp: Language, reading: ReadOptions, train: LabelledData) -> LabelledData:
    """Read the dev data as the training data was read, and warn of what would mislead its score."""
    multilabel = train.is_multilabel or reading.multilabel
    data = LabelledData.read(dev, nlp, replace(reading, multilabel=multilabel, counts=Counter()))
    if data.is_multilabel and not train.is_multilabel:
        raise CtxembError(
            "The dev data has texts with several labels or none, and the training data has one "
            "for each text. Pass --multilabel if any number is allowed."
        )
    known = {doc.text for doc in train.docs}
    if 2 * (repeats := sum(doc.text in known for doc in data.docs)) > len(data.docs):
        warn(
            f"{repeats:,} of the {len(data.docs):,} dev texts are also in the training data, so "
            "the score will be too high."
        )
    return data


def _record_inputs(nlp: Language, reading: ReadOptions, **sources: object) -> None:
    """Write into the saved config which files the model was trained on, and how they are read."""
    config = nlp.config
    for key, source in sources.items():
        if key in config["paths"] and (path := _path_of(source)):
            config["paths"][key] = str(path)
    config["vars"] |= {"column": reading.column, "encoding": reading.encoding}
    for name in ("format", "text_column", "sentence_column"):
        if (value := getattr(reading, name)) is not None:
            for corpus in config["corpora"].values():
                corpus[name] = value
