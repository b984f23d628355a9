"""`spacy-ctxemb.Shared.v1`: the place of an embedder that several models of one component share.

A config cannot name one layer twice. So each model has this layer where the embedder belongs, and
`share` gives it the embedder as its child. Thinc then saves and updates the embedder once, and
within `one_pass` it also runs once. Unlike a listener, it leaves `doc.tensor` alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from spacy.tokens import Doc
from thinc.api import Model

from ...errors import CtxembError
from ...predict.packing import slices_of
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    concatenate,
    gradients,
    initialize_child,
    to_output,
)
from ..options import LayerOptions, declare, layers_with

# For the batch that this thread is working on: each Doc's vectors, by the id of the Doc.
_vectors: ContextVar[dict[int, Any] | None] = ContextVar("shared_vectors", default=None)


@dataclass(kw_only=True)
class _SharedOptions(LayerOptions):
    """Marks a place for the shared embedder."""


def build_shared() -> Embedder:
    """Build a layer that gives the vectors of the `embed` of the `ctxemb_intent` that it is in."""
    return Model(
        "ctxemb_shared",
        forward,
        init=init,
        dims={"nO": None},
        attrs=declare(_SharedOptions(reach="word")),
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Take the Docs' vectors from the present pass."""
    known = dict(_vectors.get() or {})
    if not any(id(doc) in known for doc in docs):
        return model.layers[0](docs, is_train)
    # Other text, such as a piece of a long Doc, is embedded now.
    others = [doc for doc in docs if id(doc) not in known]
    children = [ChildVectors(model, model.layers[0], others, is_train)] if others else []
    with gradients(is_train):
        for child in children:
            known |= _by_doc(others, child.vectors)
        return to_output(model, docs, concatenate([known[id(doc)] for doc in docs], 0), children)


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Initialise the embedder, and take its width."""
    if not model.layers:
        raise CtxembError("spacy-ctxemb.Shared.v1 works only in the models of a ctxemb_intent.")
    model.set_dim("nO", initialize_child(model.layers[0], X))


def share(embed: Embedder, models: Mapping[str, Model[Any, Any]]) -> Embedder:
    """Put an embedder into the models, and return a model that holds them all, to save and update.

    Calling that model gives the embedder's vectors.
    """
    for name, model in models.items():
        if not (places := [layer for layer, _ in layers_with(model, _SharedOptions)]):
            raise CtxembError(f"The model of `{name}` needs a spacy-ctxemb.Shared.v1 in it.")
        for place in places:
            place.layers.append(embed)
    holder = build_shared()
    holder.layers.extend([embed, *models.values()])
    return holder


@contextmanager
def one_pass(holder: Embedder, docs: Sequence[Doc], is_train: bool) -> Iterator[None]:
    """Embed the Docs once for the block. The gradients add up, and are passed on at its end."""
    if not (docs := [doc for doc in docs if len(doc)]):
        yield
        return
    embedded = ChildVectors(holder, holder.layers[0], docs, is_train)
    with gradients(is_train):
        former = _vectors.set(_by_doc(docs, embedded.vectors))
    try:
        yield
    finally:
        _vectors.reset(former)
    embedded.backprop()


def _by_doc(docs: Sequence[Doc], vectors: Any) -> dict[int, Any]:
    lengths = list(map(len, docs))
    # torch's `split` has one gradient for all parts, where each slice would have a whole one.
    is_array = isinstance(vectors, np.ndarray)
    parts = [vectors[rows] for rows in slices_of(lengths)] if is_array else vectors.split(lengths)
    return dict(zip(map(id, docs), parts, strict=True))
