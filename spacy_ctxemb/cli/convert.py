"""`ctxemb convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..files import DEFAULT_ENCODING
from .options import Encoding, Force, Lang, Task


def convert(
    source: Annotated[Path, Argument(help="A column or CoNLL-U file, or a folder of them.")],
    output: Annotated[Path, Argument(help="The .spacy file to write.")],
    task: Task = "ner",
    lang: Lang = "en",
    column: Annotated[int | None, Option(help="The column of the tags, counted from 1.")] = None,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Convert labelled data to spaCy's format."""
    from ..corpora import convert as conversion

    summary = conversion.convert(
        source, output, task=task, lang=lang, column=column, encoding=encoding, force=force
    )
    print(f"Wrote {output}: {summary}")
