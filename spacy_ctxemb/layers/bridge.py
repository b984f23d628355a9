"""The bridge between Thinc's arrays, one for each Doc, and one array for the batch.

A layer's `forward` gets its children's vectors from `ChildVectors`, computes, and returns
`to_output(...)`. The batch is a NumPy array at prediction on a CPU, and else a torch tensor. The
functions here take either. Tensors cross through DLPack, so on a GPU they never visit the host.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokens import Doc
from spacy.vocab import Vocab
from thinc.api import Model
from thinc.compat import has_torch
from thinc.types import Floats2d

from ..errors import CtxembError
from ..io.extras import Tensor, torch
from ..predict.packing import Floats, Indices, slices_of
from ..text.sentences import DocBatch, word_rows
from .options import LayerOptions, find_options
from .shim import TorchShim, uses_torch

# Any model that gives one array for each Doc, so encoders and taggers' heads have this type too.
Embedder = Model[list[Doc], list[Floats2d]]
Backprop = Callable[[list[Floats2d]], list[Doc]]
Output = tuple[list[Floats2d], Backprop]
Vectors = TypeVar("Vectors", Floats, Tensor)


class _Views(list[Floats2d]):
    """Arrays that are views of one array, so that `join` need not copy them together again."""

    whole: Any


def _uses_views(model: Model[Any, Any]) -> bool:
    options = find_options(model, LayerOptions)
    return options is not None and options.uses_views


def no_backprop(d_vectors: list[Floats2d]) -> list[Doc]:
    """The callback of a layer with nothing to learn. No gradient is computed for it."""
    return []


def gradients(is_train: bool) -> AbstractContextManager[Any]:
    """A block in which torch records gradients only in training. Prediction needs no torch."""
    return torch.set_grad_enabled(is_train) if is_train or has_torch else nullcontext()


def as_tensor(array: Any) -> Tensor:
    """An array of NumPy or CuPy as a tensor that shares its memory."""
    if isinstance(array, np.ndarray):
        return torch.from_numpy(array)
    return torch.utils.dlpack.from_dlpack(array)


def on_host(vectors: Any) -> Floats:
    """A tensor, or an array of NumPy or CuPy, as a NumPy array. From a GPU, this is a copy."""
    if isinstance(vectors, np.ndarray):
        return vectors
    tensor = vectors if torch.is_tensor(vectors) else as_tensor(vectors)
    return tensor.numpy(force=True)


def join_arrays(model: Model[Any, Any], arrays: Sequence[Floats2d]) -> Any:
    """Lay arrays of (tokens, width) end to end, as one array of the model's kind."""
    if isinstance(arrays, _Views):
        return arrays.whole
    # spaCy's components can give an empty Doc's gradient any width.
    filled = [array for array in arrays if len(array)]
    return model.ops.xp.concatenate(filled or arrays, dtype="float32")


def join(model: Model[Any, Any], arrays: Sequence[Floats2d]) -> Tensor:
    """The same as one tensor."""
    return as_tensor(join_arrays(model, arrays))


def split(model: Model[Any, Any], vectors: Vectors, lengths: Sequence[int]) -> list[Floats2d]:
    """Cut vectors into views of these numbers of rows, as arrays of the model's kind."""
    whole: Any
    if isinstance(vectors, np.ndarray):
        whole = model.ops.xp.ascontiguousarray(model.ops.xp.asarray(vectors))
    elif vectors.is_cpu:  # Through DLPack, NumPy 2.0 would give an array that is read-only.
        whole = vectors.detach().contiguous().numpy()
    else:
        whole = model.ops.xp.from_dlpack(vectors.detach().contiguous())
    views = _Views(whole[rows] for rows in slices_of(lengths))
    views.whole = whole
    return views


def concatenate(parts: Sequence[Vectors], axis: int) -> Vectors:
    """Set vectors end to end (axis 0) or side by side (axis 1)."""
    each: Any = parts
    joined: Vectors = (np if isinstance(each[0], np.ndarray) else torch).concatenate(each, axis)
    return joined


def take_rows(vectors: Vectors, rows: Indices) -> Vectors:
    """`vectors[rows]`. torch's own indexing has a far slower gradient."""
    if isinstance(vectors, np.ndarray):
        return vectors.take(rows, axis=0)
    return vectors.index_select(0, torch.as_tensor(rows, device=vectors.device))


def select_rows(vectors: Vectors, rows: Indices) -> Vectors:
    """From (tokens, width) to (words, width). rows: the words' places, as from `word_rows`."""
    return vectors if len(rows) == len(vectors) else take_rows(vectors, rows)


def spread_rows(vectors: Vectors, rows: Indices, docs: Sequence[Doc]) -> Vectors:
    """From (words, width) to (tokens, width), with zeros for white space."""
    shape = sum(map(len, docs)), vectors.shape[1]
    if len(rows) == shape[0]:
        return vectors
    if isinstance(vectors, np.ndarray):
        spread = np.zeros(shape, np.float32)
        spread[rows] = vectors
        return spread
    index = torch.as_tensor(rows, device=vectors.device)
    return vectors.new_zeros(shape).index_copy(0, index, vectors)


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


def empty_output(model: Embedder, docs: Sequence[Doc]) -> Output:
    """An output of zeros, for a batch in which there is nothing to read."""
    return [model.ops.alloc2f(len(doc), model.get_dim("nO")) for doc in docs], no_backprop


class ChildVectors:
    """The output of a child layer, as (tokens, width) for the batch. The child sees no empty Doc.

    learns: whether the child wants a gradient.
    """

    def __init__(
        self, model: Model[Any, Any], child: Embedder, docs: list[Doc], is_train: bool
    ) -> None:
        self._uses_views = _uses_views(child)
        filled = DocBatch.without_empty(docs)
        arrays, self._backprop = child(filled if self._uses_views else list(filled), is_train)
        # A listener answers for its whole batch, with the empty Docs, so the lengths may differ.
        self._model, self._lengths = model, [len(array) for array in arrays]
        self._array, self._is_train = join_arrays(model, arrays), is_train
        if len(self._array) != sum(map(len, docs)):
            raise CtxembError(f"The layer {child.name} did not give one vector for each token.")
        self.learns = is_train and self._backprop is not no_backprop

    @cached_property
    def tensor(self) -> Tensor:
        """The vectors in torch."""
        return as_tensor(self._array).requires_grad_(self.learns)

    @property
    def vectors(self) -> Any:
        """The vectors as a tensor if the parent layer `uses_torch` now, and else in NumPy."""
        return self.tensor if uses_torch(self._model, self._is_train) else self._array

    def backprop(self) -> None:
        """Pass the gradient that torch has left on `tensor` down to the child."""
        if self.learns:
            gradient, self.tensor.grad = self.tensor.grad, None
            gradient = torch.zeros_like(self.tensor) if gradient is None else gradient
            arrays = split(self._model, gradient, self._lengths)
            self._backprop(arrays if self._uses_views else list(arrays))


def to_output(
    model: Embedder, docs: Sequence[Doc], vectors: Any, children: Sequence[ChildVectors] = ()
) -> Output:
    """Turn (tokens, width) into a layer's output, with the callback that leads back to torch.

    children: the layers from whose vectors these were computed.
    """
    arrays = split(model, vectors, [len(doc) for doc in docs])
    if not isinstance(docs, DocBatch):
        # These arrays may be stored on the Docs, and keeping one Doc must not keep its batch.
        arrays = [array.copy() for array in arrays]
    has_gradient = not isinstance(vectors, np.ndarray) and vectors.requires_grad
    if not has_gradient and not any(child.learns for child in children):
        return arrays, no_backprop
    shims = [shim for shim in model.shims if isinstance(shim, TorchShim)]
    for shim in shims:
        shim.expect_gradient()

    def backprop(d_arrays: list[Floats2d]) -> list[Doc]:
        if has_gradient:
            torch.autograd.backward(vectors, join(model, d_arrays))
        for shim in shims:
            shim.receive_gradient()
        for child in children:
            child.backprop()
        return []

    return arrays, backprop


def words_to_output(
    model: Embedder, docs: Sequence[Doc], vectors: Any, children: Sequence[ChildVectors] = ()
) -> Output:
    """As `to_output`, from (words, width)."""
    return to_output(model, docs, spread_rows(vectors, word_rows(docs), docs), children)


def check_loss(loss: Tensor) -> None:
    """Stop before a NaN reaches the weights, because `spacy train` saves them after an error."""
    if not loss.isfinite():
        raise CtxembError(
            "The loss is not finite, so training stops before the weights change. "
            "Lower the learning rate, and check the static vectors for NaN."
        )


def embed_distinct(
    model: Embedder,
    network: Callable[[list[str]], Any],
    docs: list[Doc],
    is_train: bool,
    words: list[str],
    which: Indices,
) -> Output:
    """Let the network embed each of `words` once. which: the one that each word of the Docs is."""
    if not words:
        return empty_output(model, docs)
    with gradients(is_train):
        return words_to_output(model, docs, take_rows(network(words), which))
