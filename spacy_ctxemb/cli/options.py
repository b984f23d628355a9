"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..tasks import TASKS

Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Lang = Annotated[str, Option(help="spaCy's code for the language.")]
Encoding = Annotated[str, Option(help="The encoding of the input.")]
Task = Annotated[str, Option(help=f"One of {', '.join(TASKS)}.")]
Column = Annotated[int | None, Option(help="The column of the labels, counted from 1.")]
Texts = Annotated[list[Path], Argument(help="Files or folders: plain, gz, xz or JSONL.")]
CheckpointOutput = Annotated[Path, Option("--output", "-o", help="The checkpoint folder to write.")]
PipelineOutput = Annotated[Path, Option("--output", "-o", help="The pipeline folder to write.")]
Vectors = Annotated[str, Argument(help="A pipeline with static vectors, by folder or name.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
GpuId = Annotated[int, Option("--gpu-id", "-g", help="The GPU, or -1 for the CPU.")]
Pipeline = Annotated[str, Argument(help="A spaCy pipeline, by folder or name.")]
Precision = Annotated[str | None, Option(help="For its language models. Default: as saved.")]
