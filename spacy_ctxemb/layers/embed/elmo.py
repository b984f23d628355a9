"""`spacy-ctxemb.Elmo.v1`: the layers of a bidirectional word language model as token vectors."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from spacy.tokens import Doc
from thinc.api import Model
from thinc.types import Floats2d

from ...errors import CtxembError, check_choice
from ...io.extras import torch
from ...predict.threads import Embed
from ...text.sentences import Context, Splitter, word_texts
from ..bridge import Embedder, Output, empty_output, gradients, words_to_output
from ..options import declare, layers_with, options_of
from ..shim import TorchShim, network_of, shim_of
from .language_model import LMOptions, checked_source, group_words, run_model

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
        shims=[
            TorchShim("embed.bilm.build_bilm", trainable=fine_tune),
            TorchShim("embed.bilm.ScalarMix"),
        ],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Run the language model over each sentence, and combine its layers."""
    bilm, mix = network_of(model, is_train), network_of(model, is_train, _MIX)
    options = options_of(model, ElmoOptions)
    sequences, words = options.context.cut(docs), word_texts(docs)
    if not words:
        return empty_output(model, docs)

    def engine_for(precision: str) -> Embed:
        engine: Embed = shim_of(model).derived("engine", precision, lambda: bilm.engine(precision))
        return engine

    layers = run_model(model, group_words(words, sequences.lengths), is_train, engine_for)
    with gradients(is_train):
        layers = torch.unflatten(torch.as_tensor(layers), 1, (bilm.shape.layers + 1, -1))
        if options.layer_norm:
            layers = torch.layer_norm(layers, layers.shape[2:])
        if options.layers == "mix":
            vectors = mix(layers)
        else:
            vectors = layers[:, -1] if options.layers == "top" else layers.flatten(1)
        arrays, backprop = words_to_output(model, docs, vectors)
    if not (is_train and options.l2 and options.layers == "mix"):
        return arrays, backprop

    def backprop_with_penalty(d_arrays: list[Floats2d]) -> list[Doc]:
        with torch.enable_grad():
            torch.autograd.backward(options.l2 * mix.scores.square().sum())
        return backprop(d_arrays)

    return arrays, backprop_with_penalty


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Read the source, unless the layer has its weights already."""
    from ...nn.pretrained import load_bilm

    if not shim_of(model).is_built:
        bilm = load_bilm(checked_source(model, X, "elmo", _SOURCE_ADVICE))
        shim_of(model).adopt(bilm, asdict(bilm.shape))
        shim_of(model, _MIX).create(layers=bilm.shape.layers + 1)
    bilm, has_all = network_of(model, False), options_of(model, ElmoOptions).layers == "all"
    model.set_dim("nO", bilm.width if has_all else 2 * bilm.shape.width)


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
    mixes = [network_of(layer, False, _MIX) for layer, options in layers if options.layers == "mix"]
    return [Mix(mix.weights().tolist(), mix.gamma.item()) for mix in mixes]
