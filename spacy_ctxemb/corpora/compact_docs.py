"""Keeping a corpus between spaCy's passes over it, in a small part of the memory of its Docs.

`spacy train` reads the training data to initialise each component, and then holds all of it as
Examples. An Example of one sentence takes about 12 KB, however short it is. So the file is parsed
once into arrays, and in a large corpus an Example makes its Docs when it is first used.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from spacy import attrs
from spacy.tokens import Doc, Span, SpanGroup
from spacy.training import Example
from spacy.util import minibatch
from spacy.vocab import Vocab

_NAMES = "ORTH SPACY SENT_START ENT_IOB ENT_TYPE ENT_KB_ID ENT_ID TAG POS MORPH LEMMA NORM HEAD DEP"
_ATTRIBUTES = [attrs.IDS[name] for name in _NAMES.split()]
_BLOCK_DOCS = 256


class CompactDocs:
    """What a `.spacy` file would keep of some Docs, and their user data.

    It is many times faster than a `DocBin`, because it leaves the strings in the vocabulary.
    """

    def __init__(self, docs: Iterable[Doc]) -> None:
        self._blocks = list(map(_Block, minibatch(docs, _BLOCK_DOCS)))  # type: ignore[no-untyped-call]

    def __len__(self) -> int:
        return sum(len(block.edges) - 1 for block in self._blocks)

    def restore(self, index: int, vocab: Vocab) -> Doc:
        """A new Doc that equals the one that was kept. The vocabulary must be the same."""
        return self._blocks[index // _BLOCK_DOCS].restore(index % _BLOCK_DOCS, vocab)


def copies_in(vocab: Vocab, docs: Iterable[Doc]) -> Iterator[Doc]:
    """A copy of each Doc in another vocabulary, with what `CompactDocs` keep of it."""
    for batch in minibatch(docs, _BLOCK_DOCS):  # type: ignore[no-untyped-call]
        block = _Block(batch)
        spans = [span for doc in batch for group in doc.spans.values() for span in group]
        keys = {*block.distinct.tolist(), *(k for s in spans for k in (s.label, s.kb_id, s.id))}
        for strings in {id(doc.vocab): doc.vocab.strings for doc in batch}.values():
            for key in keys:
                if key in strings:
                    vocab.strings.add(strings[key])
        yield from (block.restore(index, vocab) for index in range(len(batch)))


def cut_doc(doc: Doc, starts: Sequence[int]) -> list[Doc]:
    """A Doc for the tokens from each start to the next. No cut may fall inside a span.

    `Span.as_doc` walks the whole Doc for each piece, and leaves the span groups behind.
    """
    block = _Block([doc])
    block.edges = [*starts, len(doc)]
    groups: list[Any] = [
        {key: (group.name, group.attrs, []) for key, group in doc.spans.items()} for _ in starts
    ]
    for key, group in doc.spans.items():
        for start, end, *labels in _group_as_data(group)[2]:
            piece = bisect_right(starts, start) - 1
            groups[piece][key][2].append((start - starts[piece], end - starts[piece], *labels))
    block.extras = {i: (doc.has_unknown_spaces, own, {}, {}) for i, own in enumerate(groups)}
    return [block.restore(index, doc.vocab) for index in range(len(starts))]


class _Block:
    """Consecutive Docs, as a (tokens, attributes) array of indices into their distinct values."""

    def __init__(self, docs: Sequence[Doc]) -> None:
        values: Any = np.concatenate([doc.to_array(_ATTRIBUTES) for doc in docs])
        # A head of 0 marks a root, so the heads are needed wherever the relations are.
        is_set = values.any(axis=0)
        is_set[:3], is_set[-2] = True, is_set[-2:].any()
        self.attributes = np.array(_ATTRIBUTES)[is_set].tolist()
        self.distinct, indices = np.unique(values[:, is_set], return_inverse=True)
        smallest_type = np.min_scalar_type(len(self.distinct))
        self.indices = indices.reshape(len(values), len(self.attributes)).astype(smallest_type)
        self.edges = list(accumulate(map(len, docs), initial=0))
        self.extras = {
            index: (
                doc.has_unknown_spaces,
                {key: _group_as_data(group) for key, group in doc.spans.items()},
                doc.cats,
                doc.user_data,
            )
            for index, doc in enumerate(docs)
            if doc.has_unknown_spaces or doc.spans or doc.cats or doc.user_data
        }

    def restore(self, index: int, vocab: Vocab) -> Doc:
        values = self.distinct[self.indices[self.edges[index] : self.edges[index + 1]]]
        has_unknown_spaces, spans, cats, user_data = self.extras.get(index, (False, {}, {}, {}))
        words, spaces = values[:, :2].T.tolist()
        doc = Doc(vocab, words, None if has_unknown_spaces else spaces, user_data=dict(user_data))
        doc.from_array(self.attributes[2:], values[:, 2:])
        for key, (name, group_attrs, members) in spans.items():
            restored = [Span(doc, a, b, label, kb, span_id=id_) for a, b, label, kb, id_ in members]
            doc.spans[key] = SpanGroup(doc, name=name, attrs=dict(group_attrs), spans=restored)
        doc.cats = dict(cats)
        return doc


def _group_as_data(group: SpanGroup) -> tuple[str, dict[str, Any], list[Any]]:
    """spaCy's own `to_bytes` takes up to a millisecond, as it searches the installed plugins."""
    members = [(span.start, span.end, span.label, span.kb_id, span.id) for span in group]
    return group.name, group.attrs, members


class DeferredExample(Example):
    """An Example that makes its two Docs when any of its attributes is first asked for."""

    __slots__ = ("_index", "_make")

    def __init__(self, make: Callable[[int], tuple[Doc, Doc]], index: int) -> None:
        self._make: Callable[[int], tuple[Doc, Doc]] | None = make
        self._index = index

    def __getattribute__(self, name: str) -> Any:
        if make := object.__getattribute__(self, "_make"):
            self._make = None
            Example.__init__(self, *make(self._index))
        return super().__getattribute__(name)

    def __len__(self) -> int:
        return len(self.predicted)

    def __reduce__(self) -> tuple[type[Example], tuple[Doc, Doc]]:
        return Example, (self.predicted, self.reference)
