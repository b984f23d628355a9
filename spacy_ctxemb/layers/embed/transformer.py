"""`spacy-ctxemb.TransformerLayers.v2`: the first layers of a transformer, frozen or fine-tuned.

A word's vector is the mean over its pieces of the mean of the top layers. The frozen layers run in
the chosen precision and, in training, read each text only once.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from spacy.tokens import Doc
from thinc.api import Model

from ...errors import CtxembError, check_rates, check_sizes
from ...predict.packing import Floats, Indices, add_rows
from ...predict.transformer import Transformer, pack_blocks
from ...predict.weights import Weights
from ...predict.word_pieces import WordPieces
from ...text.letter_case import has_idle_case, in_other_case
from ...text.pairs import is_pair, pair_lengths
from ...text.sentences import Context, Splitter, distinct_words
from ..bridge import (
    Embedder,
    Output,
    as_tensor,
    empty_output,
    gradients,
    take_rows,
    words_to_output,
)
from ..options import ContextOptions, PrecisionOptions, declare, layers_with, options_of
from ..shim import Arrays, TorchShim, is_on_gpu, shim_of
from .standardizing import measure_columns, standardize
from .transformer_reader import FROZEN, Reader, frozen_network


@dataclass(kw_only=True)
class TransformerOptions(ContextOptions, PrecisionOptions):
    """The arguments of `build_transformer`."""

    architecture: ClassVar[str] = "spacy-ctxemb.TransformerLayers"
    cpu_precisions: ClassVar[tuple[str, ...]] = ("int8",)
    name: str
    depth: int | None
    layers: int
    fine_tune: int
    dropout: float
    standardize: bool
    compress_table: bool
    other_case: bool
    restore_case: bool
    cache_mb: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.depth == 0:
            self.reach = "word"
        elif self.context.extent == "doc":
            self.reach = "passage"

    def pack(self, weights: Weights, spec: dict[str, Any]) -> Arrays:
        """The layers' int8 form, if a CPU is to use that."""
        return pack_blocks(weights, spec) if self.precision in ("int8", "fastest") else {}


def build_transformer(
    name: str,
    *,
    depth: int | None = None,
    layers: int = 8,
    fine_tune: int = 0,
    lr_scale: float = 0.03,
    dropout: float = 0.1,
    standardize: bool = False,
    compress_table: bool = False,
    other_case: bool = False,
    restore_case: bool = False,
    cache_mb: int = 2000,
    precision: str = "float32",
    context: str = "sentences",
    splitter: Splitter | None = None,
) -> Embedder:
    """Vectors from a model of the BERT, RoBERTa, XLM-R, DistilBERT, MPNet or ModernBERT family.

    name: a Hugging Face id, with `@revision` if wanted, or a folder. It is read once, and saved
        with the pipeline.
    depth: how many layers to keep. None is all, and 0 is the table of pieces alone.
    layers: how many of the top ones to average. fine_tune: how many of the top ones to train.
    lr_scale, dropout: for the trained layers. The first multiplies the optimiser's rate.
    standardize: centre and scale each column, as measured on the training data.
    compress_table: keep the table of pieces in int8, at a quarter of its size.
    other_case: with depth 0, add the vector of the word in its other letter case.
    restore_case: read a sentence in lower case, capitals or title case as it is usually written.
    cache_mb: the memory for the frozen layers' output during training.
    context: with "doc", a sentence sees its neighbours, and the texts of a pair see each other.
    """
    check_sizes(layers=layers)
    check_rates(dropout=dropout)
    for setting, value in {"depth": depth, "fine_tune": fine_tune, "lr_scale": lr_scale}.items():
        if value is not None and value < 0:
            raise CtxembError(f"{setting} must be at least 0, not {value}.")
    if isinstance(fine_tune, bool) and fine_tune:
        raise CtxembError("fine_tune is the number of top layers to train, such as 2.")
    if other_case and depth != 0:
        raise CtxembError("other_case is for the table of pieces alone, which is depth = 0.")
    options = TransformerOptions(
        name=name,
        depth=depth,
        layers=layers,
        fine_tune=fine_tune,
        dropout=dropout,
        standardize=standardize,
        compress_table=compress_table,
        other_case=other_case,
        restore_case=restore_case,
        cache_mb=cache_mb,
        precision=precision,
        context=Context(context, splitter),
    )
    shim = TorchShim(
        "embed.transformer.Transformer",
        predict=Transformer,
        pack=options.pack,
        trainable=fine_tune > 0,
        lr_scale=lr_scale,
    )
    return Model(
        "ctxemb_transformer",
        forward,
        init=init,
        dims={"nO": None},
        params={"mean": None, "scale": None},
        attrs=declare(options),
        shims=[shim, TorchShim(None)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Embed the Docs, as (tokens, width) for each."""
    shim, options = shim_of(model), options_of(model, TransformerOptions)
    shim.require_weights(model)
    _check_depth(options, depth := shim.spec["depth"])
    words, which = distinct_words(docs)
    if not words:
        return empty_output(model, docs)
    pieces = shim_of(model, FROZEN).derived("pieces", None, lambda: WordPieces.of(shim.spec))
    if options.restore_case:
        words, which = _with_restored_case(pieces, depth, docs, words, which)
    learns = is_train and options.fine_tune > 0
    with gradients(learns):
        if depth:
            lengths = options.context.cut(docs).lengths
            firsts = _first_lengths(docs) if options.context.extent == "doc" else None
            windows = pieces.windows(words, which, lengths, shim.spec["window"], firsts)
            vectors = Reader(model, options, is_train).embed_words(windows, len(which))
        else:
            spellings = [words, list(map(in_other_case, words))] if options.other_case else [words]
            means = [_mean_of_pieces(model, pieces, each) for each in spellings]
            vectors = np.concatenate(means, axis=1)
            if is_on_gpu(model):
                vectors = as_tensor(model.ops.xp.asarray(vectors))
            vectors = take_rows(vectors, which)
        return words_to_output(model, docs, standardize(model, vectors))


def _mean_of_pieces(model: Embedder, pieces: WordPieces, words: list[str]) -> Floats:
    """The mean of each word's rows in the table, as (words, width). This is cheap on the host."""
    ids, counts = pieces.split(words)
    vectors = frozen_network(model, "float32").look_up(ids)
    sums = np.zeros((len(words), vectors.shape[1]), np.float32)
    add_rows(sums, np.repeat(np.arange(len(words)), counts), vectors)
    sums /= counts[:, None].astype(np.float32)
    return sums


def _check_depth(options: TransformerOptions, kept: int) -> None:
    """A loaded layer has the depth that it was saved with, whatever its config says."""
    if options.depth not in (None, kept):
        raise CtxembError(
            f"depth is {options.depth}, but the saved transformer has {kept} layers. To change "
            "that, train a new model."
        )


def _with_restored_case(
    pieces: WordPieces, depth: int, docs: list[Doc], words: list[str], which: Indices
) -> tuple[list[str], Indices]:
    """As `distinct_words`, but a word whose case says nothing has its usual case."""
    if depth:
        is_idle = has_idle_case(words, which, Context().cut(docs).lengths)
    else:  # The table of pieces sees each word alone.
        is_idle = np.array([word.isupper() for word in words])[which]
    if not is_idle.any():
        return words, which
    idle, numbers = np.unique(which[is_idle], return_inverse=True)
    which[is_idle] = len(words) + numbers
    return words + pieces.in_usual_case([words[n] for n in idle.tolist()]), which


def _first_lengths(docs: list[Doc]) -> Indices:
    """For each Doc that has words, how many belong to the first text of a pair, or else 0."""
    filled = [doc for doc in docs if not all(token.is_space for token in doc)]
    lengths = np.zeros(len(filled), np.int64)
    if pairs := [number for number, doc in enumerate(filled) if is_pair(doc)]:
        lengths[pairs] = pair_lengths([filled[number] for number in pairs])[:, 0]
    return lengths


def read_whole_docs(model: Embedder) -> None:
    """Give each such layer in a model `context = "doc"`, so a pair's texts are read together."""
    for _, options in layers_with(model, TransformerOptions):
        options.context = Context("doc")
        options.__post_init__()


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Load the model by its name, unless the layer has weights already."""
    options, shim = options_of(model, TransformerOptions), shim_of(model)
    if not shim.is_built:
        from ...nn.embed.transformer_import import import_transformer

        shim.adopt(*import_transformer(options.name, options.depth, options.compress_table))
    _check_depth(options, shim.spec["depth"])
    if options.fine_tune > shim.spec["depth"]:
        raise CtxembError(
            f"fine_tune is {options.fine_tune}, but only {shim.spec['depth']} layers are kept."
        )
    model.set_dim("nO", shim.spec["width"] * (2 if options.other_case else 1))
    if options.standardize:
        measure_columns(model, X or [])
