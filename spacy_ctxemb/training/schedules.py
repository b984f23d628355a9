"""`spacy-ctxemb.warmup_linear.v1`: the learning rate of the shipped configs."""

import sys
from itertools import chain
from typing import Any

from thinc.api import warmup_linear


def make_warmup_linear(initial_rate: float, warmup_steps: int, total_steps: int | str) -> Any:
    """A rate that rises to `initial_rate`, and then falls in a straight line towards zero.

    It does not fall if `total_steps` is 0 or a variable's name. It is such a name in
    `nlp.initialize` and `nlp.resume_training`, which build the optimiser without filling in
    variables.
    """
    if not isinstance(total_steps, int) or total_steps <= 0:
        total_steps = sys.maxsize
    # A short run would otherwise end before it has reached its rate.
    rates = iter(warmup_linear(initial_rate, min(warmup_steps, total_steps // 5), total_steps))
    first, second = next(rates), next(rates)
    # Thinc's warm-up starts at zero, which wastes a step and looks like a fault in the log.
    return chain([first or second / 2, second], rates)
