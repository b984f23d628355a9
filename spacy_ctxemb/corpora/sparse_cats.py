"""Moved to `classes.py`."""

from .classes import drop_zero_cats

__all__ = ["drop_zero_cats"]
