"""Keeping a corpus between spaCy's passes over it, in a tenth of the memory of its Docs.

`spacy train` reads the training data to initialise each component, and then holds all of it as
Examples. An Example of one sentence takes about 12 KB, however short it is. So the file is parsed
once into snapshots, and in a large corpus an Example makes its Docs when it is first used.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from spacy import attrs
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab

_NAMES = "ORTH SPACY SENT_START ENT_IOB ENT_TYPE ENT_KB_ID ENT_ID TAG POS MORPH LEMMA NORM HEAD DEP"
_ATTRIBUTES = np.array([attrs.IDS[name] for name in _NAMES.split()], dtype=np.uint64)
_HEAD, _DEP = -2, -1


class Snapshot(NamedTuple):
    """A Doc without its vocabulary, which must keep the strings.

    values: (tokens, attributes), with only the attributes that are set.
    """

    attributes: tuple[int, ...]
    values: NDArray[np.uint64]
    has_unknown_spaces: bool
    spans: bytes | None
    cats: dict[str, float] | None
    user_data: dict[Any, Any] | None

    def restore(self, vocab: Vocab) -> Doc:
        """A new Doc that equals the one from which this was taken."""
        words, spaces = self.values[:, :2].T.tolist()
        doc: Any = Doc(vocab, words, None if self.has_unknown_spaces else spaces)
        doc.from_array(list(self.attributes[2:]), self.values[:, 2:])
        if self.spans:
            doc.spans.from_bytes(self.spans)
        doc.cats, doc.user_data = self.cats or {}, dict(self.user_data or {})
        return doc  # type: ignore[no-any-return]


def take_snapshot(doc: Doc) -> Snapshot:
    """What a `.spacy` file would keep of a Doc that has tokens, and its user data."""
    values: Any = doc.to_array(_ATTRIBUTES.tolist())
    is_set = values.any(axis=0)
    is_set[:2], is_set[_HEAD] = True, is_set[_HEAD] or is_set[_DEP]
    return Snapshot(
        tuple(_ATTRIBUTES[is_set].tolist()),
        values[:, is_set],
        doc.has_unknown_spaces,
        doc.spans.to_bytes() if doc.spans else None,
        doc.cats or None,
        doc.user_data or None,
    )


class DeferredExample(Example):
    """An Example that makes its Docs when any of its attributes is first asked for."""

    def __init__(self, make: Callable[[Snapshot], tuple[Doc, Doc]], snapshot: Snapshot) -> None:
        self._pending: Any = make, snapshot

    def __getattribute__(self, name: str) -> Any:
        if pending := object.__getattribute__(self, "_pending"):
            self._pending = None
            Example.__init__(self, *pending[0](pending[1]))
        return super().__getattribute__(name)

    def __len__(self) -> int:
        return len(self.predicted)
