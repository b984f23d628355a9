"""`ctxemb import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .options import Force, Lang

app = Typer(help="Bring in another library's model.", no_args_is_help=True)


@app.command()
def flair(
    files: Annotated[list[Path], Argument(help="Flair's .pt files: one for each direction.")],
    output: Annotated[Path, Option("--output", "-o", help="The checkpoint folder to write.")],
    lang: Lang = "en",
    force: Force = False,
) -> None:
    """Convert Flair language models. Flair is not needed, and nothing in the files is run."""
    from ..interop.flair_lm import import_flair

    models = import_flair(files, output, lang=lang, force=force)
    listed = ", ".join(f"{direction} (width {lm.width})" for direction, lm in models.items())
    print(f"Wrote {output}: {listed}. Train on it with --paths.lm {output}")
