"""Where in the user's data something was read, and the checks whose errors say so."""

from typing import NamedTuple

from spacy.language import Language
from spacy.tokens import Doc

from ..errors import CtxembError
from ..text.accents import composed, tokenize_as_composed

_NO_CHARACTER = "half of a surrogate pair, or bytes that need another --encoding."


class Origin(NamedTuple):
    """A place in the data. As a string it reads `train.conll, line 12`.

    path: the file as the user named it, or "the data" for what was in memory.
    line: counted from 1, in the `unit` that the file has: "line", "row" or "record".
    first_line: where the source document begins, if that is before `line`.
    """

    path: str
    line: int
    unit: str = "line"
    first_line: int | None = None

    def __str__(self) -> str:
        return f"{self.path}, {self.unit} {self.line}"

    @property
    def document(self) -> tuple[str, int]:
        """A key that the Docs cut from one source document share, and no others."""
        return self.path, self.first_line or self.line

    def error(self, cause: str) -> CtxembError:
        """An error that names this place."""
        return CtxembError(f"{self}: {cause}")


def tokenize(nlp: Language, text: str, origin: Origin) -> Doc:
    """Run the pipeline's tokenizer on the text from a place in a file."""
    if len(text) > nlp.max_length:
        raise origin.error(
            f"a text of {len(text):,} characters, where spaCy takes {nlp.max_length:,}."
        )
    check_text(text, origin)
    return tokenize_as_composed(nlp.make_doc, text)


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
