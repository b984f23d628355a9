"""Saving and loading a component's model."""

from pathlib import Path
from typing import Any

from srsly.msgpack import UnpackException
from thinc.api import Model

from ..errors import CtxembError
from ..io.atomic import write_atomically
from ..io.extras import import_extra
from ..io.files import check_not_lfs_pointer
from ..io.model_file import Region, unpack
from ..io.saved_pipelines import record_saved_requirements
from ..layers.shim import TorchShim, needs_torch


def save_model_file(model: Model[Any, Any], path: Path) -> None:
    """As `model.to_disk`, which would empty the file before the weights left in it are read."""
    write_atomically(path, model.to_bytes())
    record_saved_requirements(path.parent.parent, model)


def load_model_file(model: Model[Any, Any], path: Path) -> None:
    """As `model.from_disk`, but in half of the memory, and with a clear error for a bad file."""
    check_not_lfs_pointer(path)
    try:
        saved = unpack(Region.of_file(path), ["shims"])
        for layer, regions in zip(model.walk(), saved["shims"], strict=False):
            for number, shim in enumerate(layer.shims):
                if not isinstance(shim, TorchShim):
                    regions[number] = regions[number].read()
        model.from_dict(saved)
    except CtxembError:
        raise
    except (ValueError, LookupError, TypeError, RuntimeError, UnpackException) as error:
        cause = " ".join(str(error).split())[:200]
        raise CtxembError(
            f"{path} is damaged or cut short, or the config has other layers ({cause})."
        ) from error
    if any(map(needs_torch, model.walk())):
        import_extra("torch", "train")
