"""The `ctxemb` component: a model's token vectors, as extension attributes."""

import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.pipeline import Pipe
from spacy.tokens import Doc, Span, Token
from spacy.training import Example
from spacy.vocab import Vocab
from thinc.compat import has_torch

from ..errors import CtxembError
from ..io.extras import torch
from ..layers.bridge import Embedder, join_arrays, on_host
from ..layers.shim import is_on_gpu
from ..predict.packing import Floats
from .batching import predict_in_pieces, process_in_batches, sample_docs
from .extensions import StorageKey, is_same_token, register_getter, storage_key, token_extents
from .model_files import load_model_file, save_model_file

# One lock for all instances, as they share the random generators.
_initializing = threading.Lock()


class ContextualEmbedder(Pipe):
    """Sets `doc._.<attr>`, and nothing else. It is never trained, and initialises on first use."""

    def __init__(
        self, vocab: Vocab, model: Embedder, name: str = "ctxemb", *, attr: str = "ctxemb"
    ) -> None:
        self.vocab, self.model, self.name, self.attr = vocab, model, name, attr
        self._is_ready = False
        self._register()

    def __call__(self, doc: Doc) -> Doc:
        """Store the vectors of one Doc on it."""
        self._embed([doc])
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        """Embed a stream of Docs, in batches that are also bounded by their amount of text."""
        return process_in_batches(self, stream, batch_size, self._embed)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]] | None = None,
        *,
        nlp: Language | None = None,
    ) -> None:
        """Build the model, once. Random weights come out the same in every process."""
        if self._is_ready:
            return
        with _initializing:
            if not self._is_ready:
                sample = sample_docs(get_examples()) if get_examples else []
                with _local_seed():
                    self.model.initialize(X=sample or [Doc(self.vocab, words=["word"])])
                self._is_ready = True

    def _embed(self, docs: list[Doc]) -> None:
        self.initialize()
        arrays = list[Any](predict_in_pieces(self.model, docs))
        if docs and is_on_gpu(self.model):
            whole = on_host(join_arrays(self.model, arrays))  # One transfer for the batch.
            arrays = np.split(whole, np.cumsum([len(doc) for doc in docs])[:-1])
        for doc, vectors in zip(docs, arrays, strict=True):
            # Another library's layer may return views of one array for the batch.
            vectors = vectors if _owns_its_memory(vectors) else vectors.copy()
            vectors.flags.writeable = False
            doc.user_data[_key(self.attr)] = {"vectors": vectors, "tokens": token_extents(doc)}

    def _register(self) -> None:
        register_getter(Doc, self.attr, _doc_vectors)
        register_getter(Span, self.attr, _span_vector)
        register_getter(Token, self.attr, _token_vector)

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        """The model, which is initialised first if need be."""
        self.initialize()
        return self.model.to_bytes()

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> "ContextualEmbedder":
        """Load what `to_bytes` gave."""
        self.model.from_bytes(data)
        self._is_ready = True
        return self

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Save the model in a folder."""
        self.initialize()
        save_model_file(self.model, Path(path) / "model")

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> "ContextualEmbedder":
        """Load what `to_disk` wrote."""
        load_model_file(self.model, Path(path) / "model")
        self._is_ready = True
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        self.initialize()
        return type(self).__new__, (type(self),), self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._register()


@contextmanager
def _local_seed() -> Iterator[None]:
    """Draw from a fixed seed, and leave the caller's random generators as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]) if has_torch else nullcontext():
            random.seed(0)
            np.random.seed(0)
            if has_torch:
                torch.default_generator.manual_seed(0)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _owns_its_memory(array: np.ndarray) -> bool:
    return array.base is None or getattr(array.base, "nbytes", None) == array.nbytes


def _key(attr: str) -> StorageKey:
    return storage_key(f"{attr}/vectors")


def _stored(attr: str, doc: Doc, fits: Callable[[Any], bool]) -> Floats | None:
    stored = doc.user_data.get(_key(attr))
    if stored is None:
        return None
    if len(stored["tokens"]) != len(doc) or not fits(stored["tokens"]):
        raise CtxembError(
            f"This Doc was retokenised after its ._.{attr} vectors were computed. Put the "
            "component after the one that merges or splits tokens, or call it on the Doc again."
        )
    vectors: Floats = stored["vectors"].view()
    vectors.flags.writeable = False
    return vectors


def _doc_vectors(attr: str, doc: Doc) -> Floats | None:
    return _stored(attr, doc, lambda extents: np.array_equal(extents, token_extents(doc)))


def _token_vector(attr: str, token: Token) -> Floats | None:
    vectors = _stored(attr, token.doc, lambda extents: is_same_token(extents, token))
    return None if vectors is None else vectors[token.i]


def _span_vector(attr: str, span: Span) -> Floats | None:
    """The mean of the vectors of the tokens that are not white space."""
    vectors = _stored(attr, span.doc, lambda extents: all(is_same_token(extents, t) for t in span))
    words = sum(not token.is_space for token in span)
    return None if vectors is None else vectors[span.start : span.end].sum(0) / max(words, 1)
