"""Importing the libraries that only some commands need."""

import importlib
from typing import Any

from ..errors import CtxembError


def import_extra(module: str, extra: str) -> Any:
    """Import a module, or raise an error that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise CtxembError(
            f"This needs {module.partition('.')[0]}, which comes with the extra '{extra}': "
            f'pip install "spacy-ctxemb[{extra}]" ({error})'
        ) from error
