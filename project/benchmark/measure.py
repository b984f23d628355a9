"""Text, clocks and printed rows."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import spacy
import torch

from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.predict.kernels import PackedLinear


@dataclass(frozen=True)
class Sample:
    """One sentence, as raw text and as words."""

    text: str
    words: list[str]
    is_proper: list[bool]


class Supply:
    """Sentences of a CoNLL-U file in a seeded order. None is handed out twice."""

    def __init__(self, path: Path) -> None:
        docs = read_docs(path, spacy.blank("en"), ReadOptions("pos", split_documents=True))
        by_text = {
            doc.text: Sample(doc.text, [t.text for t in doc], [t.pos_ == "PROPN" for t in doc])
            for doc in docs
        }
        self._samples = list(by_text.values())
        random.Random(0).shuffle(self._samples)

    def take(self, count: int) -> list[Sample]:
        """The next sentences."""
        if count > len(self._samples):
            raise SystemExit("The file has too few sentences. Use fewer rounds.")
        taken, self._samples = self._samples[:count], self._samples[count:]
        return taken


Runner = Callable[[Sequence[Sample]], Any]


def characters(samples: Sequence[Sample]) -> int:
    """The characters that an LM reads, with a space after each word."""
    return sum(len(word) + 1 for sample in samples for word in sample.words)


def seconds(work: Callable[[], Any]) -> float:
    """The time on the clock that some work takes, including what it left to a GPU."""
    began = time.perf_counter()
    work()
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()
    return time.perf_counter() - began


def peak_megabytes() -> float:
    """Not `ru_maxrss`, which a process inherits from the one that started it."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@cache
def matrix_rate() -> float:
    """The best float32 rate of this machine, in FLOP/s, of NumPy's and ONNX Runtime's."""
    matrix = torch.randn(2048, 2048)
    packed = PackedLinear(matrix, matrix[0], "float32", torch.get_num_threads())
    array = matrix.numpy()
    products = (partial(packed, array), partial(np.matmul, array, array))
    return 2 * 2048**3 / min(seconds(product) for product in products for _ in range(4))


def compare_batches(
    runners: Mapping[str, Runner], supply: Supply, *, rounds: int, size: int, hidden: int | None
) -> None:
    """All runners take turns on each round's new text. The first is the reference."""
    for runner in runners.values():
        runner(supply.take(2))
    batches = [supply.take(size) for _ in range(rounds)]
    times = np.array([[seconds(partial(run, b)) for run in runners.values()] for b in batches])
    samples = [sample for batch in batches for sample in batch]
    # The recurrent products of both directions: all that cannot be looked up.
    operations = 2 * characters(samples) * 2 * 4 * (hidden or 0) ** 2
    for name, own in zip(runners, times.T, strict=True):
        total, ratios = own.sum(), times[:, 0] / own
        share = f" {operations / total / matrix_rate():5.0%} of the matrix rate"
        print(
            f"  {name:14} {characters(samples) / total:8,.0f} chars/s "
            f"{sum(len(s.words) for s in samples) / total:7,.0f} words/s "
            f"{times[:, 0].sum() / total:6.2f}x (rounds {ratios.min():.2f} to {ratios.max():.2f})"
            + (share if hidden and name != "spaCy" else ""),
            flush=True,
        )


def compare_calls(runners: Mapping[str, Runner], supply: Supply, *, calls: int) -> None:
    """One sentence per call. The runners take turns on blocks of ten."""
    for runner in runners.values():
        runner(supply.take(1))
    times: dict[str, list[float]] = {name: [] for name in runners}
    for done in range(0, calls, 10):
        block = supply.take(min(10, calls - done))
        for name, runner in runners.items():
            times[name] += [seconds(partial(runner, [sample])) for sample in block]
    reference = next(iter(times.values()))
    for name, own in times.items():
        median, slow = 1000 * np.percentile(own, [50, 95])
        print(
            f"  {name:14} median {median:7.1f} ms, 95th percentile {slow:7.1f} ms, "
            f"{np.median(reference) / np.median(own):6.2f}x by the median, "
            f"{sum(reference) / sum(own):.2f}x in all",
            flush=True,
        )
