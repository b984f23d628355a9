"""The student's examples: the teacher's shards in random order, with gold data mixed in."""

import random
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc, DocBin
from spacy.training import Example
from spacy.vocab import Vocab, create_vocab

from ...corpora.reader import unannotated
from .shard_file import read_shard
from .shards import Shards

# This many shards are shuffled together, and no more are ever in memory.
_POOL = 8
# Without gold dev data, every tenth text of up to ten shards is held out to measure agreement.
_HELD_SHARDS, _HELD_EVERY, _HELD_WORDS = 10, 10, 2000
# Gold data is repeated until it has this share of the teacher's words, but only so many times.
_GOLD_SHARE, _MOST_REPEATS = 0.25, 3
_SAMPLE_TEXTS = 200


class StudentCorpus:
    """A corpus for spaCy's training loop. Each call is one pass over the text, in a new order.

    holds_out: whether to keep some of the teacher's Docs out of training, for `held_out`.
    """

    def __init__(self, shards: Shards, gold: Sequence[Doc], *, holds_out: bool, seed: int) -> None:
        self.files, self._random = shards.files, random.Random(seed)
        self.gold, self._gold_docs = DocBin(docs=gold), list[Doc]()
        gold_words = sum(map(len, gold))
        self._repeats = min(max(_GOLD_SHARE * shards.words / (gold_words or 1), 1), _MOST_REPEATS)
        self.words = shards.words + gold_words
        largest = sorted(self.files, key=lambda file: -file.stat().st_size)
        self._largest, self._held_files = largest[0], largest[:_HELD_SHARDS] if holds_out else []

    def held_out(self, vocab: Vocab) -> list[Doc]:
        """The teacher's Docs that the student never learns from."""
        return [doc for file in self._held_files for doc in self._divide(file, vocab)[1]]

    def sample(self, vocab: Vocab) -> list[Doc]:
        """The Docs of one shard."""
        return read_shard(self._largest, vocab)

    def __call__(self, nlp: Language) -> Iterator[Example]:
        """One pass over the shards, a few at a time."""
        self._gold_docs = self._gold_docs or list(self.gold.get_docs(nlp.vocab))
        gold = cycle(self._random.sample(self._gold_docs, len(self._gold_docs)))
        files = self._random.sample(self.files, len(self.files))
        pools = -(-len(files) // _POOL)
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
                doc = (
                    unannotated(reference, False)
                    if has_same_tokens
                    else nlp.make_doc(reference.text)
                )
                yield Example(doc, reference)

    def _divide(self, file: Path, vocab: Vocab) -> tuple[list[Doc], list[Doc]]:
        kept, held, words = [], [], 0
        for number, doc in enumerate(read_shard(file, vocab)):
            if file in self._held_files and number % _HELD_EVERY == 1 and words < _HELD_WORDS:
                held.append(doc)
                words += len(doc)
            else:
                kept.append(doc)
        return kept, held


def input_for(nlp: Language, reference: Doc, is_gold: bool) -> Doc:
    """A Doc to score a student on. Gold data keeps its tokens, and a teacher's text does not."""
    return unannotated(reference, True, nlp.vocab) if is_gold else nlp.make_doc(reference.text)


def _vocab_for_a_while(nlp: Language) -> Vocab:
    """A vocabulary that is freed with its Docs, where the pipeline's own would keep every word.

    Layers find static vectors through a Doc's vocabulary, so a pipeline with those lends its own.
    """
    if nlp.vocab.vectors.size:
        return nlp.vocab
    vocab: Vocab = create_vocab(nlp.lang, nlp.Defaults)
    vocab.lookups = nlp.vocab.lookups
    return vocab
