"""Reading labelled data of any kind: as Docs, and as `spacy-ctxemb.Corpus.v1` for a config."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import groupby, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.vocab import Vocab
from thinc.api import ConfigValidationError
from tqdm import tqdm

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING, list_files, printable, rereadable
from ..text.pairs import boundary_of, is_pair, join_pair, mark_pair, texts_of
from ..text.span_groups import PREDICATE, SRL_KEY
from .annotations import ENTITIES, ROLES, SPANCAT_KEY
from .classes import category_docs, drop_zero_cats, has_exclusive_classes
from .compact_docs import CompactDocs, DeferredExample
from .entries import Entry, Located
from .formats import Format, find_format, folder_format
from .options import Column, ReadOptions
from .passages import passages_of
from .plausibility import summarized
from .sources.source import CLASS_FILES, IN_MEMORY, Memory, Source
from .spans.offsets import span_docs

Corpus = Callable[[Language], Iterable[Example]]
# A path, or records, pairs, Docs, Examples, a pandas frame or a `datasets.Dataset`.
Data = str | PathLike[str] | Iterable[Any]

_NOT_DATA_STEMS = ("readme", "license", "licence", "changelog")
_NOT_DATA_NAMES = (*CLASS_FILES, "state.json", "dataset_dict.json", "thumbs.db", "desktop.ini")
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


def read_docs(data: Data, nlp: Language, options: ReadOptions) -> Iterator[Doc]:
    """The annotated Docs of a file, a folder, or data in memory.

    In a folder, `.spacy` files hide all others. Afterwards `options.summary` says what was read.
    """
    return (doc for doc, _ in read_docs_with_origins(data, nlp, options))


def read_docs_with_origins(data: Data, nlp: Language, options: ReadOptions) -> Iterator[Located]:
    """As `read_docs`, with the place that each Doc came from."""
    if not isinstance(data, str | PathLike):
        found = _read_source(Memory(data, options, nlp))
        yield from summarized(IN_MEMORY, _as_docs(found, nlp, options), nlp.lang, options)
        return
    with rereadable(path := Path(data)):
        found = _read_path(path, nlp, options)
        yield from summarized(str(path), _as_docs(found, nlp, options), nlp.lang, options)


def _read_path(path: Path, nlp: Language, options: ReadOptions) -> Iterator[Entry | Located]:
    files = list_files(path)
    if not path.is_dir():
        yield from _read_source(Source(path, options, nlp))
        return
    ignored = {file.resolve() for file in options.ignored}
    files = [file for file in files if file.resolve() not in ignored]
    stored = [file for file in files if file.suffix.lower() == ".spacy"]
    data = stored or [file for file in files if _may_be_data(file.relative_to(path))]
    reason = "beside .spacy files" if stored else "such as a README"
    options.left_out(f"files {reason}", len(files) - len(data))
    if not data:
        raise CtxembError(f"The folder {path} holds no data.")
    folder = Source(path, options, nlp, files=data)
    if not stored and (whole := folder_format(folder)):
        yield from _read_source(folder, whole)
        return
    for file in data:
        source = Source(file, options, nlp, is_one_of_many=len(data) > 1)
        if source.is_empty:
            options.left_out("empty files")
        else:
            yield from _read_source(source)


def _may_be_data(file: Path) -> bool:
    name = file.name.lower()
    is_note = name.split(".")[0] in _NOT_DATA_STEMS or name in _NOT_DATA_NAMES
    # Excel keeps a lock file, ~$name, beside a workbook that is open.
    return not (is_note or name.startswith("~$") or "__MACOSX" in file.parts)


def _read_source(source: Source, form: Format | None = None) -> Iterator[Entry | Located]:
    if source.is_empty and source.path.suffix.lower() != ".ann":
        raise CtxembError(f"{source.name} is empty: it holds no labelled text.")
    form = form or find_format(source)
    summary = source.options.summary
    summary.format, summary.has_declared_labels = form.name, form.has_declared_labels
    lacks_slots = source.wanted.has_slots and ENTITIES not in form.holds
    try:
        for item in form.code.read(source):
            # A format of classes alone says nothing about slots.
            if lacks_slots and isinstance(item, Entry):
                item.is_complete = False
            yield item
    finally:
        reading = f"{form.name}: {source.reading}" if source.reading else form.name
        summary.readings.setdefault(reading, []).append(source.name)


def _as_docs(
    found: Iterable[Entry | Located], nlp: Language, options: ReadOptions
) -> Iterator[Located]:
    """Entries are taken together, since their labels and their annotators span the files."""
    make_docs = span_docs if options.wanted.has_spans else category_docs
    for are_entries, group in groupby(found, lambda item: isinstance(item, Entry)):
        items: Iterator[Any] = group
        yield from make_docs(list(items), nlp, options) if are_entries else items


class _CorpusError(CtxembError, ConfigValidationError):
    """Our error, of the kind that spaCy's commands print without a traceback."""

    def __str__(self) -> str:
        return str(self.desc)

    def __reduce__(self) -> tuple[Any, ...]:
        return CtxembError, (str(self),)


class NoPathError(_CorpusError):
    """A config's corpus was asked for examples, and has no path."""


@contextmanager
def shown_plainly() -> Iterator[None]:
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
        with shown_plainly():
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
        return CompactDocs(_references(path or (), nlp, _fresh(options), limit))

    def read(nlp: Language) -> Iterator[Example]:
        if path is None:
            raise NoPathError(title=_CANNOT_START, desc=_NO_PATH)
        # A run that streams its data must not hold it, and a memory zone would free its strings.
        is_streamed = nlp.config.get("training", {}).get("max_epochs") == -1
        if is_streamed or nlp.vocab.in_memory_zone:  # type: ignore[attr-defined]
            docs = _references(path, nlp, _fresh(options), limit)
            yield from (Example(*pair(nlp, doc)) for doc in docs)
            return
        with shown_plainly():
            if isinstance(path, list):
                kept = compact_docs(nlp)
            else:
                kept = _kept_docs(Path(path), nlp, options, limit)

        def make(index: int) -> tuple[Doc, Doc]:
            return pair(nlp, kept.restore(index, nlp.vocab))

        for index in range(count := len(kept)):
            yield DeferredExample(make, index) if count > _MANY_DOCS else Example(*make(index))

    return read


def _fresh(options: ReadOptions) -> ReadOptions:
    return replace(options, counts=Counter(), word_list=[])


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
        docs = _references(path, nlp, options := _fresh(options), limit)
        progress = tqdm(
            docs, printable(f"Reading {path.name}"), unit=" documents", delay=2, mininterval=0.5
        )
        compact = CompactDocs(progress)
        kept[key] = _Kept(state, compact, f"{printable(str(path))}: {options.summary}")
    return kept[key].docs


def summaries_for(nlp: Language) -> list[str]:
    """How each path was read that a config's corpus has read for this pipeline."""
    return [each.summary for each in _kept.get(nlp, {}).values()]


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


def unannotated(reference: Doc, keep_sentences: bool, vocab: Vocab | None = None) -> Doc:
    """A Doc with the same tokens and no annotation, in another vocabulary if one is given.

    A pair stays a pair, since that is a part of the input.
    """
    values: Any = reference.to_array(["ORTH", "SPACY", "SENT_START"])
    words, spaces = values[:, :2].T.tolist()
    if vocab is not None:
        words = [token.text for token in reference]
    doc = Doc(reference.vocab if vocab is None else vocab, words, spaces)
    if keep_sentences and len(doc):
        doc.from_array(["SENT_START"], values[:, 2:])
    if is_pair(reference):
        mark_pair(doc, boundary_of(reference))
    return doc
