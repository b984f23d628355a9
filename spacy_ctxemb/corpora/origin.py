"""Where in the user's data something was read."""

from typing import NamedTuple

from ..errors import CtxembError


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
