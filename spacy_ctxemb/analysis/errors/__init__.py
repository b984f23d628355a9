"""A pipeline's scores and mistakes on labelled data, as a report for a terminal or a browser."""

from .answers import Answer, Answers, Record, predict_records, seen_names
from .mistakes import Mistake
from .page import render_records
from .report import Comparison, ErrorReport, analyse_errors
from .scores import LabelScore, Scores, score_pipeline, score_records
from .terminal import render_scores

__all__ = [
    "Answer",
    "Answers",
    "Comparison",
    "ErrorReport",
    "LabelScore",
    "Mistake",
    "Record",
    "Scores",
    "analyse_errors",
    "predict_records",
    "render_records",
    "render_scores",
    "score_pipeline",
    "score_records",
    "seen_names",
]
