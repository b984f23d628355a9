"""The released path of the functions on bias, whose code is in `space/bias.py`."""

from .space.bias import BiasReport, debias, measure_bias

__all__ = ["BiasReport", "debias", "measure_bias"]
