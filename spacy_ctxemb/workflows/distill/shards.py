"""The teacher's labels on disk, in shards, so that each text is labelled only once.

A shard is named by a hash of all that decides its content. So a rerun with more text, or with
another student, reuses whatever it can, and never reuses what is out of date.
"""

import hashlib
import json
import random
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import median

import numpy as np
import srsly
from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab
from tqdm import tqdm

from ...errors import CtxembError
from ...io.atomic import write_atomically
from ...io.terminal import progress_bar
from ...pipeline.soft_tags import get_soft_tags, set_soft_tags
from ...text.sentences import split_sentences
from ..raw_text import RawText
from .teacher import Teacher

# `spacy package` leaves out files that begin with a dot, and so never ships the raw text.
SHARD_NAME = ".{}.shard"
# About 20,000 words, which a slow teacher labels in half a minute.
_SHARD_CHARACTERS = 100_000
_BATCH_CHARACTERS = 20_000
_LEAST_TEXTS = 10
# A shorter sentence, such as "Thank you very much", turns up in other texts by chance.
_TELLING_LENGTH = 30
_WORD = re.compile(r"\w+")


class Shards:
    """The labelled text of one run, in a folder.

    identity: changes with the teacher's weights.
    gold: texts like those that the student will get. dev: the texts that must be left out.

    `write` fills in `files`, the `labels` that occur, and the counts of `texts`, of `words`, of
    the `repeats` of the dev data, and of the files `reused` from an earlier run.
    """

    def __init__(
        self, folder: Path, teacher: Teacher, identity: str, gold: Sequence[Doc], dev: Sequence[Doc]
    ) -> None:
        self._folder, self._teacher, self._dev = folder, teacher, DevRepeats(dev)
        self._typical_words = round(median(map(len, gold))) if gold and not teacher.target else None
        settings = teacher.nlp.lang, teacher.task.name, teacher.own_labels, teacher.renamed
        self._salt = json.dumps([identity, *settings, self._typical_words]).encode()
        self.files: list[Path] = []
        self.labels: set[str] = set()
        self.texts = self.words = self.repeats = self.reused = 0

    def __str__(self) -> str:
        told = f"The teacher has labelled {self.texts:,} texts, with {self.words:,} words."
        if self.reused:
            told += f" {self.reused:,} of the {len(self.files):,} shards are from an earlier run."
        if self.repeats:
            told += f" {self.repeats:,} texts repeat the dev data, and were left out."
        return told

    def write(self, raw: RawText, encoding: str, *, reuse: bool, quiet: bool) -> None:
        """Label all of the text. Only one shard is in memory at a time."""
        for file in progress_bar(None if quiet else "Reading labels", raw.annotated, unit=" files"):
            with self._teacher.nlp.memory_zone():
                self._adopt(file, reuse)
        title, total = None if quiet else "Labelling", raw.characters(encoding)
        with progress_bar(title, total=total, unit=" characters", unit_scale=True) as bar:
            for texts in _runs(filter(self._is_new, raw.passages(encoding)), _ends_shard):
                with self._teacher.nlp.memory_zone():
                    was_there = self._add(texts, self._labelled(texts, bar), reuse)
                if was_there and bar.total:
                    # Work that is skipped must not count towards the speed, or the time left.
                    bar.total = max(bar.n + 1, bar.total - sum(map(len, texts)) - len(texts))
            bar.total = bar.n
        if self.texts < _LEAST_TEXTS:
            left_out = " that does not repeat the dev data" if self.repeats else ""
            raise CtxembError(
                f"There is too little raw text{left_out}. Give one text on each line."
            )

    def _is_new(self, text: str) -> bool:
        is_repeat = text in self._dev
        self.repeats += is_repeat
        return not is_repeat

    def _labelled(self, texts: list[str], bar: tqdm) -> Iterator[Doc]:
        for batch in _runs(texts, lambda _, size: size >= _BATCH_CHARACTERS):
            docs = map(self._teacher.nlp.make_doc, batch)
            yield from self._teacher.label([part for doc in docs for part in self._parts(doc)])
            bar.update(sum(map(len, batch)) + len(batch))

    def _parts(self, doc: Doc) -> list[Doc]:
        """A class is one label for a whole text, so a classifier gets long texts cut into several.

        The parts are runs of sentences, about as long as the texts that the student will get.
        Where that is not known, half of the texts stay whole and half are cut into sentences.
        """
        if self._teacher.target:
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

    def _adopt(self, source: Path, reuse: bool) -> None:
        """Take the labels that `ctxemb annotate` wrote, without running the teacher."""
        docs = read_shard(source, self._teacher.nlp.vocab)
        if docs and not any(map(self._teacher.has_labelled, docs)):
            raise CtxembError(
                f"{source} holds no labels for --task {self._teacher.task.name}. Give raw text, or "
                "what `ctxemb annotate` made of it with this teacher."
            )
        if kept := [doc for doc in docs if len(doc) and self._is_new(doc.text)]:
            names = [hashlib.sha256(source.read_bytes()).hexdigest(), *(doc.text for doc in kept)]
            self._add(names, map(self._teacher.as_gold, kept), reuse)

    def _add(self, names: list[str], labelled: Iterator[Doc], reuse: bool) -> bool:
        """Add a shard, and return whether an earlier run wrote it. Then `labelled` is not read."""
        digest = hashlib.sha256(self._salt + "\n".join(names).encode()).hexdigest()
        file, docs = self._folder / SHARD_NAME.format(digest[:24]), []
        if reuse and file.exists():
            with suppress(CtxembError):  # A damaged shard is written again.
                docs = read_shard(file, self._teacher.nlp.vocab)
        if not (was_there := bool(docs)):
            _write_shard(file, docs := list(labelled), self._teacher)
        self.files.append(file)
        self.labels.update(label for doc in docs for label in self._teacher.labels_in(doc))
        self.texts += len(docs)
        self.words += sum(map(len, docs))
        self.reused += was_there
        return was_there


def _write_shard(file: Path, docs: Sequence[Doc], teacher: Teacher) -> None:
    """Store the Docs' words and the teacher's answers, as a `DocBin` with any soft tags beside it.

    Those are one array, because a `DocBin` takes milliseconds for the user data of each Doc.
    """
    attributes = ["ENT_IOB", "ENT_TYPE"] if teacher.finds_spans else ["TAG", "POS"]
    store = DocBin(["ORTH", *attributes] if teacher.target else ["ORTH"], docs=docs)
    content: dict[str, object] = {"docs": store.to_bytes()}
    if soft := [each for doc in docs if (each := get_soft_tags(doc))]:
        probabilities = np.concatenate([each.probabilities for each in soft])
        content |= {"tags": list(soft[0].tags), "probabilities": probabilities}
    write_atomically(file, srsly.msgpack_dumps(content))


def read_shard(file: Path, vocab: Vocab) -> list[Doc]:
    """The Docs of one of these shards, or of a `.spacy` or JSONL file from `ctxemb annotate`."""
    try:
        if file.suffix == ".jsonl":
            return [Doc(vocab).from_json(record) for record in srsly.read_jsonl(file)]
        if file.suffix == ".spacy":
            return list(DocBin().from_disk(file).get_docs(vocab))
        content = srsly.msgpack_loads(file.read_bytes())
        docs = list(DocBin().from_bytes(content["docs"]).get_docs(vocab))
        if "tags" in content:
            parts = np.split(content["probabilities"], np.cumsum([len(doc) for doc in docs])[:-1])
            for doc, probabilities in zip(docs, parts, strict=True):
                set_soft_tags(doc, content["tags"], probabilities)
    except (ValueError, KeyError, TypeError, IndexError, zlib.error) as error:
        raise CtxembError(f"{file} is damaged. Delete it, and run again with --resume.") from error
    return docs


def _ends_shard(text: str, size: int) -> bool:
    """A text's own hash says whether a shard ends there, so added text moves no other boundary."""
    is_end = zlib.crc32(text.encode()) % _SHARD_CHARACTERS < len(text)
    return (is_end and size >= _SHARD_CHARACTERS / 10) or size >= 3 * _SHARD_CHARACTERS


def _runs(texts: Iterable[str], is_last: Callable[[str, int], bool]) -> Iterator[list[str]]:
    """is_last: takes a text and the characters of its run so far, and says if the run ends."""
    run, size = [], 0
    for text in texts:
        run.append(text)
        size += len(text)
        if is_last(text, size):
            yield run
            run, size = [], 0
    if run:
        yield run


class DevRepeats:
    """Says whether a text is a dev text, or holds one of the dev data's longer sentences.

    A student would learn the answers from such a text.
    Letter case, punctuation and spaces do not count, so tokenised and raw text compare alike.
    """

    def __init__(self, dev: Iterable[Doc]) -> None:
        self._whole: set[str] = set()
        self._by_start: dict[str, set[str]] = defaultdict(set)
        for doc in dev:
            self._whole.add(_letters(doc.text) or doc.text.strip())
            for start, end in pairwise(sorted({0, *split_sentences(doc), len(doc)})):
                if len(letters := _letters(doc[start:end].text)) >= _TELLING_LENGTH:
                    self._by_start[letters[:_TELLING_LENGTH]].add(letters)

    def __contains__(self, text: str) -> bool:
        words = _WORD.findall(text.casefold())
        letters = "".join(words)
        return (letters or text.strip()) in self._whole or any(
            letters.startswith(sentence, start)
            for start in accumulate(map(len, words), initial=0)
            for sentence in self._by_start.get(letters[start : start + _TELLING_LENGTH], ())
        )


def _letters(text: str) -> str:
    return "".join(_WORD.findall(text.casefold()))
