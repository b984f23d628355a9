"""`BiLSTM.v1`, and `WordBiLSTM.v1`: the `fast` preset's, which embeds each word only once."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from spacy.attrs import ORTH
from spacy.tokens import Doc
from thinc.api import Model

from ...errors import CtxembError, check_choice, check_rates, check_sizes
from ...io.extras import Tensor, torch
from ...predict.bilstm import BiLSTM, WordBiLSTM
from ...predict.cells import GATES
from ...predict.packing import Floats, Indices
from ...predict.word_cache import Keys
from ...text.sentences import Context, Sequences, Splitter, distinct_words, token_attribute
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    concatenate,
    empty_output,
    gradients,
    words_to_output,
)
from ..options import (
    PrecisionOptions,
    declare,
    is_narrow_in_training,
    options_of,
    precision_of,
    reach_of,
)
from ..shim import TorchShim, device_of, network_of, require_weights, shim_of, uses_torch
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
        states = _run_module(model, is_train, options.mixed_precision, vectors, lengths)
    else:
        states = network_of(model, is_train)(vectors, lengths)
    if not options.keep_input:
        return states
    if is_train:
        vectors = torch.nn.functional.dropout(vectors, _INPUT_DROPOUT)
    return concatenate([states, vectors], axis=1)


def _run_module(model: Embedder, is_train: bool, is_narrow: bool, *inputs: Any) -> Tensor:
    """Call an LSTM encoder's torch module. is_narrow: whether it learns in bfloat16."""
    from ...nn.encode.bilstm import Dropouts

    options, dropouts = options_of(model, LSTMOptions), Dropouts()
    if is_train:
        plain = model.attrs["dropout_rate"] if options.dropout is None else options.dropout
        dropouts = Dropouts(plain or 0.0, options.word_dropout, options.locked_dropout)
    with torch.autocast(device_of(model).type, torch.bfloat16, enabled=is_train and is_narrow):
        states: Tensor = network_of(model, is_train)(*inputs, dropouts)
    return states.float()


@dataclass(kw_only=True)
class WordBiLSTMOptions(LSTMOptions, PrecisionOptions):
    """The arguments of `build_word_bilstm` that are not saved with the weights."""

    architecture: ClassVar[str] = "spacy-ctxemb.WordBiLSTM"
    cpu_precisions: ClassVar[tuple[str, ...]] = ("int8",)
    cache_mb: int


def build_word_bilstm(
    embed: Embedder,
    *,
    mlp_size: int = 512,
    reproject: int = 192,
    hidden_size: int = 128,
    depth: int = 1,
    word_dropout: float = 0.05,
    locked_dropout: float = 0.3,
    cache_mb: int = 20,
    precision: str = "float32",
    context: str = "sentences",
    splitter: Splitter | None = None,
) -> Embedder:
    """A BiLSTM over vectors that depend on the word alone. It gives 2 x `hidden_size` columns.

    embed: it sees each distinct word once, outside its sentence.
    mlp_size: the width of a hidden layer above `embed`. reproject: of a linear map above that.
    cache_mb: the memory for what has been computed for recent words, at prediction on a CPU.
    """
    shape = {
        "mlp_size": mlp_size,
        "reproject": reproject,
        "hidden_size": hidden_size,
        "depth": depth,
    }
    check_sizes(**shape, cache_mb=cache_mb)
    check_rates(word_dropout=word_dropout, locked_dropout=locked_dropout)
    if reach_of(embed) != "word":
        raise CtxembError(
            "WordBiLSTM needs embedders that read only the word, such as CharCNN, WordVectors and "
            "TransformerLayers.v2 with depth = 0. For the others, use spacy-ctxemb.BiLSTM.v1."
        )
    options = WordBiLSTMOptions(
        shape=shape,
        word_dropout=word_dropout,
        locked_dropout=locked_dropout,
        cache_mb=cache_mb,
        precision=precision,
        context=Context(context, splitter),
    )
    return Model(
        "ctxemb_word_bilstm",
        forward_words,
        init=init_encoder,
        dims={"nO": 2 * hidden_size},
        attrs=declare(options, dropout_rate=0.0),
        layers=[embed],
        refs={"embed": embed},
        shims=[TorchShim("encode.bilstm.WordBiLSTM", predict=WordBiLSTM)],
    )


def forward_words(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Encode the Docs, as (tokens, 2 x hidden_size) for each."""
    require_weights(model)
    sequences = options_of(model, WordBiLSTMOptions).context.cut(docs)
    if not len(sequences.rows):
        return empty_output(model, docs)
    if not uses_torch(model, is_train):
        return words_to_output(model, docs, _predict_with_cache(model, docs, sequences))
    # The embedders get a made-up Doc, which holds each different word once.
    words, which = distinct_words(docs)
    embedded = ChildVectors(model, model.layers[0], [Doc(docs[0].vocab, words)], is_train)
    with gradients(is_train):
        inputs = embedded.tensor, which, sequences.lengths
        vectors = _run_module(model, is_train, is_narrow_in_training(model), *inputs)
        return words_to_output(model, docs, vectors, [embedded])


def _predict_with_cache(model: Embedder, docs: list[Doc], sequences: Sequences) -> Floats:
    """(words, 2 x hidden_size). The embedders see only the words that the cache lacks."""

    def embed(keys: Keys) -> Floats:
        # The Docs of one batch nearly always share a vocabulary, but they need not.
        stores = {id(doc.vocab): doc.vocab.strings for doc in docs}.values()
        texts = {key: store[key] for store in stores for key in keys.tolist() if key in store}
        words = Doc(docs[0].vocab, [texts[key] for key in keys.tolist()])
        vectors: Floats = ChildVectors(model, model.layers[0], [words], is_train=False).vectors
        return vectors

    precision, cache_mb = precision_of(model), options_of(model, WordBiLSTMOptions).cache_mb
    network: WordBiLSTM = shim_of(model).cpu_network(model, precision=precision, cache_mb=cache_mb)
    return network(token_attribute(docs, ORTH)[sequences.rows], sequences.lengths, embed)
