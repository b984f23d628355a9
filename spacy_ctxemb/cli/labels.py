"""The arguments of `ctxemb review` and `suggest`, which help with labelling."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..io.files import DEFAULT_ENCODING
from ..io.terminal import printable
from .options import (
    Column,
    Encoding,
    Force,
    Format,
    GpuId,
    Multilabel,
    SentenceColumn,
    TextColumn,
    Texts,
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


def suggest(
    pipeline: Annotated[
        str, Argument(help="A spaCy pipeline, a Hugging Face tagger or classifier, or a word list.")
    ],
    texts: Texts,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")],
    top: Annotated[int, Option(help="How many texts to pick.", min=1)] = 100,
    format: Annotated[str, Option(help="prodigy, label-studio or doccano.")] = "prodigy",
    component: Annotated[
        str | None, Option(help="The component to ask. Default: the last that labels.")
    ] = None,
    exclude: Annotated[
        list[Path] | None, Option(help="Labelled data whose texts to skip. May be repeated.")
    ] = None,
    lang: Annotated[
        str | None,
        Option(help="The language, for a word list or a Hugging Face model. Default: en."),
    ] = None,
    gpu_id: GpuId = -1,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Pick the raw texts that are most worth labelling, with the predictions filled in."""
    arguments = dict(locals())  # The function takes the same ones.
    from ..workflows import suggest as workflow
    from ..workflows.labels.labelling_tools import label_studio_config

    arguments["exclude"] = exclude or ()
    found = workflow.suggest(**arguments)
    said = f"Wrote {output}: {len(found.items):,} of {found.read:,} texts, for {found.component}."
    print(printable(said))
    if format == "label-studio":
        interface = printable(label_studio_config(found), keep="\n")
        print(f"Give the project this labelling interface:\n\n{interface}")
