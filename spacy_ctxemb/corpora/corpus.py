"""The corpora of a config, and the callback with which `spacy train` checks them first."""

import atexit
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import resolve_dot_names
from thinc.api import ConfigValidationError

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING, list_files
from ..io.folders import lock_folder
from ..io.terminal import printable, progress_bar, say
from ..text.pairs import is_pair, join_pair, texts_of
from ..text.span_groups import PREDICATE, SRL_KEY
from .annotations import ROLES, SPANCAT_KEY
from .classes import drop_zero_cats, has_exclusive_classes
from .compact_docs import CompactDocs, DeferredExample
from .options import Column, ReadOptions
from .passages import passages_of
from .reader import Data, read_docs, unannotated

Corpus = Callable[[Language], Iterable[Example]]
_CANNOT_START = "Training cannot start"
_NO_PATH = "The data has no path. Pass --paths.train and --paths.dev."
# A corpus with more Docs than this makes each Example's Docs only when it is used.
_MANY_DOCS = 5000


class _Kept(NamedTuple):
    """What a path held, and the state of its files and of the pipeline when it was read."""

    state: object
    docs: CompactDocs
    summary: str


# For each pipeline, each way to read a path.
_kept: WeakKeyDictionary[Language, dict[str, _Kept]] = WeakKeyDictionary()


class _CorpusError(CtxembError, ConfigValidationError):
    """Our error, of the kind that spaCy's commands print without a traceback."""

    def __str__(self) -> str:
        return str(self.desc)

    def __reduce__(self) -> tuple[Any, ...]:
        return CtxembError, (str(self),)


class _NoPathError(_CorpusError):
    """A config's corpus was asked for examples, and has no path."""


@contextmanager
def _shown_plainly() -> Iterator[None]:
    """Let spaCy's commands print our errors plainly. From Python they are still `CtxembError`s."""
    try:
        yield
    except _CorpusError:
        raise
    except CtxembError as error:
        message = printable(str(error), keep="\n")
        raise _CorpusError(title=_CANNOT_START, desc=message) from error


def make_corpus(
    path: str | Path | list[Doc] | None,
    *,
    task: str = "ner",
    column: Column = None,
    encoding: str = DEFAULT_ENCODING,
    multilabel: bool | None = None,
    gold_tokens: bool = True,
    gold_sentences: bool = True,
    gold_predicates: bool = True,
    gold_parse: bool = False,
    gold_spans: str | None = None,
    spans_key: str | None = None,
    split_documents: bool = False,
    limit: int = 0,
    format: str | None = None,
    text_column: Column = None,
    sentence_column: Column = None,
    passages: bool = False,
) -> Corpus:
    """`spacy-ctxemb.Corpus.v1`: training examples from a labelled file or folder, or from Docs.

    Each `gold_` setting says whether the pipeline is given that part of the annotation.
    gold_spans: the key of a span group to give it. spans_key: move the entities to that group.
    limit: the most Docs to read, or 0 for all. The other settings are those of `ReadOptions`.
    """
    options = ReadOptions(
        task,
        column,
        encoding,
        multilabel,
        split_documents,
        format=format,
        text_column=text_column,
        sentence_column=sentence_column,
        passages=passages,
    )
    if isinstance(path, str | Path):
        with _shown_plainly():
            list_files(Path(path))

    def pair(nlp: Language, reference: Doc) -> tuple[Doc, Doc]:
        is_nested = options.wanted.may_overlap
        if key := spans_key or (SPANCAT_KEY if is_nested else None):
            _move_entities(reference, key, keep_gaps=is_nested)
        if gold_tokens:
            doc = unannotated(reference, gold_sentences)
        else:
            doc = _retokenized(nlp, reference)
        if gold_parse and gold_tokens:
            parse: Any = reference.to_array(["HEAD", "DEP"])
            doc.from_array(["HEAD", "DEP"], parse)
        if gold_predicates and options.wanted is ROLES:
            spans = reference.spans.get(SRL_KEY, ())
            doc.spans[SRL_KEY] = _copied(doc, [span for span in spans if span.label_ == PREDICATE])
        if gold_spans and gold_spans in reference.spans:
            doc.spans[gold_spans] = _copied(doc, reference.spans[gold_spans])
        return doc, reference

    @cache
    def compact_docs(nlp: Language) -> CompactDocs:
        return CompactDocs(_references(path or (), nlp, options.anew(), limit))

    def read(nlp: Language) -> Iterator[Example]:
        if path is None:
            raise _NoPathError(title=_CANNOT_START, desc=_NO_PATH)
        # A run that streams its data must not hold it, and a memory zone would free its strings.
        is_streamed = nlp.config.get("training", {}).get("max_epochs") == -1
        if is_streamed or nlp.vocab.in_memory_zone:  # type: ignore[attr-defined]
            docs = _references(path, nlp, options.anew(), limit)
            yield from (Example(*pair(nlp, doc)) for doc in docs)
            return
        with _shown_plainly():
            if isinstance(path, list):
                kept = compact_docs(nlp)
            else:
                kept = _kept_docs(Path(path), nlp, options, limit)

        def make(index: int) -> tuple[Doc, Doc]:
            return pair(nlp, kept.restore(index, nlp.vocab))

        for index in range(count := len(kept)):
            yield DeferredExample(make, index) if count > _MANY_DOCS else Example(*make(index))

    return read


def _references(data: Data, nlp: Language, options: ReadOptions, limit: int) -> Iterator[Doc]:
    docs: Iterable[Doc] = filter(len, read_docs(data, nlp, options))
    if options.passages and options.wanted.can_cut:
        docs = (passage for doc in docs for passage in passages_of(doc))
    return islice(drop_zero_cats(docs) if has_exclusive_classes(nlp) else docs, limit or None)


def _kept_docs(path: Path, nlp: Language, options: ReadOptions, limit: int) -> CompactDocs:
    """The Docs of a path, which is read once for each pipeline unless its files change."""
    stats = [(file, file.stat()) for file in list_files(path) if file.is_file()]
    files = [(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in stats]
    state = files, id(nlp.tokenizer), has_exclusive_classes(nlp)
    kept, key = _kept.setdefault(nlp, {}), repr((path.absolute(), options, limit))
    if key not in kept or kept[key].state != state:
        docs = _references(path, nlp, options := options.anew(), limit)
        progress = progress_bar(f"Reading {path.name}", docs, unit=" documents")
        compact = CompactDocs(progress)
        kept[key] = _Kept(state, compact, f"{printable(str(path))}: {options.summary}")
    return kept[key].docs


def make_joint_corpus(*corpora: Corpus, least_share: float = 0.0) -> Corpus:
    """`spacy-ctxemb.JointCorpus.v1`: the examples of several corpora, evenly mixed.

    least_share: a corpus is repeated until it has this share of the largest one's examples.
    """

    def read(nlp: Language) -> Iterator[Example]:
        parts = [list(corpus(nlp)) for corpus in corpora]
        least = least_share * max(map(len, parts))
        for corpus, part in zip(corpora, parts, strict=True):
            while 0 < len(part) < least:
                part.extend(corpus(nlp))
        placed = [(i / len(part), each) for part in parts for i, each in enumerate(part)]
        return (each for _, each in sorted(placed, key=lambda pair: pair[0]))

    return read


def _move_entities(doc: Doc, key: str, *, keep_gaps: bool) -> None:
    """keep_gaps: a partly annotated Doc keeps `doc.ents`, since a span group cannot show gaps."""
    if key not in doc.spans and doc.has_annotation("ENT_IOB"):
        doc.spans[key] = list(doc.ents)
        if not keep_gaps or doc.has_annotation("ENT_IOB", require_complete=True):
            doc.set_ents([], default="missing")


def _copied(doc: Doc, spans: Iterable[Span]) -> list[Span]:
    found = (
        doc.char_span(s.start_char, s.end_char, s.label_, alignment_mode="expand") for s in spans
    )
    return [span for span in found if span is not None]


def _retokenized(nlp: Language, reference: Doc) -> Doc:
    if not is_pair(reference):
        return nlp.make_doc(reference.text)
    return join_pair(*(nlp.make_doc(text.text_with_ws) for text in texts_of(reference)))


def make_data_check(
    output: str | None = None, required: bool = False
) -> Callable[[Language], None]:
    """`spacy-ctxemb.check_data.v1`, for `[initialize.after_init]`.

    It reads the training and the dev data, and prints how. If neither has a path, the pipeline is
    being built in another way, as by `spacy assemble`, and nothing is checked.

    `spacy train` deletes the earlier `model-best` before it first reads the dev data, so a fault
    there must surface sooner. It also takes no lock, and tells no function where it writes.

    output: a folder to lock until the process ends, so that no second run writes to it.
    required: stop even if neither has a path. This is for a config that only trains sourced
        components, as nothing else then asks for the data in time.
    """

    def check_data(nlp: Language) -> None:
        config: Any = nlp.config.interpolate()
        names = [config["training"][key] for key in ("train_corpus", "dev_corpus")]
        without_path = []
        with _shown_plainly():
            for corpus in resolve_dot_names(config, names):
                try:
                    next(iter(corpus(nlp)), None)
                except _NoPathError as error:
                    without_path.append(error)
            if without_path and (required or len(without_path) < len(names)):
                raise without_path[0]
            if output:
                _lock_until_exit(Path(output).absolute())
        for kept in _kept.get(nlp, {}).values():
            say(kept.summary)

    return check_data


@cache
def _lock_until_exit(folder: Path) -> None:
    held = ExitStack()
    held.enter_context(lock_folder(folder))
    atexit.register(held.close)
