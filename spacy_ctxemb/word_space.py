"""The released path of `load_space`, whose code is in `analysis/space/word_space.py`."""

from .analysis.space.word_space import WordSpace, load_space

__all__ = ["WordSpace", "load_space"]
