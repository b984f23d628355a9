"""The arguments of `ctxemb convert`, which writes labelled data in spaCy's format."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..io.files import DEFAULT_ENCODING
from ..tasks import get_task
from .options import (
    Column,
    Encoding,
    Force,
    Format,
    Lang,
    Multilabel,
    SentenceColumn,
    Task,
    TextColumn,
)


def convert(
    source: Annotated[
        Path, Argument(help="A labelled file, a folder of them, or - for standard input.")
    ],
    output: Annotated[Path, Argument(help="The .spacy file to write.")],
    task: Task = "ner",
    lang: Lang = "en",
    column: Column = None,
    encoding: Encoding = DEFAULT_ENCODING,
    multilabel: Multilabel = None,
    dev_fraction: Annotated[float, Option(help="The share to put in OUTPUT.dev.spacy.")] = 0.0,
    seed: Annotated[int, Option(help="For --dev-fraction.")] = 0,
    force: Force = False,
    format: Format = None,
    text_column: TextColumn = None,
    sentence_column: SentenceColumn = None,
) -> None:
    """Convert labelled data to spaCy's format, and show how it was read."""
    options = dict(locals())  # The function takes the same ones.
    from ..corpora import convert as conversion

    options["task"] = get_task(task).reads
    summary = conversion.convert(**options)
    print(f"Wrote {' and '.join(map(str, summary.files))}: {summary}")
