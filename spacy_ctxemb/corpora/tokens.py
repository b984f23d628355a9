"""Moved to `origin.py`."""

from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from . import origin


def tokenize(nlp: Language, text: str, path: str | Path, line: int) -> Doc:
    """As `origin.tokenize`."""
    return origin.tokenize(nlp, text, origin.Origin(str(path), line))
