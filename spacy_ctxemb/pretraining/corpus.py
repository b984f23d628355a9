"""A run's own copy of its text, which can be read in shuffled order with constant memory."""

import heapq
import json
import math
import random
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import count, islice
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from spacy.tokens import Doc

from ..errors import CtxembError
from ..io.terminal import progress_bar
from ..predict.flair import code_points
from ..predict.packing import up_to
from ..text.languages import blank_pipeline

# The subfolder of a checkpoint in which a run keeps what it needs to be resumed.
TRAINING_FOLDER = "training"
UNKNOWN = "<unk>"
MIN_CHARACTERS = 1000
_HELD_OUT_PASSAGES = 2500
_HELD_OUT_CHARACTERS = 250_000
_HELD_OUT_SHARE = 0.05
_TEXT, _OFFSETS, _SUMMARY = "text.bin", "offsets.bin", "corpus.json"
_MOST_WORDS = 50_000
_pipeline = lru_cache(maxsize=1)(blank_pipeline)


def tokenize(passage: str, lang: str) -> Doc:
    """Split a passage as a user's pipeline will, in memory that does not grow with the corpus.

    A pipeline remembers every word that it sees, so it is replaced when it knows too many. A
    memory zone would bound it too, but spaCy's tokenizer caches nothing there and is far slower.
    """
    if len(_pipeline(lang).vocab) > _MOST_WORDS:
        _pipeline.cache_clear()
    return _pipeline(lang).make_doc(passage)


@contextmanager
def reading_run_file(path: Path) -> Iterator[Path]:
    """Turn any fault in reading one of the run's own files into an error that says what to do."""
    try:
        yield path
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise CtxembError(
            f"{path} is damaged, or this machine cannot see it ({error}). To train on from the "
            f"run's weights, pass --init-from {path.parents[1]} and another --output."
        ) from error


@dataclass(frozen=True)
class CorpusSummary:
    """What is known of a corpus without reading it.

    passages: how many there are, the held-out ones included.
    characters: the length of the training passages, with one more for the end of each.
    withheld: whether the `held_out` passages are in the corpus, so that training must skip them.
    """

    passages: int
    characters: int
    character_counts: dict[str, int]
    held_out: list[str]
    withheld: bool


class ShuffledCorpus:
    """The passages in a folder that `spool` has filled."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with reading_run_file(folder / _SUMMARY) as path:
            self.summary = CorpusSummary(**json.loads(path.read_bytes()))
        self._skipped = set(self.summary.held_out if self.summary.withheld else ())
        # The passages lie end to end in one file. The other has the offset of every edge.
        with reading_run_file(folder / _OFFSETS) as path, path.open("rb") as offsets:
            _check_size(path, 8 * (self.summary.passages + 1))
            offsets.seek(8 * self.summary.passages)
            (text_bytes,) = struct.unpack("<Q", offsets.read(8))
        with reading_run_file(folder / _TEXT) as path:
            _check_size(path, text_bytes)

    @property
    def training_passages(self) -> int:
        """About how many passages one pass of `read` gives."""
        return max(1, self.summary.passages - len(self._skipped))

    def read(self, seed: int, start: int = 0) -> Iterator[tuple[int, str]]:
        """Yield passages without end, in a new order on each pass.

        Each comes after a number, which as `start` resumes the reading behind that passage.
        """
        total = self.summary.passages
        with (
            (self.folder / _TEXT).open("rb", buffering=0) as text,
            (self.folder / _OFFSETS).open("rb", buffering=0) as offsets,
        ):
            for epoch in count(start // total):
                first, stride = _walk(total, random.Random(f"{seed} {epoch}"))
                for position in range(max(start, epoch * total), (epoch + 1) * total):
                    offsets.seek(8 * ((first + position * stride) % total))
                    begin, end = struct.unpack("<2Q", offsets.read(16))
                    text.seek(begin)
                    passage = text.read(end - begin).decode()
                    if passage not in self._skipped:
                        yield position + 1, passage


def has_corpus(folder: Path) -> bool:
    """Whether `spool` has filled a folder."""
    return (folder / _SUMMARY).exists()


def remove_corpus(folder: Path) -> None:
    """Delete all that `spool` wrote."""
    for name in (_SUMMARY, _TEXT, _OFFSETS):
        (folder / name).unlink(missing_ok=True)


def _check_size(path: Path, expected: int) -> None:
    if (size := path.stat().st_size) != expected:
        raise ValueError(f"it has {size:,} bytes, and {expected:,} were written")


def _walk(total: int, generator: random.Random) -> tuple[int, int]:
    """Returns a start and a stride that visit every passage once.

    A stored permutation would need memory. A stride near the golden section spreads any run of
    steps evenly over the whole corpus.
    """
    stride = int(total * (math.sqrt(5) - 1) / 2) + generator.randrange(math.isqrt(total) + 1)
    while math.gcd(stride, total) != 1:
        stride += 1
    return generator.randrange(total), stride


def spool(
    passages: Iterable[str], folder: Path, *, name: str, held_out: Iterable[str] | None = None
) -> ShuffledCorpus:
    """Copy passages into `folder`. Without `held_out`, choose some of them to hold out.

    name: what error messages call the text.
    """
    given = None if held_out is None else list(up_to(held_out, _HELD_OUT_CHARACTERS))
    if given == []:
        raise CtxembError("The validation file holds no text.")
    folder.mkdir(exist_ok=True)
    counts = np.zeros(0x110000, dtype=np.int64)
    sample, total, stream = _LowestHashes(), 0, iter(passages)
    with (
        (folder / _TEXT).open("wb") as text,
        (folder / _OFFSETS).open("wb") as offsets,
        progress_bar("Reading", unit=" chars", unit_scale=True) as progress,
    ):
        offsets.write(struct.pack("<Q", 0))
        while block := list(islice(stream, 2000)):
            encoded = [passage.encode() for passage in block]
            offsets.write((text.tell() + np.cumsum([len(e) for e in encoded])).astype("<u8").data)
            text.write(joined := b"".join(encoded))
            found = np.bincount(code_points(joined.decode()))
            counts[: len(found)] += found
            for passage in encoded:
                sample.add(passage)
            total += len(block)
            progress.update(int(found.sum()))
    characters = int(counts.sum()) + total
    if characters < MIN_CHARACTERS:
        raise CtxembError(
            f"{name}: {characters} characters of text are too few. Pretraining needs at least "
            f"{MIN_CHARACTERS:,}, and millions to be of use."
        )
    chosen, mass = sample.choose(min(_HELD_OUT_CHARACTERS, int(characters * _HELD_OUT_SHARE)))
    withheld = given is None and mass <= characters // 2
    summary = CorpusSummary(
        passages=total,
        characters=characters - mass if withheld else characters,
        character_counts={chr(point): int(counts[point]) for point in np.flatnonzero(counts)},
        held_out=given or chosen,
        withheld=withheld,
    )
    (folder / _SUMMARY).write_text(json.dumps(asdict(summary)), encoding="ascii")
    return ShuffledCorpus(folder)


class _LowestHashes:
    """An even sample of distinct passages, with a count of each one's repeats.

    The choice depends only on a passage's content, so its repeats are held out with it.
    """

    def __init__(self) -> None:
        self._heap: list[tuple[int, bytes]] = []
        self._repeats: Counter[bytes] = Counter()

    def add(self, passage: bytes) -> None:
        if passage not in self._repeats:
            entry = (-zlib.crc32(passage), passage)
            if len(self._heap) < _HELD_OUT_PASSAGES:
                heapq.heappush(self._heap, entry)
            elif entry > self._heap[0]:
                del self._repeats[heapq.heapreplace(self._heap, entry)[1]]
            else:
                return
        self._repeats[passage] += 1

    def choose(self, budget: int) -> tuple[list[str], int]:
        """Returns at least one passage, and the characters that they and their repeats make up."""
        masses = {
            passage.decode(): (len(passage.decode()) + 1) * self._repeats[passage]
            for _, passage in sorted(self._heap, reverse=True)
        }
        chosen, total = [], 0
        for passage, mass in masses.items():
            if total + mass <= budget:
                chosen.append(passage)
                total += mass
        chosen = chosen or [min(masses, key=masses.__getitem__)]
        return chosen, sum(masses[passage] for passage in chosen)
