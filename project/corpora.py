"""The public corpora, and how each is split into train, dev and test files.

python -m project.corpora trec DATA out/trec
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import smart_open
import spacy
import typer

from spacy_ctxemb.corpora.convert import convert
from spacy_ctxemb.corpora.reader import make_corpus

PARTS = ("train", "dev", "test")
# What stands between the items of a file, where that is not a blank line.
_GAPS = {**dict.fromkeys(("textcat", "pair", "qa"), b"\n"), "coref": b"\n#end document\n"}


@dataclass(frozen=True)
class Corpus:
    """files: train, dev and test. Without a dev file, `held_out` cuts one from the end of train.

    kept: the training items that are used; None for all.
    kept_dev: the same for the dev items, where scoring all of them would take too long.
    """

    task: str
    files: tuple[str, str | None, str]
    held_out: Callable[[int], int] = lambda count: count // 10
    lang: str = "en"
    encoding: str = "utf-8"
    column: int | None = None
    kept: int | None = None
    kept_dev: int | None = None

    def prepare(self, data: Path, folder: Path) -> list[Path]:
        """Write the three parts as `.spacy` files, and the training text as `sentences.txt`."""
        outputs = [folder / f"{part}.spacy" for part in PARTS]
        gap = _GAPS.get(self.task, b"\n\n")
        train, dev, test = (_items(data / name, gap) if name else [] for name in self.files)
        if not dev:
            cut = len(train) - self.held_out(len(train))
            train, dev = train[:cut], train[cut:]
        folder.mkdir(parents=True, exist_ok=True)
        parts = train[: self.kept], dev[: self.kept_dev], test
        for items, output in zip(parts, outputs, strict=True):
            (source := output.with_suffix(".txt")).write_bytes(gap.join(items) + b"\n")
            settings = {"column": self.column, "encoding": self.encoding, "lang": self.lang}
            convert(source, output, task=self.task, force=True, **settings)  # type: ignore[arg-type]
        examples = make_corpus(outputs[0], task=self.task, split_documents=True)(
            spacy.blank(self.lang)
        )
        text = "".join(" ".join(word.text for word in each.reference) + "\n" for each in examples)
        (folder / "sentences.txt").write_text(text, encoding="utf-8")
        return outputs


def _items(path: Path, gap: bytes) -> list[bytes]:
    """A file's sentences, rows or documents. SQuAD's articles become the lines of a JSONL file."""
    with smart_open.open(path, "rb") as file:
        content = bytes(file.read()).strip()
    if path.parent.name == "squad":
        return [json.dumps(article).encode() for article in json.loads(content)["data"]]
    if path.name.startswith("POLEVAL"):
        return [json.dumps(record).encode() for record in _poleval_records(content)]
    return content.split(gap)


def _poleval_records(content: bytes) -> Iterator[dict[str, Any]]:
    """The documents that one person annotated, with labels spelled as in the training data."""
    for question in json.loads(content)["questions"]:
        if len(question["answers"]) == 1:
            lines = question["answers"][0]["data"]["brat"].splitlines()
            spans = [_brat_span(line.split("\t")[1]) for line in lines if line.startswith("T")]
            yield {"text": question["input"]["fileContent"], "spans": sorted(set(spans))}


def _brat_span(field: str) -> tuple[int, int, str]:
    """A span in several parts, which come in any order, runs from its first letter to its last."""
    label, *numbers = field.replace(";", " ").split()
    offsets = [int(number) for number in numbers]
    return min(offsets), max(offsets), label.replace("_", "-").replace("addname", "addName")


def _chunks(kept: int | None) -> Corpus:
    files = "conll2000/train.txt", None, "conll2000/test.txt"
    return Corpus("chunk", files, lambda _: 900, kept=kept)


def _three(pattern: str, *names: str) -> tuple[str, str, str]:
    train, dev, test = (pattern.format(name) for name in names or PARTS)
    return train, dev, test


CORPORA = {
    "wnut17": Corpus(
        "ner",
        _three("wnut17/{}", "wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"),
    ),
    **{
        f"crossner-{topic}": Corpus("ner", _three(f"crossner/{topic}-{{}}.conll.xz"))
        for topic in ("ai", "music", "science")
    },
    "conll2000": _chunks(None),
    "conll2000-1000": _chunks(1000),
    "conll2000-500": _chunks(500),
    "ewt": Corpus("pos", _three("ewt/en_ewt-ud-{}.conllu")),
    "dutch": Corpus("ner", _three("conll2002/ned.{}", "train", "testa", "testb"), lang="nl"),
    # Of these two, only dev and test are at hand. The test file is trained on, and dev is scored.
    "germeval": Corpus(
        "ner", ("germeval/NER-de-test.tsv", None, "germeval/NER-de-dev.tsv"), lang="de", column=3
    ),
    "up-ewt": Corpus("srl", ("up-ewt/en_ewt-up-test.conllu", None, "up-ewt/en_ewt-up-dev.conllu")),
    "trec": Corpus(
        "textcat",
        ("trec/TREC.train", None, "trec/TREC.test"),
        lambda _: 500,
        encoding="latin-1",
        column=1,
    ),
    "imdb": Corpus("textcat", ("imdb/train.jsonl.xz", "imdb/dev.jsonl", "imdb/test.jsonl.xz")),
    "sst2": Corpus("textcat", _three("sst/stsa.binary.{}")),
    "sst5": Corpus("textcat", _three("sst/stsa.fine.{}")),
    "snli": Corpus("pair", _three("snli/{}.jsonl.xz"), kept_dev=1500),
    "snli-1000": Corpus("pair", _three("snli/{}.jsonl.xz"), kept=1000, kept_dev=500),
    "squad": Corpus("qa", ("squad/train.json.xz", None, "squad/dev.json.xz"), lambda _: 4),
    "litbank": Corpus("coref", _three("litbank/{}.conll.xz")),
    "poleval": Corpus(
        "spancat",
        ("poleval/nkjp-nested-simplified-v2.iob.xz", None, "poleval/POLEVAL-NER_GOLD.json.xz"),
        lambda _: 1500,
        lang="pl",
        kept=30_000,
    ),
}
# So many of SQuAD's 10,570 dev questions give its F1 to within about two points.
SQUAD_SAMPLE = 2000


def main(corpus: str, data: Path, folder: Path) -> None:
    """Write the three parts of a corpus into a folder."""
    print("Wrote", *CORPORA[corpus].prepare(data, folder))


if __name__ == "__main__":
    typer.run(main)
