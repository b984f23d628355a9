"""`spacy-ctxemb.Elmo.v1`: the layers of a bidirectional word language model as token vectors."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from spacy.tokens import Doc
from thinc.api import Model
from thinc.types import Floats2d
from torch.nn import functional

from ...errors import CtxembError, check_choice
from ...nn.embed.bilm import BiLM, BiLMShape
from ...nn.embed.scalar_mix import ScalarMix
from ...nn.pretrained import load_bilm
from ...text.sentences import Context, Splitter, word_texts
from ..bridge import Embedder, Output, no_backprop, spread_rows, to_output, zeros_for
from ..options import (
    declare,
    layers_with,
    options_of,
)
from ..shim import TorchShim, module_of, shim_of
from .language_model import LMOptions, group_words, run_model, source_config

_MIX = 1  # The first shim holds the language model, and this one the mix.
_SOURCE_ADVICE = "Set `source` to a folder from `ctxemb import elmo` or `ctxemb pretrain elmo`."


@dataclass(kw_only=True)
class ElmoOptions(LMOptions):
    """The settings of `build_elmo` that are not saved with the weights."""

    architecture: ClassVar[str] = "spacy-ctxemb.Elmo"
    layers: str
    layer_norm: bool
    l2: float


def build_elmo(
    *,
    source: str | None = None,
    fine_tune: bool = False,
    precision: str = "float32",
    context: str = "sentences",
    splitter: Splitter | None = None,
    layers: str = "mix",
    layer_norm: bool = False,
    l2: float = 0.0,
    cache_mb: int = 2000,
) -> Embedder:
    """Build an embedder from a pretrained ELMo model.

    layers: "mix", a trained weighted sum; "top"; or "all", side by side from the token layer up.
    layer_norm: give each token's vector in each layer mean 0 and variance 1.
    l2: the penalty on the mix's scores, which draws it towards the plain mean.
    """
    check_choice("layers", layers, ("mix", "top", "all"))
    if l2 < 0:
        raise CtxembError(f"l2 must be at least 0, not {l2}.")
    options = ElmoOptions(
        source=source,
        precision=precision,
        context=Context(context, splitter),
        cache_mb=cache_mb,
        layers=layers,
        layer_norm=layer_norm,
        l2=l2,
    )
    return Model(
        "ctxemb_elmo",
        forward,
        init=init,
        dims={"nO": None},
        attrs=declare(options),
        shims=[TorchShim(_build_module, trainable=fine_tune), TorchShim(ScalarMix)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Run the language model over each sentence, and combine its layers."""
    bilm, options = module_of(model, BiLM), options_of(model, ElmoOptions)
    sequences, words = options.context.cut(docs), word_texts(docs)
    if not words:
        return zeros_for(model, docs), no_backprop
    layers, mix = (
        run_model(model, bilm, group_words(words, sequences.lengths), is_train),
        _mix(model),
    )
    with torch.set_grad_enabled(is_train):
        layers = torch.unflatten(layers, 1, (bilm.shape.layers + 1, -1))
        if options.layer_norm:
            layers = functional.layer_norm(layers, layers.shape[2:])
        if options.layers == "mix":
            vectors = mix(layers)
        else:
            vectors = layers[:, -1] if options.layers == "top" else layers.flatten(1)
        arrays, backprop = to_output(model, docs, spread_rows(vectors, sequences.rows, docs))
    if not (is_train and options.l2 and options.layers == "mix"):
        return arrays, backprop

    def backprop_with_penalty(d_arrays: list[Floats2d]) -> list[Doc]:
        with torch.enable_grad():
            torch.autograd.backward(options.l2 * mix.scores.square().sum())
        return backprop(d_arrays)

    return arrays, backprop_with_penalty


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Read the source, unless the layer has its weights already."""
    shim, options = shim_of(model), options_of(model, ElmoOptions)
    if not shim.is_built:
        source, config = source_config(model, X, "elmo", _SOURCE_ADVICE)
        shim.adopt(load_bilm(source), config["hyperparameters"])
        shim_of(model, _MIX).create(layers=module_of(model, BiLM).shape.layers + 1)
    bilm = module_of(model, BiLM)
    model.set_dim("nO", bilm.width if options.layers == "all" else 2 * bilm.shape.width)


@dataclass(frozen=True)
class Mix:
    """How an `Elmo` layer has learned to mix its layers.

    weights: from the token layer up; they sum to 1. gamma: the scale of their sum.
    """

    weights: list[float]
    gamma: float


def mixes_in(model: Model[Any, Any]) -> list[Mix]:
    """The learned mix of each `Elmo` layer in a model that has one."""
    layers = layers_with(model, ElmoOptions)
    mixes = [_mix(layer) for layer, options in layers if options.layers == "mix"]
    return [Mix(mix.weights().tolist(), mix.gamma.item()) for mix in mixes]


def _mix(model: Embedder) -> ScalarMix:
    return module_of(model, ScalarMix, _MIX)


def _build_module(**shape: Any) -> BiLM:
    return BiLM(BiLMShape(**shape))
