"""spaCy's own Docs, in a `.spacy` file or in memory."""

import zlib
from collections.abc import Iterator

from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from ...errors import CtxembError
from ...io.doc_bins import docs_of
from ...io.files import local_file
from ...text.pairs import is_pair
from ..annotations import CLUSTERS
from ..compact_docs import copies_in, cut_doc
from ..entries import Located
from ..origin import Origin
from ..sources.source import Memory, Source


def recognises(source: Source) -> bool:
    """Whether the source holds Docs."""
    return source.container == "docs"


def read(source: Source) -> Iterator[Located]:
    """Copies of the Docs, with the pipeline's vocabulary."""
    for number, doc in enumerate(_docs(source, source.nlp.vocab), start=1):
        origin = Origin(source.name, number, "record")
        if source.wanted.texts == 2 and len(doc) and not is_pair(doc):
            raise origin.error("the Doc is no pair. Make it with spacy_ctxemb.pair.")
        has_only_slots = not doc.cats and doc.has_annotation("ENT_IOB")
        is_intent = source.wanted.has_slots and not has_only_slots
        if is_intent and len(doc) and [value for value in doc.cats.values() if value] != [1]:
            raise origin.error("the Doc needs one intent, with the value 1 in doc.cats.")
        # A document without any mention is still one document.
        is_cut = source.options.split_documents and source.wanted is not CLUSTERS
        for part in _sentences_of(doc) if is_cut else [doc]:
            yield part, origin


def _docs(source: Source, vocab: Vocab) -> Iterator[Doc]:
    if isinstance(source, Memory):
        if source.container != "docs":
            raise CtxembError("With the format spacy, the data must be Docs or Examples.")
        yield from copies_in(vocab, source.items)
        return
    local = local_file(source.path)
    try:
        yield from docs_of(DocBin().from_disk(local), vocab)
    except (ValueError, KeyError, TypeError, IndexError, zlib.error) as error:
        raise CtxembError(f"{source.name} is damaged, or is not a DocBin file.") from error


def _sentences_of(doc: Doc) -> list[Doc]:
    """A Doc stays whole if cutting it would lose annotation."""
    inner_starts = [token for token in doc[1:] if token.is_sent_start]
    if not inner_starts or doc.spans or doc.cats or any(t.ent_iob_ == "I" for t in inner_starts):
        return [doc]
    return cut_doc(doc, [0, *(token.i for token in inner_starts)])
