"""The options that several commands share, so that each is spelled and explained once."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..tasks import TASKS

# The exit status that a shell expects of a command that Ctrl-C has stopped.
INTERRUPTED = 130

Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Lang = Annotated[str, Option(help="spaCy's code for the language.")]
Encoding = Annotated[str, Option(help="The encoding of the input.")]
Task = Annotated[str, Option(help=f"One of {', '.join(TASKS)}.")]
Column = Annotated[
    str | None, Option(help="The column or field of the labels: its name, or its number from 1.")
]
TextColumn = Annotated[
    str | None, Option(help="The column or field of the texts or tokens, by name or number.")
]
SentenceColumn = Annotated[
    str | None, Option(help="The column that tells the sentences apart, by name or number.")
]
Format = Annotated[
    str | None,
    Option(
        help="The format of the data, such as columns, table or label-studio. Default: as found."
    ),
]
Multilabel = Annotated[
    bool | None, Option(help="Whether a text has any number of labels. Default: as found.")
]
Texts = Annotated[list[Path], Argument(help="Files or folders: plain, gz, xz or JSONL.")]
CheckpointOutput = Annotated[Path, Option("--output", "-o", help="The checkpoint folder to write.")]
PipelineOutput = Annotated[Path, Option("--output", "-o", help="The pipeline folder to write.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
GpuId = Annotated[int, Option("--gpu-id", "-g", help="The GPU, or -1 for the CPU.")]
Pipeline = Annotated[str, Argument(help="A spaCy pipeline, by folder or name.")]
Transformer = Annotated[
    str | None,
    Option(
        help="In place of the preset's: a Hugging Face id, with @revision if wanted, or a folder."
    ),
]
Precision = Annotated[str | None, Option(help="For its language models. Default: as saved.")]
