"""Keeping two runs of `spacy train` out of one output folder.

spaCy takes no lock, and begins by deleting the models that it finds. It tells no registered
function where it writes, so the folder is read from its command line.
"""

import argparse
import atexit
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from .folders import lock_folder


def lock_output_of_spacy_train() -> None:
    """If this process is `spacy train`, lock its output folder until it exits."""
    program = Path(sys.argv[0] if sys.argv else "")
    name = program.parent.name if program.stem == "__main__" else program.stem
    if name == "spacy" and sys.argv[1:2] == ["train"]:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--output", "--output-path", "-o", type=Path)
        if output := parser.parse_known_args(sys.argv[2:])[0].output:
            _lock_until_exit(output)


@cache
def _lock_until_exit(folder: Path) -> None:
    held = ExitStack()
    held.enter_context(lock_folder(folder))
    atexit.register(held.close)
