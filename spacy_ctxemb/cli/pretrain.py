"""`ctxemb pretrain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ..files import DEFAULT_ENCODING
from .options import Encoding, Force

app = Typer(help="Train a language model on raw text.", no_args_is_help=True)


@app.command()
def flair(
    texts: Annotated[list[Path], Argument(help="Files or folders: plain, gz, xz or JSONL.")],
    output: Annotated[Path, Option("--output", "-o", help="The checkpoint folder to write.")],
    valid: Annotated[Path | None, Option(help="Held-out text. Default: a sample.")] = None,
    init_from: Annotated[str | None, Option(help="A checkpoint or bundled name to adapt.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --output.")] = False,
    max_steps: Annotated[int | None, Option(help="Stop at this step, per direction.")] = None,
    max_hours: Annotated[float | None, Option(help="Fit the schedule to this time.")] = None,
    epochs: Annotated[float | None, Option(help="Passes over the text.")] = None,
    lang: Annotated[str | None, Option(help="Default: that of --init-from, or en.")] = None,
    tokenize: Annotated[bool | None, Option(help="Put spaces between tokens. Default: on.")] = None,
    direction: Annotated[str | None, Option(help="both (default), forward or backward.")] = None,
    hidden_size: Annotated[int | None, Option(help="The width of one direction.")] = None,
    rank: Annotated[int | None, Option(help="Factor the recurrent matrix, for speed.")] = None,
    embedding_size: Annotated[int | None, Option(help="The width of a character.")] = None,
    layers: Annotated[int | None, Option(help="Recurrent layers.")] = None,
    cell: Annotated[str | None, Option(help="lstm (default) or gru.")] = None,
    batch_size: Annotated[int | None, Option(help="Streams of text read in parallel.")] = None,
    sequence_length: Annotated[int | None, Option(help="Characters per stream and step.")] = None,
    learning_rate: Annotated[float | None, Option(help="The peak of the schedule.")] = None,
    dropout: Annotated[float | None, Option(help="Dropout before the softmax.")] = None,
    clip: Annotated[float | None, Option(help="The largest gradient norm.")] = None,
    seed: Annotated[int | None, Option(help="For the weights and the text's order.")] = None,
    save_minutes: Annotated[float, Option(help="The time between checkpoints.")] = 5.0,
    gpu_id: Annotated[int, Option("--gpu-id", "-g", help="The GPU, or -1 for the CPU.")] = -1,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Train forward and backward character language models.

    Settings that are left out get values that suit the size of the text and the device.
    """
    arguments = dict(locals())
    from ..pretraining.flair import pretrain_flair

    pretrain_flair(**arguments)
    print(f"Saved to {output}. Train on it with --paths.lm {output}")
