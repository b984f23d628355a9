"""The text of a word-level language model: its sentences, vocabulary and batches."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

from tqdm import tqdm

from ..nn.embed.bilm import END, START
from ..runtime.packing import Sentence
from ..text.languages import blank_pipeline
from ..text.sentences import split_sentences
from .corpus import ShuffledCorpus
from .distributed import Team
from .settings import Settings

UNKNOWN = "<unk>"
_LONGEST_SENTENCE = 64
# The most frequent words of a larger text are those of a sample this large.
_WORDS_COUNTED = 5_000_000
_PASSAGES_PER_ZONE = 2000

Reader = Callable[[Sequence[str]], list[Sentence]]


def sentence_reader(settings: Settings) -> Reader:
    """Passages to sentences, as the layers will see them. A long one is cut into equal parts."""
    nlp = blank_pipeline(settings.lang)

    def whole_sentences(passages: Sequence[str]) -> list[list[str]]:
        if not settings.tokenize:
            return [passage.split() for passage in passages]
        found = []
        with nlp.memory_zone():  # Or the vocabulary would grow with the corpus.
            for doc in map(nlp.tokenizer, passages):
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
        while total < _WORDS_COUNTED and (block := list(islice(passages, _PASSAGES_PER_ZONE))):
            words = [word for sentence in read(block) for word in sentence]
            counts.update(words)
            total += len(words)
            progress.update(len(words))
    frequent = [word for word, count in counts.most_common(size) if count > 1]
    return list(dict.fromkeys([UNKNOWN, START, END, *frequent]))


def planned_steps(corpus: ShuffledCorpus, settings: Settings, batch_words: int) -> int:
    sample = list(islice(_sample(corpus), 1000))
    words = sum(map(len, sentence_reader(settings)(sample)))
    density = words / sum(len(passage) + 1 for passage in sample)
    return math.ceil(settings.epochs * corpus.summary.characters * density / batch_words)


class SentenceBatches:
    """The corpus in batches of whole sentences, without end. Its place can be saved."""

    _position: int
    _unread: list[Sentence]
    _passages: Iterator[tuple[int, str]]

    def __init__(
        self, corpus: ShuffledCorpus, settings: Settings, batch_words: int, team: Team
    ) -> None:
        self._team = team
        self._corpus, self._seed, self._batch_words = corpus, settings.seed, batch_words
        self._read = sentence_reader(settings)
        self.held_out = self._read(corpus.summary.held_out)
        self.set_place({"position": 0, "unread": []})

    def next(self) -> tuple[list[Sentence], int]:
        """This process's sentences, and the words and sentence ends of the whole batch."""
        batch: list[Sentence] = []
        words = 0
        while words < self._batch_words or len(batch) < self._team.size:
            if not self._unread:
                positions, passages = zip(*islice(self._passages, 64), strict=True)
                self._position, self._unread = positions[-1], self._read(passages)
            batch.append(self._unread.pop())
            words += len(batch[-1])
        return batch[self._team.own(len(batch))], words + len(batch)

    def get_place(self) -> dict[str, Any]:
        return {"position": self._position, "unread": self._unread}

    def set_place(self, place: dict[str, Any]) -> None:
        self._position = place["position"]
        self._unread = list(map(tuple, place["unread"]))
        self._passages = self._corpus.read(self._seed, self._position)
