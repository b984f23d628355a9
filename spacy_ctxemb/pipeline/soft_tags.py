"""A teacher's tag probabilities, stored on a reference Doc for a tagger to learn from."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from spacy.attrs import ORTH
from spacy.tokens import Doc
from spacy.training import Example

from ..errors import CtxembError
from ..layers.heads.tagger_head import UNKNOWN_TAG
from ..predict.packing import Floats, Indices
from .extensions import storage_key

_KEY = storage_key("ctxemb_soft_tags")


class SoftTags(NamedTuple):
    """A teacher's tags, and their probabilities for one Doc as (tokens, tags)."""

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


def soft_targets(
    examples: Sequence[Example], tag_count: int, numbers_of: Callable[[Sequence[str]], Indices]
) -> Floats | None:
    """(tokens, tag_count): a batch's soft tags, with zeros for the examples that have none.

    numbers_of: gives the student's column for each of a teacher's tags.
    """
    found = [get_soft_tags(example.reference) for example in examples]
    if not any(found):
        return None
    arrays = [np.zeros((len(example), tag_count), np.float32) for example in examples]
    numbers_of = cache(numbers_of)
    for example, soft, array in zip(examples, found, arrays, strict=True):
        if soft and np.array_equal(example.x.to_array(ORTH), example.y.to_array(ORTH)):
            columns = numbers_of(tuple(soft.tags))
            known = columns != UNKNOWN_TAG
            # In a scheme with fewer tags than BILUO, several of the teacher's add up in one.
            np.add.at(array.T, columns[known], soft.probabilities.T[known].astype(np.float32))
    return np.concatenate(arrays)
