"""The student's examples: the teacher's shards in random order, with gold data mixed in."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc, DocBin
from spacy.training import Example
from spacy.vocab import Vocab

from ...corpora.reader import unannotated
from .shard_file import read_shard
from .shards import Shards

# This many shards are shuffled together, and no more are ever in memory.
_POOL = 8
# Without gold dev data, every tenth text of up to ten shards is held out to measure agreement.
_HELD_SHARDS, _HELD_EVERY, _HELD_WORDS = 10, 10, 2000
# Gold data is repeated until it has this share of the teacher's words, but only so many times.
_GOLD_SHARE, _MOST_REPEATS = 0.25, 3


class StudentCorpus:
    """A corpus for spaCy's training loop. Each call is one pass over the text, in a new order.

    holds_out: whether to keep some of the teacher's Docs out of training, for `held_out`.
    """

    def __init__(self, shards: Shards, gold: Sequence[Doc], *, holds_out: bool, seed: int) -> None:
        self._files, self._random = shards.files, random.Random(seed)
        self._gold, self._gold_docs = DocBin(docs=gold), list[Doc]()
        gold_words = sum(map(len, gold))
        self._repeats = min(max(_GOLD_SHARE * shards.words / (gold_words or 1), 1), _MOST_REPEATS)
        self.words = shards.words + gold_words
        spread = self._files[:: -(-len(self._files) // _HELD_SHARDS)]
        self._held_files = spread if holds_out else []

    def held_out(self, vocab: Vocab) -> list[Doc]:
        """The teacher's Docs that the student never learns from."""
        return [doc for file in self._held_files for doc in self._divide(file, vocab)[1]]

    def __call__(self, nlp: Language) -> Iterator[Example]:
        self._gold_docs = self._gold_docs or list(self._gold.get_docs(nlp.vocab))
        gold = cycle(self._random.sample(self._gold_docs, len(self._gold_docs)))
        files = self._random.sample(self._files, len(self._files))
        pools = -(-len(files) // _POOL)
        for number in range(pools):
            docs = [
                doc for file in files[number::pools] for doc in self._divide(file, nlp.vocab)[0]
            ]
            docs += islice(gold, round(self._repeats * len(self._gold_docs) / pools))
            self._random.shuffle(docs)
            while docs:
                reference = docs.pop()
                yield Example(unannotated(reference, keep_sentences=False), reference)

    def _divide(self, file: Path, vocab: Vocab) -> tuple[list[Doc], list[Doc]]:
        kept, held, words = [], [], 0
        for number, doc in enumerate(read_shard(file, vocab)):
            if file in self._held_files and number % _HELD_EVERY == 1 and words < _HELD_WORDS:
                held.append(doc)
                words += len(doc)
            else:
                kept.append(doc)
        return kept, held
