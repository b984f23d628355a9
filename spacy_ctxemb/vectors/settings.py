"""The settings that all ways of training word vectors share."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from ..errors import CtxembError
from ..predict.threads import usable_cores


@dataclass(frozen=True)
class VectorSettings:
    """The sizes and rates of a training, with word2vec's meanings.

    sample: words more frequent than about this are thinned out. With 0, all are kept.
    buckets: the number of rows in a subword table.
    workers: the number of threads. With 1, the seed fixes the result.
    """

    width: int = 100
    window: int = 5
    min_count: int = 5
    negative: int = 5
    epochs: int = 5
    sample: float = 1e-4
    buckets: int = 100_000
    workers: int = field(default_factory=lambda: min(8, usable_cores()))
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            option, least = name.replace("_", "-"), 0 if name in ("sample", "seed") else 1
            if not value >= least:
                raise CtxembError(f"--{option} must be at least {least}, not {value}.")

    def check_counts(self, counts: Iterable[int]) -> None:
        """Refuse a text whose words, with these counts, give no vocabulary."""
        if sum(count >= self.min_count for count in counts) < 2:
            raise CtxembError(
                f"Fewer than two words occur {self.min_count} times. Give more text, or a lower "
                "--min-count."
            )
