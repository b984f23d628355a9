"""The former place of `distill`, until the package's `__init__.py` names the new one."""

from ..distill.run import distill

__all__ = ["distill"]
