"""Extension attributes whose values live in `doc.user_data`, and so travel with the Doc."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.attrs import IDX, LENGTH
from spacy.tokens import Doc, Span, Token

from ..errors import CtxembError

StorageKey = Any  # A tuple, though spaCy declares the keys of `user_data` to be strings.


def storage_key(name: str, span: Span | None = None) -> StorageKey:
    """A key for `doc.user_data` in spaCy's own form, whose offsets `Doc.from_docs` shifts."""
    start, end = (None, None) if span is None else (span.start_char, span.end_char)
    return "._.", name, start, end


def register_getter(owner: type[Doc | Span | Token], attr: str, getter: Callable[..., Any]) -> None:
    """Make `owner._.attr` call `getter(attr, owner)`. Never replace another party's attribute."""
    if not owner.has_extension(attr):
        owner.set_extension(attr, getter=partial(getter, attr), force=True)
    elif getattr(owner.get_extension(attr)[2], "func", None) is not getter:
        raise CtxembError(
            f"{owner.__name__}._.{attr} is in use for something else. Give this component "
            "another name for it, with `attr` or `score_attr`."
        )


def token_extents(doc: Doc) -> NDArray[np.int32]:
    """(tokens, 2): each token's offset and length, which show later if the Doc was retokenised."""
    return doc.to_array([IDX, LENGTH]).astype(np.int32)


def is_same_token(extents: Sequence[Any], token: Token) -> bool:
    """Whether a token still has the place and extent that `token_extents` found."""
    return token.i < len(extents) and tuple(extents[token.i]) == (token.idx, len(token))
