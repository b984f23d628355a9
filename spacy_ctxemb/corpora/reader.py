"""`spacy-ctxemb.Corpus.v1`: training examples from labelled files of any kind."""

import json
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Example
from spacy.vocab import Vocab

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING, list_files, rereadable
from ..text.frames import PREDICATE, SRL_KEY
from .categories import read_categories
from .columns import locate_columns
from .jsonl import is_jsonl
from .offsets import read_offsets
from .options import SPANCAT_KEY, Column, ReadOptions
from .origin import Origin
from .roles import read_roles

Corpus = Callable[[Language], Iterable[Example]]
Data = str | PathLike[str] | Iterable[Any]


def read_docs(data: Data, nlp: Language, options: ReadOptions) -> Iterator[Doc]:
    """The annotated Docs of a file, a folder, or data in memory."""
    return (doc for doc, _ in read_docs_with_origins(data, nlp, options))


def read_docs_with_origins(
    data: Data, nlp: Language, options: ReadOptions
) -> Iterator[tuple[Doc, Origin]]:
    """As `read_docs`, with the place that each Doc came from."""
    read = _read_path if isinstance(data, str | PathLike) else _read_memory
    for doc, origin in read(data, nlp, options):
        options.summary.add(doc, origin, options.task)
        yield doc, origin


def _read_memory(data: Any, nlp: Language, options: ReadOptions) -> Iterator[tuple[Doc, Origin]]:
    items = data.to_dict("records") if hasattr(data, "iloc") else list(data)
    items = [item.reference if isinstance(item, Example) else item for item in items]
    with tempfile.TemporaryDirectory() as folder:
        if all(isinstance(item, Doc) for item in items):
            DocBin(docs=items).to_disk(path := Path(folder, "data.spacy"))
        else:
            records = (r if isinstance(r, dict) else {"text": r[0], **r[1]} for r in items)
            (path := Path(folder, "data.jsonl")).write_text("\n".join(map(json.dumps, records)))
        for doc, origin in _read_path(path, nlp, options):
            yield doc, origin._replace(path="the data", unit="record")


def _read_path(data: Any, nlp: Language, options: ReadOptions) -> Iterator[tuple[Doc, Origin]]:
    path = Path(data)
    ignored = {file.resolve() for file in options.ignored}
    if not (files := [file for file in list_files(path) if file.resolve() not in ignored]):
        raise CtxembError(f"The folder {path} holds no data.")
    with rereadable(path):
        if stored := [file for file in files if file.suffix.lower() == ".spacy"]:
            for file in stored:
                for number, doc in enumerate(_read_stored(file, nlp.vocab), start=1):
                    for part in _sentences_of(doc) if options.split_documents else [doc]:
                        yield part, Origin(str(file), number, "record")
        elif options.task == "textcat":
            yield from read_categories(files, nlp, options)
        else:
            for file in files:
                if is_jsonl(file, options.encoding):
                    yield from read_offsets(file, nlp, options)
                else:
                    read = read_roles if options.task == "srl" else locate_columns
                    yield from read(file, nlp.vocab, options)


def _read_stored(file: Path, vocab: Vocab) -> Iterator[Doc]:
    try:
        yield from DocBin().from_disk(file).get_docs(vocab)
    except (ValueError, KeyError, TypeError, IndexError, zlib.error) as error:
        raise CtxembError(f"{file} is damaged, or is not a DocBin file.") from error


def _sentences_of(doc: Doc) -> list[Doc]:
    """A Doc stays whole if cutting it would lose annotation."""
    inner_starts = [token for token in doc[1:] if token.is_sent_start]
    if not inner_starts or doc.spans or doc.cats or any(t.ent_iob_ == "I" for t in inner_starts):
        return [doc]
    # Given the array, `as_doc` does not build it again for each sentence.
    attributes: Any = doc._get_array_attrs()
    array = doc.to_array(attributes)
    sentences: list[Any] = list(doc.sents)
    return [sentence.as_doc(array_head=attributes, array=array) for sentence in sentences]


def make_corpus(
    path: str | Path | None,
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
) -> Corpus:
    """Each `gold_` setting says whether the pipeline is given that part of the annotation.

    gold_spans: the key of a span group. spans_key: move the entities to that group.
    limit: the most Docs to read; 0 for all.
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
    )
    if path is not None:  # `spacy debug config` needs none.
        # `spacy train` deletes its earlier model before it first reads the dev data.
        list_files(Path(path))

    def example(nlp: Language, reference: Doc) -> Example:
        if key := spans_key or (SPANCAT_KEY if task == "spancat" else None):
            _move_entities(reference, key)
        doc = (
            unannotated(reference, gold_sentences) if gold_tokens else nlp.make_doc(reference.text)
        )
        if gold_parse and gold_tokens:
            parse: Any = reference.to_array(["HEAD", "DEP"])
            doc.from_array(["HEAD", "DEP"], parse)
        if gold_predicates and task == "srl":
            spans = reference.spans.get(SRL_KEY, ())
            doc.spans[SRL_KEY] = _copied(doc, [span for span in spans if span.label_ == PREDICATE])
        if gold_spans and gold_spans in reference.spans:
            doc.spans[gold_spans] = _copied(doc, reference.spans[gold_spans])
        return Example(doc, reference)

    def read(nlp: Language) -> Iterator[Example]:
        if path is None:
            raise CtxembError("The data has no path. Pass --paths.train and --paths.dev.")
        for reference in islice(filter(len, read_docs(Path(path), nlp, options)), limit or None):
            yield example(nlp, reference)

    return read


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


def _move_entities(doc: Doc, key: str) -> None:
    if key not in doc.spans and doc.has_annotation("ENT_IOB"):
        doc.spans[key] = list(doc.ents)
        doc.set_ents([], default="missing")


def _copied(doc: Doc, spans: Iterable[Span]) -> list[Span]:
    found = (
        doc.char_span(s.start_char, s.end_char, s.label_, alignment_mode="expand") for s in spans
    )
    return [span for span in found if span is not None]


def unannotated(reference: Doc, keep_sentences: bool, vocab: Vocab | None = None) -> Doc:
    words, spaces = [t.text for t in reference], [bool(t.whitespace_) for t in reference]
    starts: Any = [token.is_sent_start for token in reference] if keep_sentences else None
    return Doc(
        reference.vocab if vocab is None else vocab, words=words, spaces=spaces, sent_starts=starts
    )
