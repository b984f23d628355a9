"""Texts, words and labels on their way into a Doc, with errors that say where they came from."""

from collections.abc import Sequence
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from ..text.accents import composed, tokenize_as_composed
from .origin import Origin

_NO_CHARACTER = "half of a surrogate pair, or bytes that need another --encoding."


def tokenize(nlp: Language, text: str, path: str | Path, line: int, unit: str = "line") -> Doc:
    """Run the pipeline's tokenizer on the text from a place in a file."""
    origin = Origin(str(path), line, unit)
    if len(text) > nlp.max_length:
        raise origin.error(
            f"a text of {len(text):,} characters, where spaCy takes {nlp.max_length:,}."
        )
    check_text(text, origin)
    return tokenize_as_composed(nlp.make_doc, text)


def align_words(words: Sequence[str], text: str) -> tuple[list[str], list[bool]] | None:
    """The words and spaces of a Doc that has this text, or None if the words are not the text's.

    White space other than one space after a word becomes a token, as spaCy's tokenizer has it.
    """
    found: list[str] = []
    spaces: list[bool] = []
    place = 0
    for word in [*filter(None, map(str.strip, words)), ""]:
        start = text.find(word, place) if word else len(text)
        if start < 0 or (gap := text[place:start]).strip():
            return None
        if found and gap.startswith(" "):
            spaces[-1], gap = True, gap[1:]
        for token in filter(None, (gap, word)):
            found.append(token)
            spaces.append(False)
        place = start + len(word)
    return found, spaces


def check_text(text: str, origin: Origin) -> None:
    """Refuse a text that spaCy cannot store."""
    if not _is_encodable(text):
        raise origin.error(f"the text holds {_NO_CHARACTER}")


def check_label(label: str, origin: Origin) -> str:
    """The label without padding, and with its accents composed. It must not be empty."""
    if not label.strip():
        raise origin.error("the label is missing.")
    if not _is_encodable(label):
        raise origin.error(f"the label holds {_NO_CHARACTER}")
    return composed(label.strip().strip("\0"))


def _is_encodable(text: str) -> bool:
    return text.isascii() or text.encode(errors="replace").decode() == text
