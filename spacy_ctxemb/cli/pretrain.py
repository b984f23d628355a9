"""The arguments of `ctxemb pretrain`.

A setting that is left out is None here, and gets a value that suits the text and the device.
"""

import os
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from ..io.files import DEFAULT_ENCODING
from .options import CheckpointOutput, Encoding, Force, GpuId, Texts

app = Typer(help="Train a language model on raw text.", no_args_is_help=True)

Valid = Annotated[Path | None, Option(help="Held-out text. Default: a sample.")]
InitFrom = Annotated[str | None, Option(help="A checkpoint or bundled name to adapt.")]
Resume = Annotated[bool, Option("--resume", help="Go on with the run in --output.")]
MaxSteps = Annotated[int | None, Option(help="Stop at this step, per direction.")]
MaxHours = Annotated[float | None, Option(help="Fit the schedule to this time.")]
Epochs = Annotated[float | None, Option(help="Passes over the text.")]
Lang = Annotated[str | None, Option(help="Default: that of --init-from, or en.")]
Tokenize = Annotated[bool | None, Option(help="Split the text into tokens. Default: on.")]
Layers = Annotated[int | None, Option(help="Recurrent layers.")]
LearningRate = Annotated[float | None, Option(help="The peak of the schedule.")]
Dropout = Annotated[float | None, Option(help="The share of values dropped.")]
Clip = Annotated[float | None, Option(help="The largest gradient norm.")]
Seed = Annotated[int | None, Option(help="For the weights and the text's order.")]
SaveMinutes = Annotated[float, Option(help="The time between checkpoints.")]
MixedPrecision = Annotated[bool, Option("--mixed-precision", help="Multiply in bfloat16.")]
VocabularySize = Annotated[int | None, Option(help="The most words that the model predicts.")]
BatchWords = Annotated[int | None, Option(help="Words in each step.")]


@app.command()
def flair(
    texts: Texts,
    output: CheckpointOutput,
    valid: Valid = None,
    init_from: InitFrom = None,
    resume: Resume = False,
    max_steps: MaxSteps = None,
    max_hours: MaxHours = None,
    epochs: Epochs = None,
    lang: Lang = None,
    tokenize: Tokenize = None,
    direction: Annotated[str | None, Option(help="both (default), forward or backward.")] = None,
    hidden_size: Annotated[int | None, Option(help="The width of one direction.")] = None,
    rank: Annotated[int | None, Option(help="Factor the recurrent matrix, for speed.")] = None,
    embedding_size: Annotated[int | None, Option(help="The width of a character.")] = None,
    layers: Layers = None,
    cell: Annotated[str | None, Option(help="lstm (default) or gru.")] = None,
    batch_size: Annotated[int | None, Option(help="Streams of text read in parallel.")] = None,
    sequence_length: Annotated[int | None, Option(help="Characters per stream and step.")] = None,
    learning_rate: LearningRate = None,
    dropout: Dropout = None,
    clip: Clip = None,
    seed: Seed = None,
    save_minutes: SaveMinutes = 5.0,
    gpu_id: GpuId = -1,
    mixed_precision: MixedPrecision = False,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Train forward and backward character language models."""
    from ..pretraining.flair import pretrain_flair

    pretrain_flair(
        texts,
        output,
        valid=valid,
        init_from=init_from,
        resume=resume,
        max_steps=max_steps,
        max_hours=max_hours,
        epochs=epochs,
        lang=lang,
        tokenize=tokenize,
        direction=direction,
        hidden_size=hidden_size,
        rank=rank,
        embedding_size=embedding_size,
        layers=layers,
        cell=cell,
        batch_size=batch_size,
        sequence_length=sequence_length,
        learning_rate=learning_rate,
        dropout=dropout,
        clip=clip,
        seed=seed,
        save_minutes=save_minutes,
        gpu_id=gpu_id,
        mixed_precision=mixed_precision,
        encoding=encoding,
        force=force,
    )
    _report(f"Saved to {output}. Train on it with --paths.lm {output}")


@app.command()
def elmo(
    texts: Texts,
    output: CheckpointOutput,
    valid: Valid = None,
    init_from: InitFrom = None,
    resume: Resume = False,
    max_steps: MaxSteps = None,
    max_hours: MaxHours = None,
    epochs: Epochs = None,
    lang: Lang = None,
    tokenize: Tokenize = None,
    hidden_size: Annotated[int | None, Option(help="The width of an LSTM's cell.")] = None,
    width: Annotated[int | None, Option(help="The projection: one direction's output.")] = None,
    layers: Layers = None,
    filters: Annotated[int | None, Option(help="Of the character CNN, in all.")] = None,
    highway_layers: Annotated[int | None, Option(help="After the character CNN.")] = None,
    vocabulary_size: VocabularySize = None,
    batch_words: BatchWords = None,
    learning_rate: LearningRate = None,
    dropout: Dropout = None,
    clip: Clip = None,
    seed: Seed = None,
    save_minutes: SaveMinutes = 5.0,
    gpu_id: GpuId = -1,
    mixed_precision: MixedPrecision = False,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Train ELMo's bidirectional word language model."""
    from ..pretraining.elmo import pretrain_elmo

    pretrain_elmo(
        texts,
        output,
        valid=valid,
        init_from=init_from,
        resume=resume,
        max_steps=max_steps,
        max_hours=max_hours,
        epochs=epochs,
        lang=lang,
        tokenize=tokenize,
        hidden_size=hidden_size,
        width=width,
        layers=layers,
        filters=filters,
        highway_layers=highway_layers,
        vocabulary_size=vocabulary_size,
        batch_words=batch_words,
        learning_rate=learning_rate,
        dropout=dropout,
        clip=clip,
        seed=seed,
        save_minutes=save_minutes,
        gpu_id=gpu_id,
        mixed_precision=mixed_precision,
        encoding=encoding,
        force=force,
    )
    _report(f"Saved to {output}. Use it with ctxemb init-config --embeddings elmo --lm {output}")


@app.command()
def nlm(
    texts: Texts,
    output: CheckpointOutput,
    valid: Valid = None,
    init_from: InitFrom = None,
    resume: Resume = False,
    max_steps: MaxSteps = None,
    max_hours: MaxHours = None,
    epochs: Epochs = None,
    lang: Lang = None,
    tokenize: Tokenize = None,
    context: Annotated[int | None, Option(help="The earlier words that it reads.")] = None,
    width: Annotated[int | None, Option(help="Of a word's vector.")] = None,
    hidden_size: Annotated[int | None, Option(help="The width of the hidden layer.")] = None,
    direct: Annotated[bool | None, Option(help="Connect the words to the output.")] = None,
    weight_decay: Annotated[float | None, Option(help="On all but the biases.")] = None,
    vocabulary_size: VocabularySize = None,
    batch_words: BatchWords = None,
    learning_rate: LearningRate = None,
    dropout: Dropout = None,
    clip: Clip = None,
    seed: Seed = None,
    save_minutes: SaveMinutes = 5.0,
    gpu_id: GpuId = -1,
    mixed_precision: MixedPrecision = False,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Train the feed-forward word language model of Bengio et al. (2003)."""
    from ..pretraining.nlm import pretrain_nlm

    pretrain_nlm(
        texts,
        output,
        valid=valid,
        init_from=init_from,
        resume=resume,
        max_steps=max_steps,
        max_hours=max_hours,
        epochs=epochs,
        lang=lang,
        tokenize=tokenize,
        context=context,
        width=width,
        hidden_size=hidden_size,
        direct=direct,
        weight_decay=weight_decay,
        vocabulary_size=vocabulary_size,
        batch_words=batch_words,
        learning_rate=learning_rate,
        dropout=dropout,
        clip=clip,
        seed=seed,
        save_minutes=save_minutes,
        gpu_id=gpu_id,
        mixed_precision=mixed_precision,
        encoding=encoding,
        force=force,
    )
    _report(f"Saved to {output}. Get its word vectors with ctxemb vectors import {output} -o DIR")


def _report(message: str) -> None:
    """Print a message. Under torchrun, only the first process does."""
    if os.environ.get("RANK", "0") == "0":
        print(message)
