"""`spacy-ctxemb.Flair.v1`: the states of character language models as token vectors."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
from spacy.tokens import Doc
from thinc.api import Model
from torch import Tensor

from ..checkpoint import build_char_lms, load_char_lms, read_config
from ..errors import CtxembError, CtxembWarning
from ..languages import warn_of_other_language
from ..nn.flair import CharLMs, FlairEngine, Sentence, embed_with_torch
from ..nn.kernels import Floats
from ..sentences import Context, Splitter, word_rows, word_texts
from .bridge import (
    Embedder,
    Output,
    hand_over,
    no_backprop,
    spread_rows,
    zeros_for,
)
from .checks import check_precision
from .sentence_cache import SentenceCache
from .shim import TorchShim, device_of, module_of, shim_of

# It leaves standardised columns about as large as those of common word vectors.
_SPREAD = 0.5


@dataclass
class FlairOptions:
    """Thinc cannot save this class, so the config decides these at each load."""

    source: str | None
    precision: str
    context: Context
    standardize: bool
    cache_mb: int


def build_flair(
    *,
    source: str | None = "en-small",
    fine_tune: bool = False,
    precision: str = "float32",
    context: str = "sentences",
    splitter: Splitter | None = None,
    standardize: bool = False,
    cache_mb: int = 2000,
) -> Embedder:
    """source: a checkpoint folder or bundled name, read once, at initialisation.
    standardize: centre and scale each column, by its values on the Docs given to `init`.
    cache_mb: the memory for a frozen model's vectors, from the first training step on.
    """
    options = FlairOptions(
        None if source is None else str(source),
        check_precision(precision),
        Context(context, splitter),
        standardize,
        cache_mb,
    )
    return Model(
        "ctxemb_flair",
        forward,
        init=init,
        dims={"nO": None},
        params={"mean": None, "scale": None},
        attrs={"options": options},
        shims=[TorchShim(_build_module, trainable=fine_tune)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    lms, shim, options = module_of(model).by_direction, shim_of(model), model.attrs["options"]
    sequences, words = options.context.cut(docs), word_texts(docs)
    if not words:
        return zeros_for(model, docs), no_backprop
    edges = pairwise(accumulate(sequences.lengths.tolist(), initial=0))
    sentences = [tuple(words[start:end]) for start, end in edges]
    learning = is_train and shim.trainable
    with torch.set_grad_enabled(learning):
        vectors = (
            embed_with_torch(lms, sentences) if learning else _infer(model, sentences, is_train)
        )
        if model.has_param("mean"):
            mean, scale = (torch.from_dlpack(model.get_param(name)) for name in ("mean", "scale"))
            vectors = (vectors - mean).mul_(scale)
        return hand_over(model, docs, spread_rows(vectors, sequences.rows, docs))


def _infer(model: Embedder, sentences: Sequence[Sentence], is_train: bool) -> Tensor:
    lms, shim, options = module_of(model).by_direction, shim_of(model), model.attrs["options"]
    device, precision = device_of(model), options.precision
    # Evaluation uses the cache too, but a pipeline that never trains never fills one.
    is_cached = options.cache_mb > 0 and (is_train or shim.has_derived("cache"))
    cache = SentenceCache(0)
    if is_cached:
        cache = shim.derived("cache", precision, lambda: SentenceCache(options.cache_mb * 10**6))
    if device.type == "cpu":
        engine = shim.derived("engine", precision, lambda: FlairEngine(lms, precision))
        return torch.from_numpy(cache.embed(sentences, engine))

    if precision != "float32":
        message = f"precision = {precision!r} is for CPUs. On a GPU, float32 is used."
        warnings.warn(message, CtxembWarning, stacklevel=1)
    if not is_cached:
        return embed_with_torch(lms, sentences)

    def compute(new: Sequence[Sentence]) -> Floats:
        return embed_with_torch(lms, new).cpu().numpy()

    return torch.from_numpy(cache.embed(sentences, compute)).to(device)


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    shim, source = shim_of(model), model.attrs["options"].source
    if not shim.is_built:
        if source is None:
            raise CtxembError(
                "The Flair layer has neither weights nor a source. Set `source` (in the shipped "
                "configs, --paths.lm) to a checkpoint folder or a bundled name such as en-small."
            )
        config = read_config(source)
        shim.adopt(CharLMs(load_char_lms(source)), config)
        if X:
            warn_of_other_language(source, config.get("lang"), X[0].lang_)
    model.set_dim("nO", module_of(model).width)
    if model.attrs["options"].standardize and not model.has_param("mean"):
        _measure_columns(model, X or [])


def _measure_columns(model: Embedder, docs: list[Doc]) -> None:
    """An LM's units sit far from zero, and dropout would turn that offset into noise."""
    rows = word_rows(docs)
    if len(set(word_texts(docs))) < 2:
        raise CtxembError(
            "standardize = true needs sample text: initialise with training examples."
        )
    vectors = model.ops.xp.concatenate(model.predict(docs))[model.ops.xp.asarray(rows)]
    variances = vectors.var(axis=0, keepdims=True)
    # The mean variance keeps a column that hardly moves in the sample from being blown up.
    model.set_param("scale", _SPREAD / (variances + variances.mean() + 1e-12) ** 0.5)
    model.set_param("mean", vectors.mean(axis=0, keepdims=True))


def _build_module(**config: Any) -> CharLMs:
    return CharLMs(build_char_lms(config))
