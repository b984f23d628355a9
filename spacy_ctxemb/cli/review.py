"""The arguments of `ctxemb review`, which finds the labels that are likely to be wrong."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..io.files import DEFAULT_ENCODING
from .options import (
    Column,
    Encoding,
    Force,
    Format,
    GpuId,
    Multilabel,
    SentenceColumn,
    TextColumn,
    Transformer,
)


def review(
    data: Annotated[Path, Argument(help="Labelled data, in any form that training reads.")],
    output: Annotated[Path, Option("--output", "-o", help="The JSONL file to write.")],
    task: Annotated[str, Option(help="ner, chunk, pos or textcat.")] = "ner",
    html: Annotated[Path | None, Option(help="Also write a page of the most suspect.")] = None,
    folds: Annotated[int, Option(help="How many models to train.", min=2)] = 5,
    preset: Annotated[str, Option(help="small, balanced, accurate or fast.")] = "balanced",
    lang: Annotated[str | None, Option(help="spaCy's code for the language. Default: en.")] = None,
    vectors: Annotated[str | None, Option(help="A pipeline with static vectors.")] = None,
    max_steps: Annotated[
        int | None, Option(help="For each fold. Default: by the data's size.", min=1)
    ] = None,
    multilabel: Multilabel = None,
    format: Format = None,
    column: Column = None,
    text_column: TextColumn = None,
    sentence_column: SentenceColumn = None,
    encoding: Encoding = DEFAULT_ENCODING,
    gpu_id: GpuId = -1,
    force: Force = False,
    transformer: Transformer = None,
) -> None:
    """Rank labelled data by how likely its labels are to be wrong."""
    arguments = dict(locals())  # The function takes the same ones.
    from ..workflows import review as workflow
    from ..workflows.labels.findings import render_summary

    found = workflow.review(**arguments)
    print(render_summary(found))
    print(f"\nWrote {output} and {html}" if html else f"\nWrote {output}")
