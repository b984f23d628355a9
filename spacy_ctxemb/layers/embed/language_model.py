"""What the `Flair` and `Elmo` layers share: the ways to run a pretrained model over sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
from spacy.tokens import Doc
from torch import Tensor

from ...errors import CtxembError
from ...io.checkpoint import check_kind, read_config
from ...runtime.packing import Indices, Sentence
from ...text.languages import warn_of_other_language
from ...text.sentences import Context
from ..bridge import Embedder
from ..checks import check_precision, precision_on
from ..shim import device_of, module_of, shim_of
from .sentence_cache import SentenceCache


@dataclass
class LMOptions:
    """Thinc cannot save this class, so the config decides these at each load."""

    source: str | None
    precision: str
    context: Context
    cache_mb: int

    def __post_init__(self) -> None:
        self.source = None if self.source is None else str(self.source)
        check_precision(self.precision)


def source_config(
    model: Embedder, docs: list[Doc] | None, kind: str, advice: str
) -> dict[str, Any]:
    """The config of the layer's source. advice: what to set it to, if there is none."""
    if (source := model.attrs["options"].source) is None:
        raise CtxembError(f"The layer {model.name} has neither weights nor a source. {advice}")
    config = read_config(source)
    if config.get("kind") in ("flair", "elmo"):
        way_out = f"For a config that uses it, run ctxemb init-config my.cfg --lm {source}"
        check_kind(source, config, kind, way_out)
    if docs:
        warn_of_other_language(source, config.get("lang"), docs[0].lang_)
    return config


def group_words(words: Sequence[str], lengths: Indices) -> list[Sentence]:
    return [tuple(words[a:b]) for a, b in pairwise(accumulate(lengths.tolist(), initial=0))]


def run_model(
    model: Embedder, sentences: Sequence[Sentence], is_train: bool, *settings: Any
) -> Tensor:
    """(tokens, width). `settings` go to the module's methods `embed` and `engine`."""
    module, shim, options = module_of(model), shim_of(model), model.attrs["options"]
    device, learns = device_of(model), is_train and shim.trainable
    precision = precision_on(model.name, device, options.precision, cpu_kernels=("float16", "int8"))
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
