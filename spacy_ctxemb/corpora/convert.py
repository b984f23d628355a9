"""`ctxemb convert` as a function."""

import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from spacy.tokens import Doc, DocBin
from tqdm import tqdm

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING, list_files
from ..io.outputs import check_file_output, check_inputs_survive, write_all_atomically
from ..text.frames import SRL_KEY
from ..text.languages import blank_pipeline
from ..text.sentences import split_sentences
from .options import SPANCAT_KEY, ReadOptions
from .reader import read_docs


@dataclass
class Summary:
    """notes: what was mended or left out. files: the documents in each."""

    documents: int = 0
    sentences: int = 0
    tokens: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    files: dict[Path, int] = field(default_factory=dict)

    def __str__(self) -> str:
        totals = (
            f"{self.documents:,} documents, {self.sentences:,} sentences, {self.tokens:,} tokens"
        )
        lines = [totals, *(f"{n:>9,}  {label}" for label, n in self.labels.most_common())]
        lines += [f"{n:,} {note}" for note, n in self.notes.items()]
        if len(self.files) > 1:
            lines += [f"{n:,} documents in {path}" for path, n in self.files.items()]
        return "\n".join(lines)


def convert(
    source: str | Path,
    output: str | Path,
    *,
    task: str,
    lang: str = "en",
    column: int | None = None,
    encoding: str = DEFAULT_ENCODING,
    multilabel: bool | None = None,
    dev_fraction: float = 0.0,
    seed: int = 0,
    force: bool = False,
) -> Summary:
    """Write a labelled file, or a folder of them, as one `.spacy` file.

    dev_fraction: the share of the documents that go to `<output>.dev.spacy` instead.
    """
    source, output = Path(source), Path(output)
    if output.suffix.lower() != ".spacy" or output.is_dir():
        raise CtxembError(f"The output must be a file whose name ends in .spacy, not {output}.")
    if not 0 <= dev_fraction < 1:
        raise CtxembError(f"--dev-fraction must be at least 0 and below 1, not {dev_fraction}.")
    outputs = [output, output.with_suffix(".dev.spacy")] if dev_fraction else [output]
    for path in outputs:
        check_file_output(path, force=force)
        check_inputs_survive(path, [source] if source.is_file() else [])
    ignored = [output, output.with_suffix(".dev.spacy")]
    stored = {file.resolve() for file in list_files(source) if file.suffix.lower() == ".spacy"}
    if stored - {path.resolve() for path in ignored}:  # Then all of them are input.
        for path in outputs:
            check_inputs_survive(path, stored)
    options = ReadOptions(task, column, encoding, multilabel, ignored=ignored)
    summary = Summary(notes=options.counts)
    docs: Iterable[Doc] = read_docs(source, blank_pipeline(lang), options)
    docs = tqdm(docs, desc="Reading", unit=" documents", delay=2)
    held_out: set[str] = set()
    if dev_fraction:
        held_out = _choose_dev(source, docs := list(docs), dev_fraction, seed)
    stores = [DocBin() for _ in outputs]
    for doc in docs:
        stores[bool(held_out) and doc.text in held_out].add(doc)
        summary.documents += 1
        summary.sentences += len(split_sentences(doc))
        summary.tokens += len(doc)
        summary.labels.update(_labels(doc, task))
    summary.files = {path: len(store) for path, store in zip(outputs, stores, strict=True)}
    write_all_atomically({p: store.to_bytes() for p, store in zip(outputs, stores, strict=True)})
    return summary


def _choose_dev(source: Path, docs: list[Doc], fraction: float, seed: int) -> set[str]:
    """By their texts, so that a repeated document lies on one side only."""
    texts = list(dict.fromkeys(doc.text for doc in docs))
    if len(texts) < 2:
        raise CtxembError(f"{source} has one document, which --dev-fraction cannot split.")
    count = min(len(texts) - 1, max(1, round(fraction * len(texts))))
    return set(random.Random(seed).sample(texts, count))


def _labels(doc: Doc, task: str) -> list[str]:
    if task == "pos":
        return [token.tag_ for token in doc if token.tag]
    if task == "textcat":
        return [label for label, value in doc.cats.items() if value]
    key = {"srl": SRL_KEY, "spancat": SPANCAT_KEY}.get(task, "")
    return [span.label_ for span in doc.spans.get(key, doc.ents)]
