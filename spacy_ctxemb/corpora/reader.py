"""`spacy-ctxemb.Corpus.v1`: training examples from column files, CoNLL-U or `.spacy` files."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, DocBin
from spacy.training import Example
from spacy.vocab import Vocab

from ..errors import CtxembError
from ..files import DEFAULT_ENCODING, list_files
from .columns import check_task, read_columns


def read_docs(
    path: Path,
    vocab: Vocab,
    *,
    task: str,
    column: int | None = None,
    encoding: str = DEFAULT_ENCODING,
    split_documents: bool = False,
) -> Iterator[Doc]:
    """The annotated Docs of a file, or of a folder. There, `.spacy` files hide any others."""
    files = list_files(path)
    for file in [file for file in files if file.suffix.lower() == ".spacy"] or files:
        if file.suffix.lower() != ".spacy":
            yield from read_columns(
                file,
                vocab,
                task=task,
                column=column,
                encoding=encoding,
                split_documents=split_documents,
            )
            continue
        try:
            stored = DocBin().from_disk(file)
        except (ValueError, KeyError, zlib.error) as error:
            raise CtxembError(f"{file} is damaged, or is not a DocBin file.") from error
        for doc in stored.get_docs(vocab):
            yield from _sentences_of(doc) if split_documents else [doc]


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
    column: int | None = None,
    encoding: str = DEFAULT_ENCODING,
    gold_tokens: bool = True,
    gold_sentences: bool = True,
    split_documents: bool = False,
    limit: int = 0,
) -> Callable[[Language], Iterable[Example]]:
    """gold_tokens: false has the pipeline tokenise the text, and find its sentences.
    gold_sentences: false leaves the sentences to the pipeline, as at prediction.
    limit: the most Docs to read; 0 for all.
    """
    check_task(task)

    def read(nlp: Language) -> Iterator[Example]:
        if path is None:
            raise CtxembError("The data has no path. Pass --paths.train and --paths.dev.")
        docs = read_docs(
            Path(path),
            nlp.vocab,
            task=task,
            column=column,
            encoding=encoding,
            split_documents=split_documents,
        )
        for count, reference in enumerate(filter(len, docs), start=1):
            if gold_tokens:
                yield Example(_unannotated(reference, keep_sentences=gold_sentences), reference)
            else:
                yield Example(nlp.make_doc(reference.text), reference)
            if count == limit:
                return

    return read


def _unannotated(reference: Doc, *, keep_sentences: bool) -> Doc:
    words, spaces = [t.text for t in reference], [bool(t.whitespace_) for t in reference]
    starts: Any = [token.is_sent_start for token in reference] if keep_sentences else None
    return Doc(reference.vocab, words=words, spaces=spaces, sent_starts=starts)
