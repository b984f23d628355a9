"""What the command's options tell each benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .results import Figures


class BenchmarkError(Exception):
    """Something that a benchmark needs is missing."""


@dataclass(frozen=True)
class Settings:
    """See `python -m benchmarks --help`."""

    data: Path
    out: Path
    seed: int = 0
    gpu_id: int = -1
    plain_python: Path | None = None
    spacy_model: str = "en_core_web_sm"
    vectors: str = "en_core_web_lg"
    rehearse: bool = False

    def trained(self, name: str) -> Path:
        """The model that an earlier benchmark left."""
        if not (folder := self.out / name).is_dir():
            raise BenchmarkError(f"{folder} is missing. Run the benchmark {name} first.")
        return folder


Benchmark = Callable[[Settings], Figures]
