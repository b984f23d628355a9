"""The arguments of `ctxemb pretrain`.

A setting that is left out is None here, and gets a value that suits the text and the device.
"""

import os
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option, Typer

from ..io.files import DEFAULT_ENCODING
from .options import CheckpointOutput, Encoding, Force, GpuId, Texts

app = Typer(help="Train a language model on raw text.", no_args_is_help=True)

Layers = Annotated[int | None, Option(help="Recurrent layers.")]
VocabularySize = Annotated[int | None, Option(help="The most words that the model predicts.")]
BatchWords = Annotated[int | None, Option(help="Words in each step.")]


def _shared_arguments(
    ctx: Context,
    texts: Texts,
    output: CheckpointOutput,
    valid: Annotated[Path | None, Option(help="Held-out text. Default: a sample.")] = None,
    init_from: Annotated[str | None, Option(help="A checkpoint or bundled name to adapt.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --output.")] = False,
    max_steps: Annotated[int | None, Option(help="Stop at this step, per direction.")] = None,
    max_hours: Annotated[float | None, Option(help="Fit the schedule to this time.")] = None,
    epochs: Annotated[float | None, Option(help="Passes over the text.")] = None,
    lang: Annotated[str | None, Option(help="Default: that of --init-from, or en.")] = None,
    tokenize: Annotated[
        bool | None, Option(help="Split the text into tokens. Default: on.")
    ] = None,
    *,
    learning_rate: Annotated[float | None, Option(help="The peak of the schedule.")] = None,
    dropout: Annotated[float | None, Option(help="The share of values dropped.")] = None,
    clip: Annotated[float | None, Option(help="The largest gradient norm.")] = None,
    seed: Annotated[int | None, Option(help="For the weights and the text's order.")] = None,
    save_minutes: Annotated[float, Option(help="The time between checkpoints.")] = 5.0,
    gpu_id: GpuId = -1,
    mixed_precision: Annotated[
        bool, Option("--mixed-precision", help="Multiply in bfloat16.")
    ] = False,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """What every kind of model takes. The help lists a kind's own options where the star is."""


def _command(function: Any) -> Callable[..., None]:
    """Make a command of a function, with the shared arguments in place of its `**shared`."""
    shared = signature(_shared_arguments)
    _, *own, _ = signature(function).parameters.values()
    parameters = sorted([*shared.parameters.values(), *own], key=lambda each: each.kind)
    function.__signature__ = shared.replace(parameters=parameters)
    return app.command()(function)  # type: ignore[no-any-return]


@_command
def flair(
    ctx: Context,
    direction: Annotated[str | None, Option(help="both (default), forward or backward.")] = None,
    hidden_size: Annotated[int | None, Option(help="The width of one direction.")] = None,
    rank: Annotated[int | None, Option(help="Factor the recurrent matrix, for speed.")] = None,
    embedding_size: Annotated[int | None, Option(help="The width of a character.")] = None,
    layers: Layers = None,
    cell: Annotated[str | None, Option(help="lstm (default) or gru.")] = None,
    batch_size: Annotated[int | None, Option(help="Streams of text read in parallel.")] = None,
    sequence_length: Annotated[int | None, Option(help="Characters per stream and step.")] = None,
    **shared: Any,
) -> None:
    """Train forward and backward character language models."""
    from ..pretraining.flair import pretrain_flair

    pretrain_flair(**ctx.params)
    _report(shared["output"], "Train on it with --paths.lm {}")


@_command
def elmo(
    ctx: Context,
    hidden_size: Annotated[int | None, Option(help="The width of an LSTM's cell.")] = None,
    width: Annotated[int | None, Option(help="The projection: one direction's output.")] = None,
    layers: Layers = None,
    filters: Annotated[int | None, Option(help="Of the character CNN, in all.")] = None,
    highway_layers: Annotated[int | None, Option(help="After the character CNN.")] = None,
    vocabulary_size: VocabularySize = None,
    batch_words: BatchWords = None,
    **shared: Any,
) -> None:
    """Train ELMo's bidirectional word language model."""
    from ..pretraining.elmo import pretrain_elmo

    pretrain_elmo(**ctx.params)
    _report(shared["output"], "Use it with ctxemb init-config --embeddings elmo --lm {}")


@_command
def nlm(
    ctx: Context,
    context: Annotated[int | None, Option(help="The earlier words that it reads.")] = None,
    width: Annotated[int | None, Option(help="Of a word's vector.")] = None,
    hidden_size: Annotated[int | None, Option(help="The width of the hidden layer.")] = None,
    direct: Annotated[bool | None, Option(help="Connect the words to the output.")] = None,
    weight_decay: Annotated[float | None, Option(help="On all but the biases.")] = None,
    vocabulary_size: VocabularySize = None,
    batch_words: BatchWords = None,
    **shared: Any,
) -> None:
    """Train the feed-forward word language model of Bengio et al. (2003)."""
    from ..pretraining.nlm import pretrain_nlm

    pretrain_nlm(**ctx.params)
    _report(shared["output"], "Get its word vectors with ctxemb vectors import {} -o DIR")


def _report(output: Path, next_step: str) -> None:
    """Say what to do with the result. Under torchrun, only the first process does."""
    if os.environ.get("RANK", "0") == "0":
        print(f"Saved to {output}. {next_step.format(output)}")
