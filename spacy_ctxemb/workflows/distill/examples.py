"""The student's examples: the teacher's shards in random order, with gold data mixed in."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from math import ceil
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc, DocBin
from spacy.training import Example
from spacy.vocab import Vocab, create_vocab

from ...corpora.reader import unannotated
from .shards import Shards, read_shard

# This many shards are shuffled together, and no more are ever in memory.
_POOL = 8
# Without gold dev data, every tenth text of up to ten shards is held out to measure agreement.
_HELD_SHARDS, _HELD_EVERY, _HELD_WORDS = 10, 10, 2000
# Gold data is repeated until it has this share of the teacher's words, but only so many times.
_GOLD_SHARE, _MOST_REPEATS = 0.25, 3
_SAMPLE_TEXTS = 200


class StudentCorpus:
    """A corpus for spaCy's training loop. Each call is one pass over the text, in a new order.

    dev: gold Docs to score on. Without any, some of the teacher's are kept out of training for it.
    """

    def __init__(
        self, shards: Shards, gold: Sequence[Doc], dev: Sequence[Doc], vocab: Vocab, seed: int
    ) -> None:
        self.files, self._random = shards.files, random.Random(seed)
        self.gold, self._gold_docs = DocBin(docs=gold), list[Doc]()
        gold_words = sum(map(len, gold))
        self._repeats = min(max(_GOLD_SHARE * shards.words / (gold_words or 1), 1), _MOST_REPEATS)
        self.words = shards.words + gold_words
        largest = sorted(self.files, key=lambda file: -file.stat().st_size)
        self._largest, self._held_files = largest[0], [] if dev else largest[:_HELD_SHARDS]
        self.is_dev_gold = bool(dev)
        self.dev = dev or [doc for file in self._held_files for doc in self._divide(file, vocab)[1]]

    def dev_examples(self, nlp: Language) -> Iterator[Example]:
        """Gold data keeps its tokens, and the teacher's text gets the student's own."""
        for doc in self.dev:
            if self.is_dev_gold:
                yield Example(unannotated(doc, True, nlp.vocab), doc)
            else:
                yield Example(nlp.make_doc(doc.text), doc)

    def sample(self, vocab: Vocab) -> list[Doc]:
        """The Docs of one shard."""
        return read_shard(self._largest, vocab)

    def __call__(self, nlp: Language) -> Iterator[Example]:
        """One pass over the shards, a few at a time."""
        self._gold_docs = self._gold_docs or list(self.gold.get_docs(nlp.vocab))
        gold = cycle(self._random.sample(self._gold_docs, len(self._gold_docs)))
        files = self._random.sample(self.files, len(self.files))
        pools = ceil(len(files) / _POOL)
        has_same_tokens = all(
            [token.text for token in doc] == [token.text for token in nlp.make_doc(doc.text)]
            for doc in self.sample(_vocab_for_a_while(nlp))[:_SAMPLE_TEXTS]
        )
        for number in range(pools):
            vocab = _vocab_for_a_while(nlp)
            docs = [doc for file in files[number::pools] for doc in self._divide(file, vocab)[0]]
            docs += islice(gold, round(self._repeats * len(self._gold_docs) / pools))
            self._random.shuffle(docs)
            while docs:
                reference = docs.pop()
                # The student must learn on the tokens that its own tokenizer will give it.
                if has_same_tokens:
                    yield Example(unannotated(reference, False), reference)
                else:
                    yield Example(nlp.make_doc(reference.text), reference)

    def _divide(self, file: Path, vocab: Vocab) -> tuple[list[Doc], list[Doc]]:
        """The Docs of a shard that the student learns from, and those that are held out."""
        kept, held, words = [], [], 0
        for number, doc in enumerate(read_shard(file, vocab)):
            if file in self._held_files and number % _HELD_EVERY == 1 and words < _HELD_WORDS:
                held.append(doc)
                words += len(doc)
            else:
                kept.append(doc)
        return kept, held


def _vocab_for_a_while(nlp: Language) -> Vocab:
    """A vocabulary that is freed with its Docs, where the pipeline's own would keep every word.

    Layers find static vectors through a Doc's vocabulary, so a pipeline with those lends its own.
    """
    if nlp.vocab.vectors.size:
        return nlp.vocab
    vocab: Vocab = create_vocab(nlp.lang, nlp.Defaults)
    vocab.lookups = nlp.vocab.lookups
    return vocab
