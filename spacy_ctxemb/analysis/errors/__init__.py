"""A pipeline's mistakes on labelled data, as a report for the terminal or a browser."""

from .report import Comparison, ErrorReport, Mistake, analyse_errors

__all__ = ["Comparison", "ErrorReport", "Mistake", "analyse_errors"]
