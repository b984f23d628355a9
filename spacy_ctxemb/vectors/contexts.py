"""Making the (word, context) pairs that `pair_trainer` learns from.

The text is read once, and kept on disk as word ids, in parts that each pass shuffles.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

import numpy as np

from ..predict.packing import Floats, Indices, up_to
from .pair_trainer import Pairs, PairSource
from .settings import VectorSettings
from .texts import Aligned

_PART_WORDS = 200_000


class _Vocabulary:
    """Gives words ids in the order of their first use, and counts them."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = defaultdict(count().__next__)
        self._counts = np.zeros(0, np.int64)

    def add(self, words: Iterable[str]) -> Indices:
        ids = np.fromiter(map(self._ids.__getitem__, words), np.int64)
        counts = np.bincount(ids, minlength=len(self._ids))
        counts[: len(self._counts)] += self._counts
        self._counts = counts
        return ids

    def finish(self, settings: VectorSettings) -> None:
        """Set the frequent `words` and their `counts`, and each id's `rank` among them.

        `kept` is each id's chance to survive subsampling, by word2vec's formula.
        """
        settings.check_counts(self._counts)
        order = np.argsort(-self._counts, kind="stable")
        self.rank, frequent = np.argsort(order), self._counts >= settings.min_count
        names, order = list(self._ids), order[: frequent.sum()]
        self.words, self.counts = [names[i] for i in order], self._counts[order]
        ratio = (settings.sample or 1.0) * self.counts.sum() / self._counts
        self.kept = (np.sqrt(ratio) + ratio) * frequent

    def survivors(self, ids: Indices, generator: np.random.Generator) -> np.ndarray:
        """Draw which of the words survive subsampling, as a mask."""
        return np.asarray(generator.random(len(ids)) < self.kept[ids])


class _Parts:
    """Arrays of ids on disk, in one file for each block of text."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.count = folder, 0

    def add(self, *arrays: np.ndarray) -> None:
        np.savez(self._folder / f"{self.count}.npz", *(array.astype("i4") for array in arrays))
        self.count += 1

    def read(self, generator: np.random.Generator) -> Iterator[list[Indices]]:
        for number in generator.permutation(self.count):
            with np.load(self._folder / f"{number}.npz") as arrays:
                yield [array.astype(np.int64) for array in arrays.values()]


def _blocks(items: Iterable[Aligned]) -> Iterator[list[Aligned]]:
    stream = iter(items)
    while block := list(up_to(stream, _PART_WORDS, lambda item: len(item[0]) + len(item[1]))):
        yield block


def window_source(
    items: Iterable[Aligned], folder: Path, settings: VectorSettings, *, tfidf: bool = False
) -> PairSource:
    """Pair each word with its neighbours, and those of its aligned word (Luong et al. 2015).

    tfidf: instead, the neighbours' mean predicts the word, each weighted by its rarity over lines.
    """
    vocabulary, parts, lines = _Vocabulary(), _Parts(folder), 0
    for block in _blocks(items):
        sentences = [sentence for item in block for sentence in item[:2]]
        lengths = np.fromiter(map(len, sentences), np.int64)
        starts = (np.cumsum(lengths) - lengths).reshape(-1, 2)
        links = [np.array(item[2], np.int64).reshape(-1, 2) for item in block]
        links = [own + start for own, start in zip(links, starts, strict=True)]
        ids = vocabulary.add(word for sentence in sentences for word in sentence)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        parts.add(ids, owners, np.concatenate(links))
        lines += len(block)
    vocabulary.finish(settings)
    idf = _idf(parts, vocabulary, lines) if tfidf else None

    def read(generator: np.random.Generator) -> Iterator[Pairs]:
        for ids, owners, links in parts.read(generator):
            ranks, kept = vocabulary.rank[ids], vocabulary.survivors(ids, generator)
            places = np.flatnonzero(kept)
            around = _neighbours(ranks, owners, places, places, settings.window, generator)
            if idf is not None:
                weights = idf[around] * (around >= 0)
                totals = weights.sum(axis=1, keepdims=True)
                used = totals[:, 0] > 0
                yield Pairs(around[used].clip(0), ranks[places][used], weights[used] / totals[used])
                continue
            words, others = np.concatenate([links, links[:, ::-1]]).T
            words, others = words[kept[words]], others[kept[words]]
            across = _neighbours(ranks, owners, places, others, settings.window, generator)
            contexts = np.concatenate([around, across])
            centres = np.repeat(ranks[np.append(places, words)], (contexts >= 0).sum(axis=1))
            yield Pairs(centres[:, None], contexts[contexts >= 0])

    rate = 0.05 if tfidf else 0.025
    return PairSource(vocabulary.words, vocabulary.counts, parts.count, read, learning_rate=rate)


def _neighbours(
    ranks: Indices,
    owners: Indices,
    places: Indices,
    centres: Indices,
    window: int,
    generator: np.random.Generator,
) -> Indices:
    """The kept words around each centre, out to a random distance.

    Returns their ranks as (centres, 2 x window), with -1 where there is none.
    """
    steps = np.arange(window)
    before = places.searchsorted(centres)[:, None] - 1 - steps
    after = places.searchsorted(centres, side="right")[:, None] + steps
    index = np.concatenate([before, after], axis=1)
    is_near = np.tile(steps, 2) <= generator.integers(window, size=(len(centres), 1))
    found = places.take(index, mode="clip") if len(places) else index
    is_near &= (index >= 0) & (index < len(places)) & (owners[found] == owners[centres, None])
    return np.where(is_near, ranks[found], -1)


def _idf(parts: _Parts, vocabulary: _Vocabulary, lines: int) -> Floats:
    size = len(vocabulary.rank)
    frequencies = np.zeros(size)
    for ids, owners, _ in parts.read(np.random.default_rng(0)):
        once_per_line = np.unique(owners * size + vocabulary.rank[ids]) % size
        frequencies += np.bincount(once_per_line, minlength=size)
    return (np.log((1 + lines) / (1 + frequencies)) + 1).astype(np.float32)


def explicit_source(
    sentences: Iterable[tuple[list[str], list[str]]], folder: Path, settings: VectorSettings
) -> PairSource:
    """Take pairs as they are given: for each sentence, a list of words and one of contexts."""
    words, contexts, parts = _Vocabulary(), _Vocabulary(), _Parts(folder)
    for block in _blocks((own, theirs, ()) for own, theirs in sentences):
        word_ids = words.add(word for own, _, _ in block for word in own)
        parts.add(word_ids, contexts.add(context for _, theirs, _ in block for context in theirs))
    words.finish(settings)
    contexts.finish(settings)

    def read(generator: np.random.Generator) -> Iterator[Pairs]:
        for own, theirs in parts.read(generator):
            kept = words.survivors(own, generator) & (contexts.kept[theirs] > 0)
            yield Pairs(words.rank[own[kept], None], contexts.rank[theirs[kept]])

    return PairSource(words.words, contexts.counts, parts.count, read, learning_rate=0.05)
