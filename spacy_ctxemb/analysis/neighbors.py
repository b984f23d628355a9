"""The released path of the functions on neighbours, whose code is in `space/neighbors.py`."""

from .space.neighbors import nearest_uses, nearest_words

__all__ = ["nearest_uses", "nearest_words"]
