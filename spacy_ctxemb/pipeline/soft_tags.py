"""A teacher's tag probabilities, stored on a reference Doc for a tagger to learn from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from spacy.tokens import Doc

from ..errors import CtxembError
from .extensions import storage_key

_KEY = storage_key("ctxemb_soft_tags")


class SoftTags(NamedTuple):
    """probabilities: (tokens, tags), with a column for each of `tags`."""

    tags: Sequence[str]
    probabilities: NDArray[np.float16]


def set_soft_tags(doc: Doc, tags: Sequence[str], probabilities: ArrayLike) -> None:
    """Make a tagger learn these probabilities from `doc`, in place of its entities or tags.

    tags: the teacher's. For spans they are BILUO tags, such as "O" and "B-PER".
    probabilities: (tokens, tags). They are kept in `doc.user_data`, in half precision.

    A tagger that tokenises the text in another way than `doc` learns its entities or tags instead.
    """
    array = np.array(probabilities, dtype=np.float16)
    if array.shape != (len(doc), len(tags)) or not ((array >= 0) & (array <= 1)).all():
        raise CtxembError(
            f"Soft tags need a probability for each of {len(doc)} tokens and {len(tags)} tags. "
            f"These have the shape {array.shape}, or are not all between 0 and 1."
        )
    doc.user_data[_KEY] = {"tags": list(tags), "probabilities": array}


def get_soft_tags(doc: Doc) -> SoftTags | None:
    """What `set_soft_tags` stored, if anything."""
    stored = doc.user_data.get(_KEY)
    return None if stored is None else SoftTags(**stored)
