"""The arguments of `ctxemb export`, which writes our models for other libraries."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .options import Force

app = Typer(help="Write a model in another library's format.", no_args_is_help=True)


@app.command()
def flair(
    source: Annotated[str, Argument(help="A checkpoint folder or a bundled name.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the .pt files.")],
    force: Force = False,
) -> None:
    """Write character language models that Flair's FlairEmbeddings loads."""
    from ..interop.flair_export import export_flair

    print("Wrote", " and ".join(map(str, export_flair(source, output, force=force))))
