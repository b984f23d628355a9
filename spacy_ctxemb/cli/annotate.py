"""The arguments of `ctxemb annotate`, which runs a pipeline over a large corpus."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..io.files import DEFAULT_ENCODING
from .options import Encoding, Force, GpuId, Pipeline, Precision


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
