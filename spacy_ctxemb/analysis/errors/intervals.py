"""How sure a score is: the bootstrap over texts, and 95% intervals that hold for few examples."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]

_RESAMPLES = 2000
_LOW, _HIGH = 0.025, 0.975


def resamples(texts: int) -> Iterator[NDArray[np.int64]]:
    """The draws of a bootstrap, each as the number of times that it holds each text."""
    generator = np.random.default_rng(0)
    for _ in range(_RESAMPLES):
        yield np.bincount(generator.integers(texts, size=texts), minlength=texts)


def central_interval(values: Sequence[float]) -> Interval:
    """The range that holds the middle 95% of the values."""
    low, high = np.quantile(values, [_LOW, _HIGH])
    return float(low), float(high)


def score_interval(score: float, drawn: Sequence[float], answers: float, texts: int) -> Interval:
    """The 95% interval of a score from 0 to 1, by Korn and Graubard's method for clustered data.

    The middle of the bootstrap's scores (`drawn`) is too narrow for few examples, and has no width
    at all if none is wrong. So their variance only says how many independent trials the `answers`
    in the `texts` are worth, and the interval is the exact binomial one for that many.
    """
    if texts < 2:
        return 0.0, 1.0
    # It is taken around the score itself, so that it holds the bias of a mean over rare labels.
    variance = float(np.mean(np.square(np.subtract(drawn, score))))
    # If all texts score alike, nothing shows that the answers within a text are independent.
    trials = score * (1 - score) / variance if 0 < score < 1 and variance > 1e-12 else texts
    if answers > texts:
        # The variance is itself a guess when it comes from few texts.
        trials *= _squared_t(answers - 1) / _squared_t(texts - 1)
    return exact_interval(score, max(1.0, min(trials, answers)))


def exact_interval(share: float, trials: float) -> Interval:
    """Clopper and Pearson's 95% interval for the share of independent trials that went well."""
    right, wrong = share * trials, (1 - share) * trials
    low = _beta_odds(right, wrong + 1, _LOW) if right > 0 else 0.0
    high_against = _beta_odds(wrong, right + 1, _LOW) if wrong > 0 else 0.0
    return low / (1 + low), 1 / (1 + high_against)


def _squared_t(freedom: float) -> float:
    """The square of the upper end of Student's 95% interval."""
    return freedom / _beta_odds(freedom / 2, 0.5, 2 * _LOW)


def _beta_odds(a: float, b: float, quantile: float) -> float:
    """A quantile x of the beta distribution, as x / (1 - x). A plain install has no SciPy.

    Over the log of those odds the density is one smooth hill, so a sum on a grid is accurate.
    """
    spread = np.sqrt(1 / a + 1 / a**2 + 1 / b + 1 / b**2)
    grid, step = np.linspace(-12 * spread, 12 * spread, 10_000, retstep=True)
    grid += np.log(a / b)
    log_density = -a * np.logaddexp(0, -grid) - b * np.logaddexp(0, grid)
    mass = np.exp(log_density - log_density.max()).cumsum()
    return float(np.exp(np.interp(quantile * mass[-1], mass, grid + step / 2)))
