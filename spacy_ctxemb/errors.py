"""The error and warning types that users see."""

from pathlib import Path


class CtxembError(ValueError):
    """A fault that the user can mend. The command line prints it without a traceback."""

    @classmethod
    def at(cls, path: str | Path, line: int, cause: str) -> "CtxembError":
        return cls(f"{path}, line {line}: {cause}")


class CtxembWarning(UserWarning):
    """Work goes on, but perhaps not as the user meant."""
