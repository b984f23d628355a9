"""Reading the text that vectors learn from: as tokens, as parses, or as aligned sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from ..corpora.options import ReadOptions
from ..corpora.reader import read_docs
from ..corpora.text import read_passages
from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING, list_files, read_lines
from ..io.terminal import progress_bar
from ..text.languages import blank_pipeline, load_pipeline
from ..word_space import without_components

# Two sentences that translate each other, and the places of their aligned words.
Aligned = tuple[Sequence[str], Sequence[str], Sequence[tuple[int, int]]]

# A tokenizer's cache makes it fast, and grows with the text. So it is replaced now and then.
_PASSAGES_PER_TOKENIZER = 200_000
_PARSED_SUFFIXES = {".conllu", ".conll", ".spacy"}
_LINK = re.compile(r"([0-9]{1,6})-([0-9]{1,6})")


@dataclass(frozen=True)
class Texts:
    """Files and folders of text, and how they become the tokens that a pipeline will look up.

    pipeline: its tokenizer is used, and not the language's.
    """

    paths: Sequence[str | Path]
    lang: str = "en"
    pipeline: str | None = None
    tokenize: bool = True
    lower: bool = False
    encoding: str = DEFAULT_ENCODING

    def blank(self) -> Language:
        """A pipeline that has the tokenizer, and nothing else."""
        if self.pipeline is None:
            return blank_pipeline(self.lang)
        return without_components(self.pipeline, exclude=["vectors"])

    def sentences(self) -> Iterator[list[str]]:
        """The tokens of each passage."""
        passages = read_passages(self._files(), self.encoding)
        passages = iter(progress_bar("Reading", passages, unit=" lines"))
        while block := list(islice(passages, _PASSAGES_PER_TOKENIZER)):
            tokenizer = self.blank().tokenizer
            for passage in block:
                if self.tokenize:
                    passage = " ".join([token.text for token in tokenizer(passage)])
                yield self._fold(passage).split()

    def syntactic_pairs(self) -> Iterator[tuple[list[str], list[str]]]:
        """For each Doc, words and their contexts: `relation/dependent` and `relation^head`."""
        for file in self._files():
            for doc in progress_bar(file.name, self._parsed(file), unit=" texts"):
                if len(doc) > 1 and not doc.has_annotation("DEP"):
                    raise CtxembError(f"{file}: {doc.text[:60]!r} has no dependency parse.")
                words, contexts = [], []
                for token in doc:
                    if token.head.i != token.i and not (token.is_space or token.dep_ == "punct"):
                        word, head = self._fold(token.text), self._fold(token.head.text)
                        words += [head, word]
                        contexts += [f"{token.dep_}/{word}", f"{token.dep_}^{head}"]
                yield words, contexts

    def aligned_sentences(self) -> Iterator[Aligned]:
        """Pairs of tokenised sentences, and the `i-j` links between their words.

        A record is on three lines, or on one line with tabs or ||| between its parts.
        """
        for file in self._files():
            lines = read_lines(file, self.encoding)
            for number, line in lines:
                if not line.strip():
                    continue
                parts = re.split(r"\t|\|\|\|", line)
                if len(parts) != 3:
                    parts = [line, *(following for _, following in islice(lines, 2))]
                    number += len(parts) - 1
                links = [_LINK.fullmatch(link) for link in parts[-1].split()]
                if len(parts) != 3 or not all(links):
                    cause = "two sentences must be followed by their alignment, such as 0-0 1-2."
                    raise CtxembError.at(file, number, cause)
                source, target = (self._fold(part).split() for part in parts[:2])
                places = [(int(link[1]), int(link[2])) for link in links if link]
                if any(i >= len(source) or j >= len(target) for i, j in places):
                    raise CtxembError.at(file, number, "a link points past the end of a sentence.")
                yield source, target, places

    def _files(self) -> list[Path]:
        return [file for path in self.paths for file in list_files(Path(path))]

    def _fold(self, text: str) -> str:
        return text.lower() if self.lower else text

    def _parsed(self, file: Path) -> Iterable[Doc]:
        if _PARSED_SUFFIXES.intersection(suffix.lower() for suffix in file.suffixes):
            options = ReadOptions("pos", encoding=self.encoding, split_documents=True)
            return read_docs(file, self.blank(), options)
        if self.pipeline is None:
            raise CtxembError(f"{file} is not a .conllu file. Name a parser with --pipeline.")
        nlp = load_pipeline(self.pipeline, exclude=["ner", "lemmatizer"])
        return nlp.pipe(read_passages([file], self.encoding), batch_size=256)
