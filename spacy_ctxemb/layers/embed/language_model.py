"""What the `Flair` and `Elmo` layers share: the ways to run a pretrained model over sentences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Protocol, TypeVarTuple

import torch
from spacy.tokens import Doc
from torch import Tensor

from ...errors import CtxembError
from ...io.checkpoint import check_kind, read_config
from ...predict.packing import Floats, Indices, Sentence
from ...text.languages import warn_of_other_language
from ..bridge import Embedder
from ..options import (
    ContextOptions,
    PrecisionOptions,
    options_of,
    precision_of,
)
from ..shim import device_of, shim_of
from .sentence_cache import SentenceCache

Settings = TypeVarTuple("Settings")


@dataclass(kw_only=True)
class LMOptions(PrecisionOptions, ContextOptions):
    """The settings that every pretrained language model has."""

    cpu_precisions: ClassVar[tuple[str, ...]] = ("int8", "float16")
    source: str | None
    cache_mb: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.source = None if self.source is None else str(self.source)


class LanguageModel(Protocol[*Settings]):
    """A module that embeds sentences: with gradients, or quickly through an engine on a CPU."""

    def embed(self, sentences: Sequence[Sentence], /, *settings: *Settings) -> Tensor:
        """(words, width), on the module's device."""

    def engine(
        self, precision: str, /, *settings: *Settings
    ) -> Callable[[Sequence[Sentence]], Floats]:
        """A function that gives the same vectors on a CPU, without gradients."""


def source_config(
    model: Embedder, docs: list[Doc] | None, kind: str, advice: str
) -> tuple[str, dict[str, Any]]:
    """The layer's source and its config, which must be of this kind.

    advice: what to set `source` to, for the error if there is none.
    """
    if (source := options_of(model, LMOptions).source) is None:
        raise CtxembError(f"The layer {model.name} has neither weights nor a source. {advice}")
    config = read_config(source)
    if config.get("kind") in ("flair", "elmo"):
        way_out = f"For a config that uses it, run ctxemb init-config my.cfg --lm {source}"
        check_kind(source, config, kind, way_out)
    if docs:
        warn_of_other_language(source, config.get("lang"), docs[0].lang_)
    return source, config


def group_words(words: Sequence[str], lengths: Indices) -> list[Sentence]:
    """Cut the words of a batch into sentences of these lengths."""
    return [tuple(words[a:b]) for a, b in pairwise(accumulate(lengths.tolist(), initial=0))]


def run_model(
    model: Embedder,
    module: LanguageModel[*Settings],
    sentences: Sequence[Sentence],
    is_train: bool,
    *settings: *Settings,
) -> Tensor:
    """Embed the sentences as (words, width), through the cache and the fastest path there is.

    settings: passed on to the module's methods `embed` and `engine`.
    """
    shim, options = shim_of(model), options_of(model, LMOptions)
    device, learns = device_of(model), is_train and shim.trainable
    precision = precision_of(model)
    # Without loss scaling, gradients would vanish in float16.
    narrow = torch.float16 if precision == "float16" and not learns else torch.bfloat16

    def embed(part: Sequence[Sentence]) -> Tensor:
        is_mixed = device.type == "cuda" and precision != "float32"
        with torch.set_grad_enabled(learns), torch.autocast(device.type, narrow, enabled=is_mixed):
            return module.embed(part, *settings).float()

    # Evaluation uses the cache too, but a pipeline that never trains never fills one.
    is_cached = options.cache_mb > 0 and (is_train or shim.has_derived("cache"))
    if learns or (device.type != "cpu" and not is_cached):
        return embed(sentences)
    cache = SentenceCache(0)
    if is_cached:
        cache = shim.derived("cache", precision, lambda: SentenceCache(options.cache_mb * 10**6))
    if device.type != "cpu":
        vectors = cache.embed(sentences, lambda new: embed(new).cpu().numpy())
        return torch.from_numpy(vectors).to(device)
    engine = shim.derived("engine", precision, lambda: module.engine(precision, *settings))
    return torch.from_numpy(cache.embed(sentences, engine))
