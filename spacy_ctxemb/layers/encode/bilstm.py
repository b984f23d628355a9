"""`spacy-ctxemb.BiLSTM.v1`: a bidirectional LSTM over an embedder."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from spacy.tokens import Doc
from thinc.api import Model
from torch import Tensor
from torch.nn import functional

from ...errors import check_choice, check_rates, check_sizes
from ...nn.encode.bilstm import BiLSTM, BiLSTMEngine, Dropouts
from ...nn.recurrent import GATES
from ...predict.packing import Indices
from ...text.sentences import Context, Splitter
from ..bridge import Embedder
from ..options import (
    declare,
    options_of,
)
from ..shim import TorchShim, module_of, shim_of
from .encoding import EncoderOptions, encode_sentences, init_encoder

_INPUT_DROPOUT = 0.2


@dataclass(kw_only=True)
class BiLSTMOptions(EncoderOptions):
    """The settings of `build_bilstm`."""

    dropouts: Dropouts
    follows_training_dropout: bool
    mixed_precision: bool
    keep_input: bool


def build_bilstm(
    embed: Embedder,
    *,
    hidden_size: int = 256,
    depth: int = 1,
    reproject: int | None = None,
    cell: str = "lstm",
    dropout: float | None = None,
    word_dropout: float = 0.05,
    locked_dropout: float = 0.5,
    context: str = "sentences",
    splitter: Splitter | None = None,
    mixed_precision: bool = False,
    keep_input: bool = False,
) -> Embedder:
    """Build an encoder that reads each sentence both ways, and gives 2 x `hidden_size` columns.

    reproject: the width of a linear map before the LSTM.
    dropout: None follows `[training] dropout`.
    mixed_precision: multiply in bfloat16 in training.
    keep_input: also give the embedder's columns, from which a head learns with fewer examples.
    """
    shape = {"hidden_size": hidden_size, "depth": depth, "reproject": reproject}
    check_sizes(**shape)
    check_choice("cell", cell, GATES)
    check_rates(dropout=dropout, word_dropout=word_dropout, locked_dropout=locked_dropout)
    dropouts = Dropouts(dropout or 0.0, word_dropout, locked_dropout)
    options = BiLSTMOptions(
        shape={**shape, "cell": cell},
        dropouts=dropouts,
        follows_training_dropout=dropout is None,
        context=Context(context, splitter),
        mixed_precision=mixed_precision,
        keep_input=keep_input,
    )
    return Model(
        "ctxemb_bilstm",
        partial(encode_sentences, encode=_encode),
        init=init,
        dims={"nO": None if keep_input else 2 * hidden_size},
        attrs=declare(options, dropout_rate=0.0),
        layers=[embed],
        refs={"embed": embed},
        shims=[TorchShim(BiLSTM)],
    )


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the module, and find the width of the output."""
    init_encoder(model, X)
    if options_of(model, BiLSTMOptions).keep_input:
        # Weights that were copied from another task's encoder bring its width along.
        spec = shim_of(model).spec
        model.set_dim("nO", 2 * spec["hidden_size"] + spec["input_size"], force=True)


def _encode(model: Embedder, vectors: Tensor, lengths: Indices, is_train: bool) -> Tensor:
    states = _run_lstm(model, vectors, lengths, is_train)
    if not options_of(model, BiLSTMOptions).keep_input:
        return states
    return torch.cat([states, functional.dropout(vectors, _INPUT_DROPOUT, is_train)], dim=1)


def _run_lstm(model: Embedder, vectors: Tensor, lengths: Indices, is_train: bool) -> Tensor:
    """The module runs in training and on a GPU. On a CPU, its engine predicts in its place."""
    module, options = module_of(model, BiLSTM), options_of(model, BiLSTMOptions)
    if is_train:
        dropouts = options.dropouts
        if options.follows_training_dropout:
            dropouts = replace(dropouts, plain=model.attrs["dropout_rate"] or 0.0)
        with torch.autocast(vectors.device.type, torch.bfloat16, enabled=options.mixed_precision):
            return module.forward(vectors, lengths, dropouts).float()
    if vectors.device.type != "cpu":
        return module.forward(vectors, lengths, Dropouts())
    engine = shim_of(model).derived("engine", torch.get_num_threads(), lambda: BiLSTMEngine(module))
    return torch.from_numpy(engine(vectors.numpy(), lengths))
