"""`spacy-ctxemb.warmup_linear.v1`: the learning rate of the shipped configs."""

import sys
from typing import Any

from thinc.api import warmup_linear


def make_warmup_linear(initial_rate: float, warmup_steps: int, total_steps: int | str) -> Any:
    """Thinc's schedule, but the rate holds if `total_steps` is 0, or a variable's name.

    `nlp.initialize` and `nlp.resume_training` build the optimiser without filling in variables.
    """
    if not isinstance(total_steps, int) or total_steps <= 0:
        return warmup_linear(initial_rate, warmup_steps, sys.maxsize)
    # A short run would otherwise end before it has reached its rate.
    return warmup_linear(initial_rate, min(warmup_steps, total_steps // 5), total_steps)
