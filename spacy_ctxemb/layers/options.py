"""How a layer declares its settings, and what the rest of the library may do with it.

A layer holds one `LayerOptions` object, which it passes to its Model as `attrs=declare(options)`.
`Model.copy` and pickle keep that object, but Thinc cannot save it. So the config decides these
settings at each load, and `spacy.load(config=...)` can override them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

from thinc.api import Model

from ..errors import CtxembError, check_choice, warn
from ..text.sentences import Context, split_sentences
from .shim import is_on_gpu

Reach = Literal["word", "sentence", "passage", "doc"]
Options = TypeVar("Options", bound="LayerOptions")

# Each layer resolves "fastest" for itself, so the layers of one stack may differ.
PRECISIONS = ("float32", "float16", "bfloat16", "int8", "fastest")
_REACHES: tuple[Reach, ...] = ("word", "sentence", "passage", "doc")
_ATTR = "options"


@dataclass(kw_only=True)
class LayerOptions:
    """What a layer can do. A layer with settings of its own adds them in a subclass.

    reach: how much of a Doc decides a token's vector. With "word", "sentence" or "passage", a
        long Doc is cut into pieces that have only its words, spaces, norms and sentence
        boundaries. "passage" is for a layer that reads a few sentences at a time, and loses little
        by such a cut. A layer that reads anything else, such as tags, keeps the default.
    is_wrapper: whether its child layers read the Docs too, so that their reach counts as well.
        It is false for a layer whose child only stores weights.
    uses_views: whether it may exchange views of one tensor with the layers above and below it,
        which saves copies. It is false for a layer that replaces items in the lists that it gets.
    architecture: its registered name, without the version. A setting that is switched in a
        loaded pipeline is also written to the config blocks of that name.
    """

    reach: Reach = "doc"
    is_wrapper: ClassVar[bool] = True
    uses_views: ClassVar[bool] = True
    architecture: ClassVar[str] = ""

    def __post_init__(self) -> None:
        check_choice("reach", self.reach, _REACHES)


@dataclass(kw_only=True)
class ContextOptions(LayerOptions):
    """The options of a layer with the settings `context` and `splitter`, which decide its reach."""

    context: Context

    def __post_init__(self) -> None:
        super().__post_init__()
        # Long Docs are cut by the default splitter, and another one may disagree with it.
        has_default_splitter = self.context.splitter in (None, split_sentences)
        is_by_sentence = self.context.extent == "sentences" and has_default_splitter
        self.reach = "sentence" if is_by_sentence else "doc"


@dataclass(kw_only=True)
class PrecisionOptions(LayerOptions):
    """The options of a layer that `set_precision` switches. It calls `precision_of` for each batch.

    A subclass names its `architecture`, which takes a setting called `precision`.
    cpu_precisions: the kernels that the layer has on a CPU besides float32, the fastest first.
    """

    precision: str = "float32"
    cpu_precisions: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_precision(self.precision)
        if not self.architecture:
            raise TypeError(f"{type(self).__name__} must name its `architecture`.")

    def fastest_on_cpu(self) -> str:
        """What "fastest" means on a CPU. Override this where it depends on the processor."""
        return (*self.cpu_precisions, "float32")[0]


def check_precision(precision: str) -> None:
    """Refuse a value that no layer takes."""
    check_choice("precision", precision, PRECISIONS)


def declare(options: LayerOptions, **saved_attrs: Any) -> dict[str, Any]:
    """The `attrs` of a Model that has these options, and any attrs that Thinc is to save."""
    return {_ATTR: options, **saved_attrs}


def find_options(model: Model[Any, Any], kind: type[Options]) -> Options | None:
    """A layer's options, or None if it has declared none of that kind."""
    options = model.attrs.get(_ATTR)
    return options if isinstance(options, kind) else None


def options_of(model: Model[Any, Any], kind: type[Options]) -> Options:
    """The options of a layer that is known to have declared that kind."""
    if (options := find_options(model, kind)) is None:
        raise CtxembError(f"The layer {model.name} does not declare {kind.__name__}.")
    return options


def layers_with(
    model: Model[Any, Any], kind: type[Options]
) -> Iterator[tuple[Model[Any, Any], Options]]:
    """Each layer in a model that has options of that kind, with those options."""
    for layer in model.walk():
        if (options := find_options(layer, kind)) is not None:
            yield layer, options


def reach_of(model: Model[Any, Any]) -> Reach:
    """The furthest that a model or its layers read. One that declares nothing reads whole Docs."""
    if (options := find_options(model, LayerOptions)) is None:
        return "doc"
    children = model.layers if options.is_wrapper else []
    return max([options.reach, *map(reach_of, children)], key=_REACHES.index)


def precision_of(model: Model[Any, Any]) -> str:
    """The precision for a layer to use on its device: its setting, or the nearest that it has."""
    options, on_gpu = options_of(model, PrecisionOptions), is_on_gpu(model)
    wanted = options.precision
    if wanted == "fastest":
        return "float16" if on_gpu else options.fastest_on_cpu()
    if on_gpu:
        used = "float16" if wanted == "int8" else wanted
    else:
        used = wanted if wanted in options.cpu_precisions else "float32"
    if used != wanted:
        device = "cuda" if on_gpu else "cpu"
        warn(f"{model.name}: precision = {wanted!r} has no kernel on {device}, so {used} is used.")
    return used


def is_narrow_in_training(model: Model[Any, Any]) -> bool:
    """Whether a layer that is set to a lower precision is to multiply in bfloat16 as it learns.

    Gradients need that type's range, and only a GPU and some processors are fast at it.
    """
    from ..nn.matmul import has_bfloat16

    is_fast = is_on_gpu(model) or has_bfloat16()
    return is_fast and options_of(model, PrecisionOptions).precision != "float32"
