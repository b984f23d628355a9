"""The subfolder of a checkpoint in which a run keeps what it needs to be resumed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from ..errors import CtxembError

TRAINING_FOLDER = "training"


@contextmanager
def reading_run_file(path: Path) -> Iterator[Path]:
    """Turn any fault in reading one of the run's own files into an error that says what to do."""
    try:
        yield path
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise CtxembError(
            f"{path} is damaged, or this machine cannot see it ({error}). To train on from the "
            f"run's weights, pass --init-from {path.parents[1]} and another --output."
        ) from error
