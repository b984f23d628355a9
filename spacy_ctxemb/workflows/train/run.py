"""`ctxemb train` as a function: from labelled data to a trained pipeline and its report."""

import gc
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import srsly
from spacy.language import Language

from ...corpora.options import Column, ReadOptions
from ...corpora.reader import Data
from ...errors import CtxembError
from ...io import terminal
from ...io.class_names import Labels
from ...io.files import DEFAULT_ENCODING
from ...io.interrupts import sigterm_as_interrupt, uninterrupted
from ...io.outputs import OutputFolder, claim_folder, pipeline_kind, save_pipeline
from ...io.patterns import Patterns
from ...io.privacy import saving_privately, without_private_data
from ...nn.devices import select_device
from ...tasks import get_task
from ...templates.escaping import name_for_config
from ...templates.plan import Base, Plan
from ...text.languages import load_pipeline
from ..raw_text import RawText, Texts
from .data import Fold
from .fitting import Fitted
from .inputs import Inputs, Material
from .report import TrainingReport
from .scoring import HeldOutEvidence
from .trainer import Trainer
from .updating import with_our_classifier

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
    row = get_task(task)
    options = ReadOptions(
        row.reads,
        column,
        encoding,
        multilabel,
        format=format,
        text_column=text_column,
        sentence_column=sentence_column,
    )
    raw = None if texts is None else RawText.of(texts)
    inputs = Inputs(data, dev, labels, patterns, raw, options)
    inputs.check(row)
    if data is None and folds is not None:
        raise CtxembError("--folds divides the labelled data, so give DATA.")
    if from_pipeline:
        _check_from(base=base, transformer=transformer, vectors=vectors, labels=labels, texts=raw)
    select_device(gpu_id)

    say = partial(terminal.say, quiet=quiet)

    with sigterm_as_interrupt(), ExitStack() as stack:
        folder = None
        if output is not None:
            given = [data, dev, vectors, base, from_pipeline, patterns, transformer, labels]
            paths = [*map(_path_of, given), *(raw.given if raw else ())]
            claim = claim_folder(Path(output), _OUTPUT, force=force, inputs=paths)
            folder = stack.enter_context(claim)
        vectors, existing, transformer = (
            stack.enter_context(_named(each))
            for each in (vectors, base or from_pipeline, transformer)
        )
        if existing and from_pipeline and row.has_classes:
            existing = stack.enter_context(_named(with_our_classifier(existing)))
        plan = Plan(
            row,
            preset,
            lang,
            Base(existing) if existing else None,
            continues=bool(from_pipeline),
            transformer=transformer,
            vectors=vectors,
            max_steps=max_steps,
            seed=seed,
            gpu=gpu_id >= 0,
        )

        # Read.
        material = inputs.read(plan, say, progress=not quiet)
        report = TrainingReport(material.plan.task.name, material.plan.component)

        # Split.
        parts = [] if folds is None else material.train.folds(folds, seed)
        if dev is None and folds is None:
            parts, report.is_held_out = material.train.hold_out(seed), True

        # Fit.
        trainer = Trainer(material, gpu_id, quiet)
        report.added_labels = trainer.update.added if trainer.update else []
        evidence = HeldOutEvidence(trainer, report)
        nlp = _fit_all(trainer, material, parts, evidence)

        with uninterrupted():
            # Score.
            evidence.conclude(nlp)
            trainer.frozen_vectors.collect_from(nlp)
            nlp.meta["report"] = report.to_json()
            say(f"\n{report}")  # It comes first, so that a full disk cannot lose it.

            # Save.
            if not folder:
                return without_private_data(nlp)
            # It is saved first, so that a full temporary folder cannot lose the run.
            path = _save(saving_privately(nlp), folder)
            say(f"Saved the pipeline in {path}, which spacy.load opens.")
            del nlp
            gc.collect()  # A pipeline refers to itself, and two large ones may not fit in memory.
            return load_pipeline(path)


def _check_from(base: object, **others: object) -> None:
    """Refuse the options that have no place beside `--from`."""
    if base:
        raise CtxembError(
            "--base adds a new component to a pipeline, and --from trains one further. Give only "
            "one of them."
        )
    for option, value in others.items():
        if value is not None:
            raise CtxembError(
                "--from keeps the pipeline's own layers and vectors, and learns from DATA alone, "
                f"so leave out --{option}."
            )


def _fit_all(
    trainer: Trainer, material: Material, folds: Sequence[Fold], evidence: HeldOutEvidence
) -> Language:
    """Train a model for each fold and then one on all the data, which is returned.

    Each predicts what it has held out, and a single fold stands in for dev data. If Ctrl-C leaves a
    later model unfinished, the last finished one takes its place.
    """
    titles = [f"Fold {number} of {len(folds)}" for number in range(1, len(folds) + 1)]
    if len(folds) == 1:
        titles = ["Training a model to score"]
    report, everything = evidence.report, (material.train, material.dev)
    runs = zip([*titles, "Training on all the data"], [*folds, everything], strict=True)
    kept: Fitted | None = None
    try:
        for title, (own, held) in runs:
            fitted = trainer.run(own, title)
            report.interrupted = fitted.interrupted
            if fitted.interrupted and kept and fitted.step < kept.step:
                break
            kept, report.words, report.step = fitted, own.words, fitted.step
            if held:
                is_fold = len(folds) > 1 and own is not material.train
                evidence.add(fitted.nlp, own, held, is_fold=is_fold)
            if fitted.interrupted:
                break
    except KeyboardInterrupt:
        if not kept:
            raise
        report.interrupted = True  # The model is worth keeping even without its scores.
    assert kept
    return kept.nlp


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
