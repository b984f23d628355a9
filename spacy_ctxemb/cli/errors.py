"""The arguments of `ctxemb errors`, which scores a pipeline and shows its mistakes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..io.atomic import write_atomically
from ..io.files import DEFAULT_ENCODING, list_files
from ..io.outputs import check_file_output
from ..io.terminal import printable
from .options import (
    Column,
    Encoding,
    Force,
    Format,
    GpuId,
    Pipeline,
    Precision,
    SentenceColumn,
    TextColumn,
)


def errors(
    pipeline: Pipeline,
    data: Annotated[Path, Argument(help="Labelled data, in any form that training reads.")],
    train: Annotated[Path | None, Option(help="Training data, to tell seen from unseen.")] = None,
    against: Annotated[str | None, Option(help="Another pipeline to compare with.")] = None,
    html: Annotated[Path | None, Option(help="Also write a page of the errors.")] = None,
    task: Annotated[str | None, Option(help="As for init-config. Default: found.")] = None,
    precision: Precision = None,
    against_precision: Annotated[
        str | None, Option(help="That of --against. Without it, PIPELINE is compared with itself.")
    ] = None,
    top: Annotated[int, Option(help="The examples of each kind to print.", min=0)] = 5,
    column: Column = None,
    text_column: TextColumn = None,
    sentence_column: SentenceColumn = None,
    format: Format = None,
    gpu_id: GpuId = -1,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Show what a pipeline gets wrong, or how two differ."""
    options = dict(locals())  # The function takes the same ones, but for the output.
    del options["html"], options["top"], options["force"]
    from ..analysis.errors import analyse_errors
    from ..analysis.errors.page import render_page
    from ..analysis.errors.terminal import render_text

    if html:
        files = [file for path in (data, train) if path for file in list_files(path)]
        check_file_output(html, force=force, inputs=[pipeline, against, *files])
    report = analyse_errors(**options)
    print(render_text(report, top))
    if html:
        write_atomically(html, render_page(report).encode())
        print(f"\nWrote {printable(str(html))}")
