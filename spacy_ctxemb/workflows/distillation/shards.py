"""The teacher's labels on disk, in shards, so that each text is labelled only once."""

import hashlib
import json
import random
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import median

from spacy.tokens import Doc
from tqdm import tqdm

from ...corpora.summary import labels_of
from ...errors import CtxembError
from ...text.sentences import split_sentences
from .raw_text import RawText
from .repeats import DevRepeats
from .shard_file import SHARD_NAME, read_annotated, survey_shard, write_shard
from .teacher import Teacher

# About 20,000 words, which a slow teacher labels in half a minute.
_SHARD_CHARACTERS = 100_000
_BATCH_CHARACTERS = 20_000
_LEAST_TEXTS = 10
_ATTRIBUTES = {"spans": ["ENT_IOB", "ENT_TYPE"], "tags": ["TAG", "POS"], "categories": []}


@dataclass
class Shards:
    """The labelled text of one run.

    texts, words: how much it is. repeats: how many texts were left out for repeating the dev data.
    reused: how many of the files an earlier run wrote. labels: those that occur.
    """

    files: list[Path] = field(default_factory=list)
    texts: int = 0
    words: int = 0
    repeats: int = 0
    reused: int = 0
    labels: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        lines = [f"The teacher has labelled {self.texts:,} texts, with {self.words:,} words."]
        if self.reused:
            lines.append(
                f"{self.reused:,} of the {len(self.files):,} shards are from an earlier run."
            )
        if self.repeats:
            lines.append(f"{self.repeats:,} texts repeat the dev data, and were left out.")
        return " ".join(lines)


class ShardWriter:
    """Has the teacher label text into a folder, and skips the shards that are there already.

    A shard is named by a hash of all that decides its content. So a rerun with more text, or with
    another student, reuses whatever it can, and never reuses what is out of date.

    identity: changes with the teacher's weights.
    gold: texts like those that the student will get. dev: the texts that must be left out.
    """

    def __init__(
        self,
        folder: Path,
        teacher: Teacher,
        identity: str,
        gold: Sequence[Doc],
        dev: Sequence[Doc],
    ) -> None:
        self._folder, self._teacher, self._repeats = folder, teacher, DevRepeats(dev)
        is_cut_like_gold = gold and teacher.annotation == "categories"
        self._typical_words = round(median(map(len, gold))) if is_cut_like_gold else None
        settings = teacher.nlp.lang, teacher.task, teacher.own_labels, teacher.renamed
        self._salt = json.dumps([identity, *settings, self._typical_words]).encode()
        self._shards = Shards()

    def write(self, raw: RawText, encoding: str, *, reuse: bool, quiet: bool) -> Shards:
        """Label all of the text. Only one shard is in memory at a time."""
        self._may_reuse = reuse
        for file in tqdm(raw.annotated, "Reading labels", unit=" files", delay=2, disable=quiet):
            with self._teacher.nlp.memory_zone():
                self._adopt(file)
        total = raw.characters(encoding)
        settings = {"unit": " characters", "unit_scale": True, "delay": 1, "mininterval": 1}
        with tqdm(desc="Labelling", total=total, disable=quiet, **settings) as bar:
            for texts in _into_shards(self._without_repeats(raw.passages(encoding))):
                if not self._reuse(file := self._file_for(texts)):
                    with self._teacher.nlp.memory_zone():
                        self._store(file, list(self._labelled(texts, bar)))
                elif bar.total:
                    # Work that is skipped must not count towards the speed, or the time left.
                    bar.total = max(bar.n + 1, bar.total - sum(map(len, texts)) - len(texts))
            bar.total = bar.n
        if self._shards.texts < _LEAST_TEXTS:
            left_out = " that does not repeat the dev data" if self._shards.repeats else ""
            raise CtxembError(
                f"There is too little raw text{left_out}. Give one text on each line."
            )
        return self._shards

    def _without_repeats(self, texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            if text in self._repeats:
                self._shards.repeats += 1
            else:
                yield text

    def _labelled(self, texts: list[str], bar: tqdm) -> Iterator[Doc]:
        for batch in _bounded(texts, _BATCH_CHARACTERS):
            docs = map(self._teacher.nlp.make_doc, batch)
            yield from self._teacher.label([part for doc in docs for part in self._parts(doc)])
            bar.update(sum(map(len, batch)) + len(batch))

    def _parts(self, doc: Doc) -> list[Doc]:
        """A class is one label for a whole text, so long texts are cut to give more labels.

        The parts are runs of sentences, about as long as the texts that the student will get.
        Where that is not known, half of the texts stay whole and half are cut into sentences.
        """
        if self._teacher.annotation != "categories":
            return [doc]
        length = self._typical_words or random.Random(doc.text).choice([1, len(doc)])
        cuts = [0]
        for start in split_sentences(doc):
            if min(start - cuts[-1], len(doc) - start) >= max(3, length / 2):
                cuts.append(start)
        if len(cuts) == 1:
            return [doc]
        parts = (doc[start:end].text for start, end in pairwise([*cuts, len(doc)]))
        return list(map(self._teacher.nlp.make_doc, parts))

    def _adopt(self, source: Path) -> None:
        """Take the labels that `ctxemb annotate` wrote, without running the teacher."""
        docs = read_annotated(source, self._teacher.nlp.vocab)
        if docs and not any(map(self._is_labelled, docs)):
            raise CtxembError(
                f"{source} holds no labels for --task {self._teacher.task}. Give raw text, or what "
                "`ctxemb annotate` made of it with this teacher."
            )
        kept = [doc for doc in docs if len(doc) and doc.text not in self._repeats]
        self._shards.repeats += sum(map(bool, docs)) - len(kept)
        names = [hashlib.sha256(source.read_bytes()).hexdigest(), *(doc.text for doc in kept)]
        if kept and not self._reuse(file := self._file_for(names)):
            self._store(file, list(map(self._teacher.as_gold, kept)))

    def _is_labelled(self, doc: Doc) -> bool:
        teacher = self._teacher
        if teacher.annotation == "categories":
            return doc.cats.keys() >= set(teacher.own_labels)
        if teacher.target == "spans":
            return teacher.spans_key in doc.spans
        return doc.has_annotation({"ents": "ENT_IOB", "tag": "TAG", "pos": "POS"}[teacher.target])

    def _file_for(self, texts: list[str]) -> Path:
        digest = hashlib.sha256(self._salt + "\n".join(texts).encode()).hexdigest()
        return self._folder / SHARD_NAME.format(digest[:24])

    def _reuse(self, file: Path) -> bool:
        if not (self._may_reuse and file.exists()):
            return False
        try:
            self._count(file, *survey_shard(file))
        except CtxembError:
            return False  # A damaged shard is written again.
        self._shards.reused += 1
        return True

    def _store(self, file: Path, docs: list[Doc]) -> None:
        labels = sorted({label for doc in docs for label in labels_of(doc, self._teacher.task)})
        write_shard(file, docs, _ATTRIBUTES[self._teacher.annotation], labels)
        self._count(file, list(map(len, docs)), labels)

    def _count(self, file: Path, lengths: list[int], labels: list[str]) -> None:
        self._shards.labels.update(labels)
        self._shards.files.append(file)
        self._shards.texts += len(lengths)
        self._shards.words += sum(lengths)


def _into_shards(texts: Iterable[str]) -> Iterator[list[str]]:
    """A text's own hash says whether a shard ends there, so added text moves no other boundary."""
    shard, size = [], 0
    for text in texts:
        shard.append(text)
        size += len(text)
        is_end = zlib.crc32(text.encode()) % _SHARD_CHARACTERS < len(text)
        if (is_end and size >= _SHARD_CHARACTERS / 10) or size >= 3 * _SHARD_CHARACTERS:
            yield shard
            shard, size = [], 0
    if shard:
        yield shard


def _bounded(texts: Iterable[str], characters: int) -> Iterator[list[str]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text)) >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
