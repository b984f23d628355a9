"""Pretraining language models on raw text.

`flair`, `elmo` and `nlm` each hold one kind of model's function and recipe. `run` sets up a run in
its folder, and `loop` trains it.
"""
