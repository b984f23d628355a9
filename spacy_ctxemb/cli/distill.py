"""The arguments of `ctxemb distill`, which trains a fast student on a teacher's labels."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING
from .options import INTERRUPTED, Column, Encoding, Force, GpuId, PipelineOutput

_TEACHER_HELP = "A spaCy pipeline, or a Hugging Face token or text classifier by id or folder."
_TEXT_HELP = "Raw text with one text on each line, or the output of `ctxemb annotate`."
_RENAME_HELP = "OLD=NEW gives a label of the teacher another name. OLD= drops a kind of span."


def distill(
    teacher: Annotated[str, Argument(help=_TEACHER_HELP)],
    text: Annotated[list[Path], Argument(help=_TEXT_HELP)],
    output: PipelineOutput,
    train: Annotated[Path | None, Option(help="Gold data to mix in.")] = None,
    dev: Annotated[Path | None, Option(help="Gold data to score on.")] = None,
    config: Annotated[str, Option(help="The student: a config file or a preset.")] = "fast",
    task: Annotated[
        str | None, Option(help="The task to learn, if the teacher does several.")
    ] = None,
    rename: Annotated[list[str] | None, Option(help=_RENAME_HELP)] = None,
    lang: Annotated[str | None, Option(help="For a Hugging Face teacher. Default: en.")] = None,
    vectors: Annotated[str | None, Option(help="A pipeline with static vectors.")] = None,
    max_steps: Annotated[int | None, Option(help="Default: by the amount of text.")] = None,
    seed: Annotated[int | None, Option(help="For the student's weights.")] = None,
    column: Column = None,
    encoding: Encoding = DEFAULT_ENCODING,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --output.")] = False,
    force: Force = False,
    gpu_id: GpuId = -1,
) -> None:
    """Train a fast student on the labels that a teacher gives to raw text."""
    arguments = dict(locals())  # The function takes the same ones.
    from ..workflows.distill import run

    for pair in rename or ():
        if "=" not in pair:
            raise CtxembError(f"--rename takes OLD=NEW, not {pair!r}.")
    arguments["rename"] = dict(pair.split("=", 1) for pair in rename or ())
    nlp = run.distill(texts=arguments.pop("text"), **arguments)
    if nlp.meta["report"]["interrupted"]:
        raise Exit(INTERRUPTED)
