"""Between Thinc's arrays, one for each Doc, and one torch tensor for the batch.

Arrays cross through DLPack, so on a GPU they never visit the host.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokens import Doc
from spacy.vocab import Vocab
from thinc.api import Model
from thinc.types import Floats2d
from torch import Tensor

from ..errors import CtxembError
from ..runtime.packing import Indices
from .options import LayerOptions, find_options

Embedder = Model[list[Doc], list[Floats2d]]
Backprop = Callable[[list[Floats2d]], list[Doc]]
Output = tuple[list[Floats2d], Backprop]


class _InnerDocs(list[Doc]):
    """Docs that one of our layers hands to another, whose output no Doc will keep."""


class _Views(list[Floats2d]):
    """The arrays of one tensor, which `join` need not put together again."""

    whole: Tensor


def _uses_views(model: Model[Any, Any]) -> bool:
    options = find_options(model, LayerOptions)
    return options is not None and options.uses_views


def no_backprop(d_vectors: list[Floats2d]) -> list[Doc]:
    """The callback of a layer with nothing to learn. Our layers spare it the gradient."""
    return []


def join(model: Model[Any, Any], arrays: Sequence[Floats2d]) -> Tensor:
    if isinstance(arrays, _Views):
        return arrays.whole.detach()
    # spaCy's components can give an empty Doc's gradient any width.
    filled = [array for array in arrays if len(array)]
    return torch.from_dlpack(model.ops.xp.concatenate(filled or arrays, dtype="float32"))


def split(model: Model[Any, Any], tensor: Tensor, lengths: Sequence[int]) -> list[Floats2d]:
    """Views, one for each length."""
    whole = tensor.detach().contiguous()
    array = model.ops.xp.from_dlpack(whole)
    views = _Views(array[start:end] for start, end in pairwise(accumulate(lengths, initial=0)))
    views.whole = whole
    return views


def select_rows(vectors: Tensor, rows: Indices) -> Tensor:
    """rows: rising positions, as from `word_rows`."""
    if len(rows) == len(vectors):
        return vectors
    return vectors.index_select(0, torch.as_tensor(rows, device=vectors.device))


def spread_rows(vectors: Tensor, rows: Indices, docs: Sequence[Doc]) -> Tensor:
    """The inverse of `select_rows`, with zeros for white space."""
    total = sum(map(len, docs))
    if len(rows) == total:
        return vectors
    index = torch.as_tensor(rows, device=vectors.device)
    return vectors.new_zeros(total, vectors.shape[1]).index_copy(0, index, vectors)


def initialize_child(child: Embedder, docs: list[Doc] | None) -> int:
    """Initialise an embedder, and return its width."""
    sample = [doc for doc in docs or () if len(doc)]
    if docs and not sample:
        sample = [Doc(docs[0].vocab, words=["word"])]
    child.initialize(X=sample or None)
    knows_its_width = find_options(child, LayerOptions) or isinstance(child, Tok2VecListener)
    if knows_its_width and child.has_dim("nO"):
        return child.get_dim("nO")
    # The "nO" of spaCy's composite layers can be missing, or that of an inner layer.
    return int(child.predict(sample[:1] or [Doc(Vocab(), words=["word"])])[0].shape[1])


def zeros_for(model: Embedder, docs: Sequence[Doc]) -> list[Floats2d]:
    return [model.ops.alloc2f(len(doc), model.get_dim("nO")) for doc in docs]


class ChildVectors:
    """The output of a child layer as one tensor, (tokens, width). The child sees no empty Doc."""

    def __init__(
        self, model: Model[Any, Any], child: Embedder, docs: list[Doc], is_train: bool
    ) -> None:
        self._uses_views = _uses_views(child)
        kind = _InnerDocs if self._uses_views else list
        arrays, self._backprop = child(kind(doc for doc in docs if len(doc)), is_train)
        # Not the Docs' lengths: a listener answers for its whole batch, empty Docs included.
        self._model, self._lengths = model, [len(array) for array in arrays]
        self.tensor = join(model, arrays)
        if len(self.tensor) != sum(map(len, docs)):
            raise CtxembError(f"The layer {child.name} did not give one vector for each token.")
        self.tensor.requires_grad_(is_train and self._backprop is not no_backprop)

    def backprop(self) -> None:
        if self.tensor.requires_grad:
            gradient, self.tensor.grad = self.tensor.grad, None
            gradient = torch.zeros_like(self.tensor) if gradient is None else gradient
            arrays = split(self._model, gradient, self._lengths)
            self._backprop(arrays if self._uses_views else list(arrays))


def to_output(
    model: Embedder, docs: Sequence[Doc], vectors: Tensor, children: Sequence[ChildVectors] = ()
) -> Output:
    """Turn (tokens, width) into a layer's output, with the callback that leads back to torch."""
    arrays = split(model, vectors, [len(doc) for doc in docs])
    if not isinstance(docs, _InnerDocs):
        arrays = [array.copy() for array in arrays]  # Keeping one Doc must not keep the batch.
    if not vectors.requires_grad and not any(child.tensor.requires_grad for child in children):
        return arrays, no_backprop

    def backprop(d_arrays: list[Floats2d]) -> list[Doc]:
        if vectors.requires_grad:
            vectors.backward(join(model, d_arrays))
        for child in children:
            child.backprop()
        return []

    return arrays, backprop
