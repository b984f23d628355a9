"""What the `Flair` and `Elmo` layers share: the ways to run a pretrained model over sentences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, cast

from spacy.tokens import Doc

from ...errors import CtxembError
from ...io.checkpoint import check_kind, read_config
from ...io.extras import Tensor, torch
from ...predict.gpu_memory import in_halves
from ...predict.packing import Indices, Sentence, slices_of
from ...predict.threads import Embed
from ...text.languages import warn_of_other_language
from ..bridge import Embedder, on_host
from ..options import ContextOptions, PrecisionOptions, options_of, precision_of
from ..shim import device_of, is_on_gpu, network_of, shim_of
from .sentence_cache import SentenceCache


@dataclass(kw_only=True)
class LMOptions(PrecisionOptions, ContextOptions):
    """The settings that every pretrained language model has."""

    cpu_precisions: ClassVar[tuple[str, ...]] = ("int8", "float16")
    source: str | None
    cache_mb: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.source = None if self.source is None else str(self.source)


def checked_source(model: Embedder, docs: list[Doc] | None, kind: str, advice: str) -> str:
    """The layer's source, which must be a checkpoint of this kind.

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
    return source


def group_words(words: Sequence[str], lengths: Indices) -> list[Sentence]:
    """Cut the words of a batch into sentences of these lengths."""
    return [tuple(words[own]) for own in slices_of(lengths.tolist())]


def run_model(
    model: Embedder,
    sentences: Sequence[Sentence],
    is_train: bool,
    engine_for: Callable[..., Embed],
    **settings: Any,
) -> Any:
    """Embed the sentences as (words, width), through the cache and the fastest path there is.

    The result is a NumPy array on a CPU, unless the model learns. Otherwise it is a tensor.

    engine_for: takes a `precision`, and gives the model's engine for a CPU.
    settings: passed on to the torch module's method `embed`.
    """
    shim, options = shim_of(model), options_of(model, LMOptions)
    on_gpu, learns, precision = is_on_gpu(model), is_train and shim.trainable, precision_of(model)

    def embed(part: Sequence[Sentence]) -> Tensor:
        # Without loss scaling, gradients would vanish in float16.
        narrow = torch.float16 if precision == "float16" and not learns else torch.bfloat16
        mixed = torch.autocast(device_of(model).type, narrow, on_gpu and precision != "float32")
        with torch.set_grad_enabled(learns), mixed:
            read = partial(network_of(model, learns).embed, **settings)
            if learns:
                return cast(Tensor, read(part)).float()
            return torch.cat(in_halves(lambda own: read(part[own]), slice(0, len(part)))).float()

    # Evaluation uses the cache too, but a pipeline that never trains never fills one.
    is_cached = options.cache_mb > 0 and (is_train or shim.has_derived("cache"))
    if learns or (on_gpu and not is_cached):
        return embed(sentences)
    cache = SentenceCache(0)
    if is_cached:
        cache = shim.derived("cache", precision, lambda: SentenceCache(options.cache_mb * 10**6))
    if not on_gpu:
        return cache.embed(sentences, engine_for(precision=precision))
    vectors = cache.embed(sentences, lambda new: on_host(embed(new)))
    return torch.as_tensor(vectors, device=device_of(model))
