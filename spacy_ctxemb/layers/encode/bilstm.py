"""`spacy-ctxemb.BiLSTM.v1`: a bidirectional LSTM over an embedder."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from spacy.tokens import Doc
from thinc.api import Model

from ...errors import check_choice, check_rates, check_sizes
from ...io.extras import Tensor, torch
from ...predict.bilstm import BiLSTM
from ...predict.cells import GATES
from ...predict.packing import Indices
from ...text.sentences import Context, Splitter
from ..bridge import Embedder, concatenate
from ..options import declare, options_of
from ..shim import TorchShim, device_of, network_of, shim_of, uses_torch
from .encoding import EncoderOptions, encode_sentences, init_encoder

_INPUT_DROPOUT = 0.2


@dataclass(kw_only=True)
class LSTMOptions(EncoderOptions):
    """The dropouts of an LSTM encoder. A `dropout` of None follows `[training] dropout`."""

    dropout: float | None = None
    word_dropout: float
    locked_dropout: float


@dataclass(kw_only=True)
class BiLSTMOptions(LSTMOptions):
    """The settings of `build_bilstm`."""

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
    options = BiLSTMOptions(
        shape={**shape, "cell": cell},
        dropout=dropout,
        word_dropout=word_dropout,
        locked_dropout=locked_dropout,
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
        shims=[TorchShim("encode.bilstm.BiLSTM", predict=BiLSTM)],
    )


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the module, and find the width of the output."""
    init_encoder(model, X)
    if options_of(model, BiLSTMOptions).keep_input:
        # Weights that were copied from another task's encoder bring its width along.
        spec = shim_of(model).spec
        model.set_dim("nO", 2 * spec["hidden_size"] + spec["input_size"], force=True)


def _encode(model: Embedder, vectors: Any, lengths: Indices, is_train: bool) -> Any:
    options = options_of(model, BiLSTMOptions)
    if uses_torch(model, is_train):
        states = run_module(model, is_train, options.mixed_precision, vectors, lengths)
    else:
        states = network_of(model, is_train)(vectors, lengths)
    if not options.keep_input:
        return states
    if is_train:
        vectors = torch.nn.functional.dropout(vectors, _INPUT_DROPOUT)
    return concatenate([states, vectors], axis=1)


def run_module(model: Embedder, is_train: bool, is_narrow: bool, *inputs: Any) -> Tensor:
    """Call an LSTM encoder's torch module. is_narrow: whether it learns in bfloat16."""
    from ...nn.encode.bilstm import Dropouts

    options, dropouts = options_of(model, LSTMOptions), Dropouts()
    if is_train:
        plain = model.attrs["dropout_rate"] if options.dropout is None else options.dropout
        dropouts = Dropouts(plain or 0.0, options.word_dropout, options.locked_dropout)
    with torch.autocast(device_of(model).type, torch.bfloat16, enabled=is_train and is_narrow):
        states: Tensor = network_of(model, is_train)(*inputs, dropouts)
    return states.float()
