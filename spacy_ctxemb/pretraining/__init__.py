"""Pretraining language models on raw text.

`flair`, `elmo` and `nlm` each hold one kind of model, as a `task.Task`. `run` sets up a run in its
folder, and `loop` trains it.
"""

from ..io.extras import import_extra

import_extra("torch", "train")
