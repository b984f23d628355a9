"""Reading text with parses or word alignments, for the methods that learn from those."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from spacy.tokens import Doc
from tqdm import tqdm

from ..corpora.options import ReadOptions
from ..corpora.reader import read_docs
from ..corpora.text import read_passages
from ..errors import CtxembError
from ..io.files import list_files, printable, read_lines
from ..text.languages import load_pipeline
from .contexts import Aligned
from .sentences import Tokenizing

_PARSED_SUFFIXES = {".conllu", ".conll", ".spacy"}
_LINK = re.compile(r"([0-9]{1,6})-([0-9]{1,6})")


def syntactic_pairs(
    texts: Sequence[str | Path], tokenizing: Tokenizing
) -> Iterator[tuple[list[str], list[str]]]:
    """For each Doc, words and their contexts: `relation/dependent` and `relation^head`."""
    for file in [file for text in texts for file in list_files(Path(text))]:
        for doc in tqdm(
            _parsed(file, tokenizing), desc=printable(file.name), unit=" texts", delay=2
        ):
            if len(doc) > 1 and not doc.has_annotation("DEP"):
                raise CtxembError(f"{file}: {doc.text[:60]!r} has no dependency parse.")
            words, contexts = [], []
            for token in doc:
                if token.head.i != token.i and not (token.is_space or token.dep_ == "punct"):
                    word, head = tokenizing.fold(token.text), tokenizing.fold(token.head.text)
                    words += [head, word]
                    contexts += [f"{token.dep_}/{word}", f"{token.dep_}^{head}"]
            yield words, contexts


def _parsed(file: Path, tokenizing: Tokenizing) -> Iterable[Doc]:
    if _PARSED_SUFFIXES.intersection(suffix.lower() for suffix in file.suffixes):
        options = ReadOptions("pos", encoding=tokenizing.encoding, split_documents=True)
        return read_docs(file, tokenizing.blank(), options)
    if tokenizing.pipeline is None:
        raise CtxembError(f"{file} is not a .conllu file. Name a parser for it with --pipeline.")
    nlp = load_pipeline(tokenizing.pipeline, exclude=["ner", "lemmatizer"])
    return nlp.pipe(read_passages([file], tokenizing.encoding), batch_size=256)


def aligned_sentences(texts: Sequence[str | Path], tokenizing: Tokenizing) -> Iterator[Aligned]:
    """Read pairs of tokenised sentences, and the `i-j` links between their words.

    A record is on three lines, or on one line with tabs or ||| between its parts.
    """
    for file in [file for text in texts for file in list_files(Path(text))]:
        lines = read_lines(file, tokenizing.encoding)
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
            source, target = (tokenizing.fold(part).split() for part in parts[:2])
            places = [(int(link[1]), int(link[2])) for link in links if link]
            if any(i >= len(source) or j >= len(target) for i, j in places):
                raise CtxembError.at(file, number, "a link points past the end of its sentence.")
            yield source, target, places
