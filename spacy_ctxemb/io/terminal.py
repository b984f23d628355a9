"""Showing messages and progress in a terminal, where users' text must stay text."""

import re
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

# Control characters, the marks that reorder a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, keep: str = "") -> str:
    """The text with its control characters written as escapes, so that a terminal only shows them.

    keep: the control characters to leave as they are, such as the newlines of a message.
    """
    return _UNPRINTABLE.sub(lambda m: m[0] if m[0] in keep else ascii(m[0])[1:-1], text)


def say(text: object, *, quiet: bool = False) -> None:
    """Print a message at once."""
    if not quiet:
        print(printable(str(text), keep="\n"), flush=True)


def progress_bar(title: str | None, items: Iterable[Any] | None = None, **settings: Any) -> tqdm:
    """A bar for work that turns out to be long. It is redrawn seldom, since a log keeps each state.

    title: None shows nothing. settings: those of `tqdm`.
    """
    defaults = {"delay": 2, "mininterval": 1, "disable": title is None}
    return tqdm(items, printable(title or ""), **defaults | settings)
