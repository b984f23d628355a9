"""The arguments of `ctxemb train`, which goes from labelled data to a pipeline and its scores."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option
from typer.core import TyperCommand

from ..io.files import DEFAULT_ENCODING
from .options import (
    INTERRUPTED,
    Column,
    Encoding,
    Force,
    Format,
    GpuId,
    Multilabel,
    PipelineOutput,
    SentenceColumn,
    Task,
    TextColumn,
    Transformer,
)

_PRESET_HELP = "small needs no download. balanced, accurate and fast download a transformer once."
_PATTERNS_HELP = "A word list to consult: entity_ruler patterns, or a table of names and labels."
_FOLDS_HELP = "Score by cross-validation in this many folds, and then train on all of the data."
_LABELS_HELP = "The classes: a name in each line, or a table of names and descriptions."
_TEXTS_HELP = "One or more files or folders of raw text, to learn from as well."


class TrainCommand(TyperCommand):
    """Lets `--texts` take several values, as a shell's `*.txt` gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Repeat the option before each further value, which would otherwise be taken for DATA."""
        spelled_out: list[str] = []
        for argument in args:
            if spelled_out[-2:-1] == ["--texts"] and not argument.startswith("-"):
                spelled_out.append("--texts")
            spelled_out.append(argument)
        return super().parse_args(ctx, spelled_out)


def train(
    output: PipelineOutput,
    data: Annotated[Path | None, Argument(help="A labelled file, or a folder of them.")] = None,
    task: Task = "ner",
    dev: Annotated[Path | None, Option(help="Data to score on. Default: a part of DATA.")] = None,
    preset: Annotated[str, Option(help=_PRESET_HELP)] = "balanced",
    transformer: Transformer = None,
    labels: Annotated[Path | None, Option(help=_LABELS_HELP)] = None,
    texts: Annotated[list[Path] | None, Option(help=_TEXTS_HELP)] = None,
    lang: Annotated[str | None, Option(help="Default: that of --base, or en.")] = None,
    vectors: Annotated[
        str | None, Option(help="A pipeline with static vectors, such as en_core_web_lg.")
    ] = None,
    base: Annotated[str | None, Option(help="A pipeline to add the new component to.")] = None,
    from_pipeline: Annotated[
        str | None, Option("--from", help="A pipeline to train further, also on new labels.")
    ] = None,
    patterns: Annotated[Path | None, Option(help=_PATTERNS_HELP)] = None,
    folds: Annotated[int | None, Option(help=_FOLDS_HELP)] = None,
    max_steps: Annotated[int | None, Option(help="Default: by the size of the data.")] = None,
    gpu_id: GpuId = -1,
    seed: Annotated[int, Option(help="For the weights, and for what is held out.")] = 0,
    format: Format = None,
    column: Column = None,
    text_column: TextColumn = None,
    sentence_column: SentenceColumn = None,
    multilabel: Multilabel = None,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Train a pipeline on labelled data, and report how good it is."""
    # The function takes the same arguments.
    arguments: dict[str, Any] = locals() | {"texts": texts or None}
    from ..workflows.train import run

    nlp = run.train(**arguments)
    if nlp.meta["report"]["interrupted"]:
        raise Exit(INTERRUPTED)
