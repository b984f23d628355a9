"""Checks on a layer's precision and loss."""

from torch import Tensor

from ..errors import CtxembError, check_choice

# Each layer resolves "fastest" for itself, so the layers of one stack may differ.
PRECISIONS = ("float32", "float16", "bfloat16", "int8", "fastest")


def check_precision(precision: str) -> None:
    """Refuse a value that no layer takes."""
    check_choice("precision", precision, PRECISIONS)


def check_loss(loss: Tensor) -> None:
    """Stop before a NaN reaches the weights, because `spacy train` saves them after an error."""
    if not loss.isfinite():
        raise CtxembError(
            "The loss is not finite, so training stops before the weights change. "
            "Lower the learning rate, and check the static vectors for NaN."
        )
