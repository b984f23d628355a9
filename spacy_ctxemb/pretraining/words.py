"""The text of a word-level language model: its sentences, vocabulary and batches."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any

import numpy as np

from ..io.terminal import progress_bar
from ..nn.embed.bilm import END, START
from ..predict.packing import Sentence, bounded_groups
from ..text.sentences import split_sentences
from .corpus import UNKNOWN, ShuffledCorpus, tokenize
from .distributed import Worker
from .task import Settings

_LONGEST_SENTENCE = 64
# A sample of this many words is enough to find the most frequent words of a larger text.
_WORDS_COUNTED = 5_000_000
_PASSAGES_PER_BLOCK = 2000


@dataclass(frozen=True)
class WordSettings(Settings):
    """The most words that a model predicts, and the words in each step."""

    vocabulary_size: int
    batch_words: int


def read_sentences(passages: Iterable[str], settings: Settings) -> list[Sentence]:
    """Split passages into sentences as the layers will. A long one is cut into equal parts."""
    whole, sentences = [], []
    for passage in passages:
        if settings.tokenize:
            doc = tokenize(passage, settings.lang)
            words, edges = [t.text for t in doc], sorted({0, *split_sentences(doc), len(doc)})
            whole += [words[start:end] for start, end in pairwise(edges)]
        else:
            whole.append(passage.split())
    for words in filter(None, whole):
        size = math.ceil(len(words) / math.ceil(len(words) / _LONGEST_SENTENCE))
        sentences += [tuple(words[i : i + size]) for i in range(0, len(words), size)]
    return sentences


def _sample(corpus: ShuffledCorpus) -> Iterator[str]:
    return (passage for _, passage in islice(corpus.read(0), corpus.training_passages))


def frequent_words(corpus: ShuffledCorpus, settings: WordSettings) -> list[str]:
    """The special words, then a vocabulary of those that occur twice, the commonest first."""
    counts: Counter[str] = Counter()
    passages, total = _sample(corpus), 0
    with progress_bar("Counting", unit=" words", unit_scale=True) as progress:
        while total < _WORDS_COUNTED and (block := list(islice(passages, _PASSAGES_PER_BLOCK))):
            words = [word for sentence in read_sentences(block, settings) for word in sentence]
            counts.update(words)
            total += len(words)
            progress.update(len(words))
    frequent = [word for word, count in counts.most_common(settings.vocabulary_size) if count > 1]
    return list(dict.fromkeys([UNKNOWN, START, END, *frequent]))


def planned_steps(corpus: ShuffledCorpus, settings: WordSettings) -> int:
    """Estimate from a sample how many batches the run's passes over the corpus will take."""
    sample = list(islice(_sample(corpus), 1000))
    words = sum(map(len, read_sentences(sample, settings)))
    density = words / sum(len(passage) + 1 for passage in sample)
    return math.ceil(settings.epochs * corpus.summary.characters * density / settings.batch_words)


class SentenceBatches:
    """The `Batches` of a word-level model: the corpus in whole sentences, without end."""

    def __init__(self, corpus: ShuffledCorpus, settings: WordSettings, worker: Worker) -> None:
        self._corpus, self._settings, self._worker = corpus, settings, worker
        self._held_out = read_sentences(corpus.summary.held_out, settings)
        self._passages = corpus.read(settings.seed)
        # The unread sentences come from the passages between these two positions.
        self._start = self._position = 0
        self._unread: list[Sentence] = []

    def next(self) -> tuple[list[Sentence], int]:
        """Returns this process's sentences, and the count of words and sentence ends in all."""
        batch: list[Sentence] = []
        words = 0
        while words < self._settings.batch_words or len(batch) < self._worker.world_size:
            if not self._unread:
                self._read_more()
            batch.append(self._unread.pop())
            words += len(batch[-1])
        return batch[self._worker.shard(len(batch))], words + len(batch)

    def perplexities(
        self, losses: Callable[[Sequence[Sentence]], list[float]], words_at_once: int
    ) -> list[dict[str, float]]:
        """Score the held-out sentences. `losses` gives each direction's summed cost of some."""
        sizes = [len(sentence) + 1 for sentence in self._held_out]
        found = [losses(self._held_out[group]) for group in bounded_groups(sizes, words_at_once)]
        # A mean loss is capped where a float would overflow.
        return [{"perplexity": math.exp(min(x, 700))} for x in np.sum(found, axis=0) / sum(sizes)]

    def _read_more(self) -> None:
        positions, passages = zip(*islice(self._passages, 64), strict=True)
        self._start, self._position = self._position, positions[-1]
        self._unread = read_sentences(passages, self._settings)

    def get_place(self) -> dict[str, Any]:
        """The place in the corpus, as values that JSON can hold."""
        return {"start": self._start, "left": len(self._unread), "position": self._position}

    def set_place(self, place: Mapping[str, Any]) -> None:
        """Go on from a place that `get_place` returned."""
        left = place.get("left", 0)
        self._start = self._position = place["start" if left else "position"]
        self._passages = self._corpus.read(self._settings.seed, self._position)
        # A run that was stored before release 0.3 holds the sentences themselves.
        self._unread = list(map(tuple, place.get("unread", ())))
        if left:
            self._read_more()
            del self._unread[left:]
