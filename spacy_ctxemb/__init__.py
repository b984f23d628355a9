"""Flair's character language models as spaCy components.

spaCy finds everything through entry points, and imports this file for every pipeline, so it
stays light.
"""

from typing import TYPE_CHECKING

from .errors import CtxembError, CtxembWarning

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

    from .analysis.explain import Evidence
    from .layers.embed.elmo import Mix

__all__ = [
    "CtxembError",
    "CtxembWarning",
    "elmo_mixes",
    "explain",
    "freeze_memory",
    "set_precision",
]
__version__ = "0.1.0"


def set_precision(nlp: "Language", precision: str) -> None:
    """Run every language model of a pipeline in "float32", "float16", "bfloat16" or "int8"."""
    from .pipeline import switches

    switches.set_precision(nlp, precision)


def freeze_memory(nlp: "Language", frozen: bool = True) -> None:
    """Stop every `PooledFlair` layer from learning words, or let it go on."""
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
