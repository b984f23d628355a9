"""Importing the libraries that only some commands need.

A module that a loaded pipeline runs takes `torch` and `Tensor` from here. torch is then imported
at its first use, and without it that use stops with the name of the extra.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ..errors import CtxembError

__all__ = ["Tensor", "import_extra", "torch"]


def import_extra(module: str, extra: str) -> Any:
    """Import a module, or raise an error that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise CtxembError(
            f"This needs {module.partition('.')[0]}, which comes with the extra '{extra}': "
            f'pip install "spacy-ctxemb[{extra}]" ({error})'
        ) from error


class _LateTorch:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Tools such as pickle look for these on any object.
            raise AttributeError(name)
        return getattr(import_extra("torch", "train"), name)


if TYPE_CHECKING:
    import torch
    from torch import Tensor
else:
    torch, Tensor = _LateTorch(), Any
