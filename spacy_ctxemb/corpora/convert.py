"""`ctxemb convert` as a function."""

import random
from collections.abc import Iterable
from pathlib import Path

from spacy.tokens import Doc, DocBin
from tqdm import tqdm

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING, list_files
from ..io.outputs import check_file_output, check_inputs_survive, write_all_atomically
from ..text.languages import blank_pipeline
from .options import Column, ReadOptions
from .reader import read_docs
from .summary import Summary
from .summary import labels_of as _labels

__all__ = ["Summary", "_labels", "convert"]


def convert(
    source: str | Path,
    output: str | Path,
    *,
    task: str,
    lang: str = "en",
    column: Column = None,
    encoding: str = DEFAULT_ENCODING,
    multilabel: bool | None = None,
    dev_fraction: float = 0.0,
    seed: int = 0,
    force: bool = False,
    format: str | None = None,
    text_column: Column = None,
    sentence_column: Column = None,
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
    options = ReadOptions(
        task,
        column,
        encoding,
        multilabel,
        ignored=ignored,
        format=format,
        text_column=text_column,
        sentence_column=sentence_column,
    )
    summary = options.summary
    docs: Iterable[Doc] = read_docs(source, blank_pipeline(lang), options)
    docs = tqdm(docs, desc="Reading", unit=" documents", delay=2)
    held_out: set[str] = set()
    if dev_fraction:
        held_out = _choose_dev(source, docs := list(docs), dev_fraction, seed)
    stores = [DocBin() for _ in outputs]
    for doc in docs:
        stores[bool(held_out) and doc.text in held_out].add(doc)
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
