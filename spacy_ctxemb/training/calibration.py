"""Fitting a classifier's scores to dev data, and measuring how far its confidences are off.

A `Calibration` is fitted in three steps:

1. Weigh the model's members and shift its logits, so that they give true probabilities.
2. Shift the logits again, to where the decisions have the best macro-F1. With exclusive classes
   that favours the rare ones. Otherwise it moves each label's best threshold to 0.5.
3. Scale them, which changes no decision, so that the confidences fit those decisions.

Dev sets are often small, so every step is pulled towards changing nothing.

It also records how familiar the dev texts were to the model. A new text that is less familiar
than nearly all of them is declined, so no example of a text without a class is needed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from ..io.extras import Tensor, torch
from ..layers.heads.classifier import cross_entropy, mix
from ..predict.packing import Floats

_BINS = 10
# The shares of the labels' log frequencies that step 2 tries to take out.
_BALANCES = tuple(step / 10 for step in range(11))
# A label's threshold stays within this many logits of a probability of one half.
_FURTHEST_THRESHOLD = 3.0
_PERCENTS = np.arange(101)
# No text is less familiar than this.
_NEVER = -1.0


@dataclass(frozen=True)
class Calibration:
    """How a classifier turns its members' logits into the logits of `doc.cats`.

    weights: the factor of each member. offsets: what is added for each label.
    is_fitted: whether dev data chose them, for the model's present weights.
    familiarity: its percentiles from 0 to 100, among texts that have a class. It may be empty.
    """

    weights: list[float]
    offsets: dict[str, float]
    is_fitted: bool = False
    familiarity: list[float] = field(default_factory=list)

    def apply(self, logits: Floats, labels: Sequence[str]) -> Floats:
        """From (members, Docs, labels) to (Docs, labels)."""
        offsets = np.array([self.offsets.get(label, 0.0) for label in labels], np.float32)
        return mix(logits, self.weights) + offsets

    def least_familiarity(self, coverage: float) -> float:
        """The threshold at which that share of the texts that have a class is answered."""
        if not self.familiarity or coverage == 1:
            return -np.inf
        return float(np.interp(100 * (1 - coverage), _PERCENTS, self.familiarity))

    @classmethod
    def mean(cls, calibrations: Sequence["Calibration"]) -> "Calibration":
        """The average of several, such as those of the folds of a cross-validation."""
        labels = dict.fromkeys(label for each in calibrations for label in each.offsets)
        known = [each.familiarity for each in calibrations if each.familiarity]
        return cls(
            list(map(fmean, zip(*(each.weights for each in calibrations), strict=True))),
            {x: fmean(c.offsets[x] for c in calibrations if x in c.offsets) for x in labels},
            all(each.is_fitted for each in calibrations),
            list(map(fmean, zip(*known, strict=True))),
        )


def familiarity_percentiles(values: Floats, guess: Sequence[float] = ()) -> list[float]:
    """The percentiles that new texts will have, from the familiarity of some unseen ones.

    guess: earlier percentiles, or one value. It serves for the lowest, which few texts cannot show.
    """
    if not len(values):
        return list(guess)
    # A new text falls below the k-th lowest of n with a probability of k / (n + 1).
    found = np.percentile(values, _PERCENTS, method="weibull")
    is_shown = 1 / (len(values) + 1) <= _PERCENTS / 100
    return list(map(float, np.where(is_shown, found, np.minimum(found, guess or _NEVER))))


def fit_calibration(
    logits: Tensor,
    truths: Tensor,
    is_known: Tensor,
    log_prior: Tensor,
    labels: Sequence[str],
    *,
    is_exclusive: bool,
    balance: bool,
    usual_weights: Sequence[float] = (),
) -> Calibration:
    """Fit a calibration to dev texts. All tensors are on the CPU.

    logits: (members, Docs, labels). truths, is_known: (Docs, labels), as `cross_entropy` has them.
    log_prior: (labels,), what training added to the logits for the labels' frequencies.
    balance: whether to take step 2.
    usual_weights: those of the members, towards which step 1 is pulled. By default they are equal.
    """
    usual = torch.tensor(usual_weights or [1 / len(logits)] * len(logits))

    def loss_of(mixed: Tensor) -> Tensor:
        return cross_entropy(mixed, truths, is_known, is_exclusive)

    def unpack(values: Tensor) -> tuple[Tensor, Tensor]:
        scale, prior, members, own = torch.split(values, [1, 1, len(logits), len(labels)])
        offsets = (1 + prior) * log_prior + (0 if is_exclusive else own)
        return (scale + members).exp() * usual, offsets

    def calibrate(values: Tensor) -> Tensor:
        weights, offsets = unpack(values)
        mixed: Tensor = torch.tensordot(weights, logits, dims=1)
        return mixed + offsets

    values = _minimize(lambda values: loss_of(calibrate(values)), 2 + len(logits) + len(labels))
    (weights, offsets), calibrated = unpack(values), calibrate(values)
    if balance:
        # Counting the probabilities as well as the labels smooths the F1 of a small dev set.
        targets = (truths + (calibrated.softmax(1) if is_exclusive else calibrated.sigmoid())) / 2
        if is_exclusive:
            shift = _best_shift(calibrated, targets, log_prior)
        else:
            shift = -_best_thresholds(calibrated, targets, is_known) * (truths >= 0.5).any(dim=0)
        scale = _minimize(lambda value: loss_of((calibrated + shift) * value.exp()), 1).exp()
        weights, offsets = weights * scale, (offsets + shift) * scale
    return Calibration(weights.tolist(), dict(zip(labels, offsets.tolist(), strict=True)), True)


def _minimize(loss_of: Callable[[Tensor], Tensor], size: int) -> Tensor:
    """The likeliest `size` values, under a standard normal prior on each."""
    values = torch.zeros(size, requires_grad=True)
    optimizer = torch.optim.LBFGS([values], max_iter=50, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        values.grad = None
        loss = loss_of(values) + values.square().sum() / 2
        torch.autograd.backward(loss)
        return loss

    optimizer.step(closure)  # type: ignore[no-untyped-call]
    return values.detach()


def _best_shift(logits: Tensor, targets: Tensor, log_prior: Tensor) -> Tensor:
    """The multiple of the log frequencies that gives exclusive classes the best macro-F1."""

    def macro_f1(shift: Tensor) -> float:
        chosen = (logits + shift).argmax(dim=1)
        right = torch.bincount(chosen, targets.gather(1, chosen[:, None])[:, 0], len(shift))
        sizes = torch.bincount(chosen, minlength=len(shift)) + targets.sum(dim=0)
        return float((2 * right / sizes.clamp(min=1e-6)).mean())

    return max((-share * log_prior for share in _BALANCES), key=macro_f1)


def _best_thresholds(logits: Tensor, targets: Tensor, is_known: Tensor) -> Tensor:
    """For each label, the logit above which accepting the texts gives the best F1."""
    ranked, order = logits.where(is_known, -torch.inf).sort(dim=0, descending=True)
    right = (targets * is_known).gather(0, order).cumsum(dim=0)
    accepted = torch.arange(1, len(logits) + 1)[:, None]
    last = (2 * right / (accepted + right[-1])).argmax(dim=0, keepdim=True)
    lowest_accepted = ranked.gather(0, last)[0]
    padded = torch.nn.functional.pad(ranked, (0, 0, 0, 1), value=-torch.inf)
    highest_refused = padded.gather(0, last + 1)[0]
    # Any threshold between those two gives that F1, so take the one nearest to one half.
    margin = ((lowest_accepted - highest_refused) / 2).nan_to_num(0.0).clamp(max=1.0)
    nearest = torch.minimum(lowest_accepted - margin, (highest_refused + margin).clamp(min=0))
    return nearest.clamp(-_FURTHEST_THRESHOLD, _FURTHEST_THRESHOLD)


def expected_calibration_error(confidences: ArrayLike, is_right: ArrayLike) -> float:
    """The mean gap between confidence and accuracy, over ten equal bins (Guo et al. 2017).

    Both arguments have one value for each answer that a model gave. Without answers it is 0.
    """
    confidences = np.asarray(confidences, dtype=np.float64)
    bins = np.clip((confidences * _BINS).astype(np.int64), 0, _BINS - 1)
    gaps = np.bincount(bins, confidences - np.asarray(is_right, dtype=np.float64))
    return float(np.abs(gaps).sum() / max(len(confidences), 1))
