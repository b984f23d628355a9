"""The bridge between Thinc's arrays, one for each Doc, and one torch tensor for the batch.

A layer's `forward` gets its children's vectors from `ChildVectors`, computes in torch, and returns
`to_output(...)`. Arrays cross through DLPack, so on a GPU they never visit the host.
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
from torch.utils.dlpack import from_dlpack

from ..errors import CtxembError
from ..predict.packing import Indices
from ..text.sentences import DocBatch
from .options import LayerOptions, find_options
from .shim import TorchShim

# Any model that gives one array for each Doc, so encoders and taggers' heads have this type too.
Embedder = Model[list[Doc], list[Floats2d]]
Backprop = Callable[[list[Floats2d]], list[Doc]]
Output = tuple[list[Floats2d], Backprop]


class _Views(list[Floats2d]):
    """Arrays that are views of one tensor, so that `join` need not copy them together again."""

    whole: Tensor


def _uses_views(model: Model[Any, Any]) -> bool:
    options = find_options(model, LayerOptions)
    return options is not None and options.uses_views


def no_backprop(d_vectors: list[Floats2d]) -> list[Doc]:
    """The callback of a layer with nothing to learn. No gradient is computed for it."""
    return []


def join(model: Model[Any, Any], arrays: Sequence[Floats2d]) -> Tensor:
    """Lay arrays of (tokens, width) end to end, as one tensor."""
    if isinstance(arrays, _Views):
        return arrays.whole.detach()
    # spaCy's components can give an empty Doc's gradient any width.
    filled = [array for array in arrays if len(array)]
    return from_dlpack(model.ops.xp.concatenate(filled or arrays, dtype="float32"))


def split(model: Model[Any, Any], tensor: Tensor, lengths: Sequence[int]) -> list[Floats2d]:
    """Cut a tensor into views of these numbers of rows, as arrays of the model's kind."""
    whole = tensor.detach().contiguous()
    array = model.ops.xp.from_dlpack(whole)
    views = _Views(array[start:end] for start, end in pairwise(accumulate(lengths, initial=0)))
    views.whole = whole
    return views


def select_rows(vectors: Tensor, rows: Indices) -> Tensor:
    """From (tokens, width) to (words, width). rows: the words' places, as from `word_rows`."""
    if len(rows) == len(vectors):
        return vectors
    return vectors.index_select(0, torch.as_tensor(rows, device=vectors.device))


def spread_rows(vectors: Tensor, rows: Indices, docs: Sequence[Doc]) -> Tensor:
    """From (words, width) to (tokens, width), with zeros for white space."""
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


def check_listeners(model: Model[Any, Any], docs: Sequence[Doc]) -> None:
    """Refuse Docs without the `doc.tensor` that a listener reads. spaCy would give it zeros."""
    for listener in (layer for layer in model.walk() if isinstance(layer, Tok2VecListener)):
        width = listener.get_dim("nO")
        for doc in filter(len, docs):
            if (found := doc.tensor.shape[-1] if doc.tensor.size else 0) != width:
                cause = f"another has set {found}" if found else "none has run before it"
                raise CtxembError(
                    f"This component listens to a `tok2vec` that gives {width} columns, and "
                    f"{cause}. Add the `tok2vec` that it was trained with before it. Or, before "
                    "you move it, give it its own copy: source_nlp.replace_listeners("
                    "TOK2VEC_NAME, COMPONENT_NAME, ['model.tok2vec'])."
                )


def zeros_for(model: Embedder, docs: Sequence[Doc]) -> list[Floats2d]:
    """An output of zeros, for a batch in which there is nothing to read."""
    return [model.ops.alloc2f(len(doc), model.get_dim("nO")) for doc in docs]


class ChildVectors:
    """The output of a child layer as one `tensor`, (tokens, width). The child sees no empty Doc."""

    def __init__(
        self, model: Model[Any, Any], child: Embedder, docs: list[Doc], is_train: bool
    ) -> None:
        self._uses_views = _uses_views(child)
        filled = DocBatch.without_empty(docs)
        arrays, self._backprop = child(filled if self._uses_views else list(filled), is_train)
        # A listener answers for its whole batch, with the empty Docs, so the lengths may differ.
        self._model, self._lengths = model, [len(array) for array in arrays]
        self.tensor = join(model, arrays)
        if len(self.tensor) != sum(map(len, docs)):
            raise CtxembError(f"The layer {child.name} did not give one vector for each token.")
        self.tensor.requires_grad_(is_train and self._backprop is not no_backprop)

    def backprop(self) -> None:
        """Pass the gradient that torch has left on `tensor` down to the child."""
        if self.tensor.requires_grad:
            gradient, self.tensor.grad = self.tensor.grad, None
            gradient = torch.zeros_like(self.tensor) if gradient is None else gradient
            arrays = split(self._model, gradient, self._lengths)
            self._backprop(arrays if self._uses_views else list(arrays))


def to_output(
    model: Embedder, docs: Sequence[Doc], vectors: Tensor, children: Sequence[ChildVectors] = ()
) -> Output:
    """Turn (tokens, width) into a layer's output, with the callback that leads back to torch.

    children: the layers from whose vectors these were computed.
    """
    arrays = split(model, vectors, [len(doc) for doc in docs])
    if not isinstance(docs, DocBatch):
        # These arrays may be stored on the Docs, and keeping one Doc must not keep its batch.
        arrays = [array.copy() for array in arrays]
    if not vectors.requires_grad and not any(child.tensor.requires_grad for child in children):
        return arrays, no_backprop
    shims = [shim for shim in model.shims if isinstance(shim, TorchShim)]
    for shim in shims:
        shim.expect_gradient()

    def backprop(d_arrays: list[Floats2d]) -> list[Doc]:
        if vectors.requires_grad:
            torch.autograd.backward(vectors, join(model, d_arrays))
        for shim in shims:
            shim.receive_gradient()
        for child in children:
            child.backprop()
        return []

    return arrays, backprop
