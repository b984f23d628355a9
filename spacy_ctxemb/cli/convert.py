"""`ctxemb convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..io.files import DEFAULT_ENCODING
from .options import Column, Encoding, Force, Lang, Task


def convert(
    source: Annotated[Path, Argument(help="A labelled file, or a folder of them.")],
    output: Annotated[Path, Argument(help="The .spacy file to write.")],
    task: Task = "ner",
    lang: Lang = "en",
    column: Column = None,
    encoding: Encoding = DEFAULT_ENCODING,
    multilabel: Annotated[
        bool | None, Option(help="Whether a text has any number of labels. Default: as found.")
    ] = None,
    dev_fraction: Annotated[float, Option(help="The share to put in OUTPUT.dev.spacy.")] = 0.0,
    seed: Annotated[int, Option(help="For --dev-fraction.")] = 0,
    force: Force = False,
) -> None:
    """Convert labelled data to spaCy's format."""
    arguments = dict(locals())
    from ..corpora import convert as conversion

    summary = conversion.convert(**arguments)
    print(f"Wrote {' and '.join(map(str, summary.files))}: {summary}")
