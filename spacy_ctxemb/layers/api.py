"""What another package needs to write an embedder. These names stay in later releases."""

from ..text.sentences import Context, distinct_words, word_rows, word_texts
from .bridge import ChildVectors, Embedder, initialize_child, no_backprop, spread_rows, to_output
from .options import (
    ContextOptions,
    LayerOptions,
    PrecisionOptions,
    declare,
    options_of,
    precision_of,
)
from .shim import TorchShim, device_of, module_of, shim_of

__all__ = [
    "ChildVectors",
    "Context",
    "ContextOptions",
    "Embedder",
    "LayerOptions",
    "PrecisionOptions",
    "TorchShim",
    "declare",
    "device_of",
    "distinct_words",
    "initialize_child",
    "module_of",
    "no_backprop",
    "options_of",
    "precision_of",
    "shim_of",
    "spread_rows",
    "to_output",
    "word_rows",
    "word_texts",
]
