"""Flair's character language models as spaCy components.

spaCy finds everything through entry points, and imports this file for every pipeline, so it
stays light.
"""

from typing import TYPE_CHECKING

from .errors import CtxembError, CtxembWarning

if TYPE_CHECKING:
    from spacy.language import Language

__all__ = ["CtxembError", "CtxembWarning", "set_precision"]
__version__ = "0.1.0"


def set_precision(nlp: "Language", precision: str) -> None:
    """Run every language model of a pipeline in "float32", "float16" or "int8" from now on."""
    from .pipeline import precision as implementation

    implementation.set_precision(nlp, precision)
