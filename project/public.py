"""Split a task's public corpus into train, dev and test, and run the project's steps on it.

python public.py ner assets --vars.gpu 0
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import smart_open
import typer
from weasel.cli.run import project_run  # type: ignore[import-untyped]
from weasel.util import parse_config_overrides  # type: ignore[import-untyped]

from spacy_ctxemb.corpora.convert import convert

PARTS = ("train", "dev", "test")
# What stands between the items of a file, where that is not a blank line.
_GAPS = {"textcat": b"\n", "pair": b"\n", "qa": b"\n", "coref": b"\n#end document\n"}
# These tasks need a transformer to do well, so they are trained from a preset.
_PRESET_TASKS = ("pair", "qa", "coref", "spancat")


@dataclass(frozen=True)
class Corpus:
    """files: train, dev and test. Without a dev file, `held_out` cuts one from the end of train.

    kept, kept_dev: how many training and dev items are used, where all would take too long.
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
        """Write each part as a `.spacy` file, beside a `.txt` file in the corpus's own format."""
        gap = _GAPS.get(self.task, b"\n\n")
        train, dev, test = (_items(data / name, gap) if name else [] for name in self.files)
        if not dev:
            cut = len(train) - self.held_out(len(train))
            train, dev = train[:cut], train[cut:]
        parts = train[: self.kept], dev[: self.kept_dev], test

        folder.mkdir(parents=True, exist_ok=True)
        outputs = [folder / f"{part}.spacy" for part in PARTS]
        reading: dict[str, Any] = {"column": self.column, "encoding": self.encoding}
        for items, output in zip(parts, outputs, strict=True):
            source = output.with_suffix(".txt")
            source.write_bytes(gap.join(items) + b"\n")
            convert(source, output, task=self.task, lang=self.lang, force=True, **reading)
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


def three_files(pattern: str, *names: str) -> tuple[str, str, str]:
    """The pattern, filled with each name, or else with train, dev and test."""
    train, dev, test = (pattern.format(name) for name in names or PARTS)
    return train, dev, test


_WNUT = "wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"
_POLEVAL = "poleval/nkjp-nested-simplified-v2.iob.xz", None, "poleval/POLEVAL-NER_GOLD.json.xz"
_TREC = "trec/TREC.train", None, "trec/TREC.test"
CORPORA = {
    "wnut17": Corpus("ner", three_files("wnut17/{}", *_WNUT)),
    "conll2000": Corpus(
        "chunk", ("conll2000/train.txt", None, "conll2000/test.txt"), lambda _: 900
    ),
    "ewt": Corpus("pos", three_files("ewt/en_ewt-ud-{}.conllu")),
    "trec": Corpus("textcat", _TREC, lambda _: 500, encoding="latin-1", column=1),
    # The test file is trained on, and the dev file is scored.
    "up-ewt": Corpus("srl", ("up-ewt/en_ewt-up-test.conllu", None, "up-ewt/en_ewt-up-dev.conllu")),
    "snli": Corpus("pair", three_files("snli/{}.jsonl.xz"), kept_dev=1500),
    "squad": Corpus("qa", ("squad/train.json.xz", None, "squad/dev.json.xz"), lambda _: 4),
    "litbank": Corpus("coref", three_files("litbank/{}.conll.xz")),
    "poleval": Corpus("spancat", _POLEVAL, lambda _: 1500, lang="pl", kept=30_000),
}


app = typer.Typer()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def main(context: typer.Context, task: str, data: Path) -> None:
    """Further arguments are the project's variables, as `spacy project run` takes them."""
    corpus = {corpus.task: corpus for corpus in CORPORA.values()}[task]
    corpus.prepare(data, Path("out", "corpus", task))
    overrides = parse_config_overrides(context.args)
    overrides |= {"vars.name": task, "vars.task": task, "vars.lang": corpus.lang}
    if task in _PRESET_TASKS:
        steps = ["train-preset", "evaluate"]
    else:
        steps = ["train-config", "evaluate", "package"]
    for step in steps:
        project_run(Path(), step, overrides=overrides)


if __name__ == "__main__":
    app()
