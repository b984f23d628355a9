"""The place that the entry point names."""

from .text_classifiers import build_text_cnn

__all__ = ["build_text_cnn"]
