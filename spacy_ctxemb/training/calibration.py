"""Measuring how well a model's confidences match how often it is right."""

import numpy as np
from numpy.typing import ArrayLike

_BINS = 10


def expected_calibration_error(confidences: ArrayLike, is_right: ArrayLike) -> float:
    """The mean gap between confidence and accuracy, over ten equal bins (Guo et al. 2017).

    Both arguments have one value for each answer that a model gave. Without answers it is 0.
    """
    confidences = np.asarray(confidences, dtype=np.float64)
    bins = np.clip((confidences * _BINS).astype(np.int64), 0, _BINS - 1)
    gaps = np.bincount(bins, confidences - np.asarray(is_right, dtype=np.float64))
    return float(np.abs(gaps).sum() / max(len(confidences), 1))
