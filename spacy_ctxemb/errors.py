"""The errors and warnings that users see, and the common checks on arguments."""

import warnings
from collections.abc import Collection
from pathlib import Path


class CtxembError(ValueError):
    """A fault that the user can mend. The command line prints it without a traceback."""

    @classmethod
    def at(cls, path: str | Path, line: int, cause: str) -> "CtxembError":
        """The error for a fault in one line of a file."""
        return cls(f"{path}, line {line}: {cause}")


class CtxembWarning(UserWarning):
    """Work goes on, but perhaps not as the user meant."""


def warn(message: str) -> None:
    """Issue a `CtxembWarning`."""
    warnings.warn(message, CtxembWarning, stacklevel=2)


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse a setting whose value is none of the choices."""
    if value not in choices:
        raise CtxembError(f"{name} is one of {', '.join(choices)}, not {value!r}.")


def check_sizes(**sizes: int | None) -> None:
    """Refuse any of the named sizes that is below 1. None stands for a default, and passes."""
    for name, size in sizes.items():
        if size is not None and size < 1:
            raise CtxembError(f"{name} must be at least 1, not {size}.")


def check_rates(**rates: float | None) -> None:
    """Refuse any of the named rates, such as a dropout, that is below 0 or not below 1."""
    for name, rate in rates.items():
        if rate is not None and not 0 <= rate < 1:
            raise CtxembError(f"{name} must be at least 0 and below 1, not {rate}.")
