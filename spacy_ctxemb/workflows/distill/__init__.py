"""Distillation: a slow, accurate teacher labels raw text, and a fast student learns from it.

Start with `run.py`. It wraps a model as a `Teacher`, and has it label the text into files
(`shards.py`). It streams those files, with any gold data, to the `Student` (`examples.py`), and
then sets the two models side by side (`comparison.py`).
"""
