"""Fast, accurate taggers and classifiers for spaCy, from contextual embeddings.

spaCy finds everything through entry points, and imports this file for every pipeline, so it
stays light.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import CtxembError, CtxembWarning

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

    from .analysis.explain import Evidence
    from .layers.embed.elmo import Mix
    from .pipeline.word_lists import set_patterns
    from .text.pairs import pair
    from .workflows.distill.run import distill
    from .workflows.train.run import train

__all__ = [
    "CtxembError",
    "CtxembWarning",
    "distill",
    "elmo_mixes",
    "explain",
    "freeze_memory",
    "pair",
    "set_patterns",
    "set_precision",
    "train",
]
__version__ = "0.4.0"

# These functions are imported from their modules when they are first used.
_LATE = {
    "distill": ".workflows.distill.run",
    "pair": ".text.pairs",
    "set_patterns": ".pipeline.word_lists",
    "train": ".workflows.train.run",
}


def __getattr__(name: str) -> Any:
    if name not in _LATE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LATE[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATE})


def set_precision(nlp: "Language", precision: str) -> None:
    """Run a pipeline's layers in "float32", "float16", "bfloat16", "int8" or "fastest"."""
    from .pipeline import switches

    switches.set_precision(nlp, precision)


def freeze_memory(nlp: "Language", frozen: bool = True) -> None:
    """Stop every `PooledFlair` layer from learning words, or have it learn at prediction too."""
    from .pipeline import switches

    switches.freeze_memory(nlp, frozen)


def elmo_mixes(nlp: "Language") -> dict[str, list["Mix"]]:
    """By component, the learned `weights` and `gamma` of each `Elmo` layer."""
    from .pipeline import switches

    return switches.elmo_mixes(nlp)


def explain(
    nlp: "Language",
    doc: "Doc",
    label: str | None = None,
    *,
    top: int | None = 5,
    component: str | None = None,
) -> list["Evidence"]:
    """The n-grams that drove a `TextCNN` to a label, as `(span, contribution)`, strongest first."""
    from .analysis import explain as module

    return module.explain(nlp, doc, label, top=top, component=component)
