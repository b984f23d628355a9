"""The released path of the plotting functions, whose code is in `space/plots.py`."""

from .space.plots import plot_uses, plot_words

__all__ = ["plot_uses", "plot_words"]
