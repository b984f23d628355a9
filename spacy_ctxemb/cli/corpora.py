"""The arguments of `ctxemb convert` and `annotate`, which write corpora."""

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
    GpuId,
    Lang,
    Multilabel,
    Pipeline,
    Precision,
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


def annotate(
    pipeline: Pipeline,
    inputs: Annotated[list[Path], Argument(help="Files or folders: a text or record per line.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the shards.")],
    scheduler: Annotated[str | None, Option(help="The address of a Dask cluster.")] = None,
    workers: Annotated[int | None, Option(help="Local processes. Default: one a core.")] = None,
    format: Annotated[str, Option(help="spacy or jsonl.")] = "spacy",
    shard_size: Annotated[int, Option(help="The most records in a shard.")] = 1000,
    precision: Precision = None,
    gpu_id: GpuId = -1,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Run a pipeline over a large corpus. Run it again to go on after an interruption."""
    arguments = dict(locals())  # The function takes the same ones.
    from .. import annotate as annotation

    totals = annotation.annotate(**arguments)
    print(
        f"Wrote {totals.documents:,} documents to {output}, in {totals.shards:,} shards. "
        f"{totals.skipped:,} shards were there already. {totals.bad_records:,} bad records."
    )
