"""Distillation: a slow, accurate teacher labels raw text, and a fast student learns from it."""

from .run import distill

__all__ = ["distill"]
