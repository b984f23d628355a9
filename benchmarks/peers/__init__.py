"""Other libraries, a module for each. Their packages are imported only when they are measured.

A module's `load` gives a `Reader`. It imports no spaCy, which would count towards its memory.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# Runs a model on raw texts, in batches of the given size.
Reader = Callable[[list[str], int], object]
# DistilRoBERTa is what `balanced` takes its first layers from.
TAGGER_TRANSFORMER = "distilbert/distilroberta-base"


class Tagged(NamedTuple):
    """A sentence with its IOB2 tags."""

    words: list[str]
    tags: list[str]


def has_bfloat16() -> bool:
    """Whether the processor multiplies in bfloat16, which then speeds up a peer most."""
    path = Path("/proc/cpuinfo")
    return path.exists() and "bf16" in path.read_text()
