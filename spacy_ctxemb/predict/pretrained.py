"""Reading pretrained networks from their checkpoints, without torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..errors import CtxembError
from ..io.checkpoint import Checkpoint, check_kind, read_checkpoint, read_config
from .flair import shapes_of


@contextmanager
def reading(source: str | Path, kind: str) -> Iterator[Checkpoint]:
    """A checkpoint of this kind. An error within the block is blamed on its files."""
    check_kind(source, read_config(source), kind)
    checkpoint = read_checkpoint(source)
    try:
        yield checkpoint
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise CtxembError(f"The config and weights in {source} do not fit: {error}") from error


def read_char_lms(source: str | Path) -> Checkpoint:
    """A checkpoint of character language models, in float32 and with the names of `CharLMs`."""
    arrays = {}
    with reading(source, "flair") as checkpoint:
        for direction, model in shapes_of(checkpoint.config).items():
            expected = model.weight_shapes(len(checkpoint.config["vocabulary"][direction]))
            for name, tensor in checkpoint.tensors.items():
                owner, _, part = name.partition(".")
                if owner == direction:
                    if tensor.shape != expected.pop(part):
                        raise ValueError(f"{name} has the shape {tensor.shape}")
                    arrays[f"{direction}_lm.{part}"] = np.asarray(tensor, np.float32)
            if expected:
                raise ValueError(f"the {direction} model lacks {', '.join(expected)}")
    if not arrays:
        raise CtxembError(f"The checkpoint {source} holds no language model.")
    return Checkpoint(checkpoint.config, arrays)
