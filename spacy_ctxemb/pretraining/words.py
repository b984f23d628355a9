"""The text of a word-level language model: its sentences, vocabulary and batches."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

from tqdm import tqdm

from ..nn.embed.bilm import END, START
from ..predict.packing import Sentence
from ..text.sentences import split_sentences
from .corpus import ShuffledCorpus
from .distributed import Worker
from .settings import Settings
from .tokens import tokenizer_for

UNKNOWN = "<unk>"
_LONGEST_SENTENCE = 64
# A sample of this many words is enough to find the most frequent words of a larger text.
_WORDS_COUNTED = 5_000_000
_PASSAGES_PER_BLOCK = 2000

Reader = Callable[[Sequence[str]], list[Sentence]]


def sentence_reader(settings: Settings) -> Reader:
    """Returns a function that splits passages into sentences as the layers will see them.

    A long sentence is cut into equal parts.
    """
    tokenizer = tokenizer_for(settings.lang)

    def whole_sentences(passages: Sequence[str]) -> list[list[str]]:
        if not settings.tokenize:
            return [passage.split() for passage in passages]
        found = []
        for doc in map(tokenizer, passages):
            words, edges = [t.text for t in doc], sorted({0, *split_sentences(doc), len(doc)})
            found += [words[start:end] for start, end in pairwise(edges)]
        return found

    def read(passages: Sequence[str]) -> list[Sentence]:
        sentences = []
        for words in filter(None, whole_sentences(passages)):
            size = math.ceil(len(words) / math.ceil(len(words) / _LONGEST_SENTENCE))
            sentences += [tuple(words[i : i + size]) for i in range(0, len(words), size)]
        return sentences

    return read


def _sample(corpus: ShuffledCorpus) -> Iterator[str]:
    return (passage for _, passage in islice(corpus.read(0), corpus.training_passages))


def frequent_words(corpus: ShuffledCorpus, read: Reader, size: int) -> list[str]:
    """The special words, then at most `size` that occur more than once, the commonest first."""
    counts: Counter[str] = Counter()
    passages, total = _sample(corpus), 0
    with tqdm(desc="Counting", unit=" words", unit_scale=True, delay=2) as progress:
        while total < _WORDS_COUNTED and (block := list(islice(passages, _PASSAGES_PER_BLOCK))):
            words = [word for sentence in read(block) for word in sentence]
            counts.update(words)
            total += len(words)
            progress.update(len(words))
    frequent = [word for word, count in counts.most_common(size) if count > 1]
    return list(dict.fromkeys([UNKNOWN, START, END, *frequent]))


def planned_steps(corpus: ShuffledCorpus, settings: Settings, batch_words: int) -> int:
    """Estimate from a sample how many batches the run's passes over the corpus will take."""
    sample = list(islice(_sample(corpus), 1000))
    words = sum(map(len, sentence_reader(settings)(sample)))
    density = words / sum(len(passage) + 1 for passage in sample)
    return math.ceil(settings.epochs * corpus.summary.characters * density / batch_words)


class SentenceBatches:
    """The corpus in batches of whole sentences, without end. Its place can be saved."""

    # The sentences in `_unread` come from the passages between these two positions.
    _start: int
    _position: int
    _unread: list[Sentence]
    _passages: Iterator[tuple[int, str]]

    def __init__(
        self, corpus: ShuffledCorpus, settings: Settings, batch_words: int, worker: Worker
    ) -> None:
        self._worker = worker
        self._corpus, self._seed, self._batch_words = corpus, settings.seed, batch_words
        self._read = sentence_reader(settings)
        self.held_out = self._read(corpus.summary.held_out)
        self.set_place({"start": 0, "left": 0, "position": 0})

    def next(self) -> tuple[list[Sentence], int]:
        """Returns this process's sentences, and the count of words and sentence ends in all."""
        batch: list[Sentence] = []
        words = 0
        while words < self._batch_words or len(batch) < self._worker.world_size:
            if not self._unread:
                self._read_more()
            batch.append(self._unread.pop())
            words += len(batch[-1])
        return batch[self._worker.shard(len(batch))], words + len(batch)

    def _read_more(self) -> None:
        positions, passages = zip(*islice(self._passages, 64), strict=True)
        self._start, self._position = self._position, positions[-1]
        self._unread = self._read(passages)

    def get_place(self) -> dict[str, Any]:
        """The place in the corpus, as values that JSON can hold."""
        return {"start": self._start, "left": len(self._unread), "position": self._position}

    def set_place(self, place: dict[str, Any]) -> None:
        """Go on from a place that `get_place` returned."""
        left = place.get("left", 0)
        self._start = self._position = place["start" if left else "position"]
        self._passages = self._corpus.read(self._seed, self._position)
        # Before release 0.3, a place held the sentences themselves.
        self._unread = list(map(tuple, place.get("unread", ())))
        if left:
            self._read_more()
            del self._unread[left:]
