"""The public corpora in the folder DATA, in the forms that the benchmarks need."""

import json
import lzma
import random
from collections.abc import Iterator, Mapping
from pathlib import Path

import spacy
from spacy.tokens import Doc

from project import public
from project.public import PARTS, Corpus, three_files

from .settings import Settings

CROSSNER = ("crossner-ai", "crossner-music", "crossner-science")
CORPORA = {
    **public.CORPORA,
    **{
        name: Corpus("ner", three_files(name.replace("-", "/") + "-{}.conll.xz"))
        for name in CROSSNER
    },
    "dutch": Corpus("ner", three_files("conll2002/ned.{}", "train", "testa", "testb"), lang="nl"),
    "imdb": Corpus("textcat", ("imdb/train.jsonl.xz", "imdb/dev.jsonl", "imdb/test.jsonl.xz")),
    "sst2": Corpus("textcat", three_files("sst/stsa.binary.{}")),
}


def prepared(corpus: str, settings: Settings) -> list[Path]:
    """The `.spacy` files of a corpus's train, dev and test parts. They are written once."""
    folder = settings.out / "corpus" / corpus
    paths = [folder / f"{part}.spacy" for part in PARTS]
    if all(path.exists() for path in paths):
        return paths
    return CORPORA[corpus].prepare(settings.data, folder)


def read_docs(path: Path, task: str) -> list[Doc]:
    """The labelled sentences or texts of an English file or folder."""
    reader = spacy.util.registry.readers.get("spacy-ctxemb.Corpus.v1")
    examples = reader(path, task=task, split_documents=True)(spacy.blank("en"))
    return [example.reference for example in examples]


def read_queries(corpus: str, part: str, settings: Settings) -> list[dict[str, str]]:
    """A part of Banking77 or CLINC150, as records with a `text` and a `label`."""
    path = settings.data / "intents" / f"{corpus}-{part}.jsonl.xz"
    return [json.loads(line) for line in read_lines(path)]


def read_lines(path: Path) -> list[str]:
    """The lines of a compressed file that are not blank."""
    with lzma.open(path, "rt", encoding="utf-8") as file:
        return [line.strip() for line in file if line.strip()]


def sample_text(words_by_file: Mapping[str, int], settings: Settings) -> Iterator[str]:
    """Random lines of each file, up to its number of words. Some files are sorted by source."""
    for name, words in words_by_file.items():
        lines = read_lines(settings.data / name)
        for line in random.Random(0).sample(lines, len(lines)):
            yield line
            words -= len(line.split())
            if words <= 0:
                break
