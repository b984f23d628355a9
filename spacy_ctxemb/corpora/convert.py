"""`ctxemb convert` as a function: labelled data of any kind, written as a `.spacy` file."""

import random
from collections.abc import Iterable
from pathlib import Path

from spacy.tokens import Doc, DocBin

from ..errors import CtxembError
from ..io.atomic import write_all_atomically
from ..io.doc_bins import known_plugins
from ..io.files import DEFAULT_ENCODING, list_files
from ..io.outputs import check_file_output
from ..io.terminal import progress_bar
from ..text.languages import blank_pipeline
from .options import Column, ReadOptions
from .reader import read_docs
from .summary import Summary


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
    """Write a labelled file, or a folder of them, as one `.spacy` file, and say how it was read.

    dev_fraction: the share of the documents that go to `<output>.dev.spacy` instead.
    """
    source, output = Path(source), Path(output)
    if output.suffix.lower() != ".spacy" or output.is_dir():
        raise CtxembError(f"The output must be a file whose name ends in .spacy, not {output}.")
    if not 0 <= dev_fraction < 1:
        raise CtxembError(f"--dev-fraction must be at least 0 and below 1, not {dev_fraction}.")
    own = [output, dev := output.with_suffix(".dev.spacy")]
    outputs = own if dev_fraction else own[:1]
    inputs = _inputs(source, own)
    for path in outputs:
        check_file_output(path, force=force, inputs=inputs)
    options = ReadOptions(
        task,
        column,
        encoding,
        multilabel,
        ignored=own,
        format=format,
        text_column=text_column,
        sentence_column=sentence_column,
    )
    docs: Iterable[Doc] = read_docs(source, blank_pipeline(lang), options)
    docs = progress_bar("Reading", docs, unit=" documents")
    held_out: set[str] = set()
    if dev_fraction:
        docs = list(docs)
        held_out = _choose_dev(source, map(options.wanted.shared_text, docs), dev_fraction, seed)
    stores = {path: DocBin() for path in outputs}
    with known_plugins():
        for doc in docs:
            is_dev = held_out and options.wanted.shared_text(doc) in held_out
            stores[dev if is_dev else output].add(doc)
    options.summary.files = {path: len(store) for path, store in stores.items()}
    write_all_atomically({path: store.to_bytes() for path, store in stores.items()})
    return options.summary


def _inputs(source: Path, own: list[Path]) -> list[Path]:
    """The files that must survive. An earlier output in a folder of other data is not one."""
    files, written = list_files(source), {path.resolve() for path in own}
    others = [file for file in files if file.resolve() not in written]
    is_stored = any(file.suffix.lower() == ".spacy" for file in others)
    return files if is_stored or not source.is_dir() else others


def _choose_dev(source: Path, texts: Iterable[str], fraction: float, seed: int) -> set[str]:
    """The dev documents are chosen by their texts, so that a repeated one lies on one side only."""
    texts = list(dict.fromkeys(texts))
    if len(texts) < 2:
        raise CtxembError(f"{source} has one document, which --dev-fraction cannot split.")
    count = min(len(texts) - 1, max(1, round(fraction * len(texts))))
    return set(random.Random(seed).sample(texts, count))
