"""The released path of `evaluate_vectors`, whose code is in `space/evaluation.py`."""

from .space.evaluation import evaluate_vectors

__all__ = ["evaluate_vectors"]
