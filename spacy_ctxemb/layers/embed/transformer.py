"""`spacy-ctxemb.TransformerLayers.v2`: the first layers of a transformer, frozen or fine-tuned.

A word's vector is the mean over its pieces of the mean of the top layers. The frozen layers run in
the chosen precision and, in training, read each text only once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from spacy.tokens import Doc
from thinc.api import Model
from torch import Tensor

from ...errors import CtxembError, check_rates, check_sizes
from ...nn.embed.transformer import Transformer
from ...nn.embed.transformer_import import import_transformer
from ...nn.embed.transformer_int8 import Int8Blocks
from ...nn.embed.word_pieces import Windows
from ...predict.packing import Floats, Indices, alike_groups, bounded_groups
from ...text.letter_case import has_idle_case, in_other_case
from ...text.pairs import is_pair, pair_lengths
from ...text.sentences import Context, Splitter, distinct_words, word_rows
from ..bridge import Embedder, Output, no_backprop, spread_rows, to_output, zeros_for
from ..options import (
    ContextOptions,
    PrecisionOptions,
    declare,
    is_narrow_in_training,
    layers_with,
    options_of,
    precision_of,
)
from ..shim import TorchShim, device_of, module_of, shim_of
from .sentence_cache import SentenceCache
from .standardizing import measure_columns, standardize

# The second shim has no weights. It keeps what the frozen layers give, which updates leave alone.
_WEIGHTS, _FROZEN = 0, 1


@dataclass(kw_only=True)
class TransformerOptions(ContextOptions, PrecisionOptions):
    """The arguments of `build_transformer`."""

    architecture: ClassVar[str] = "spacy-ctxemb.TransformerLayers"
    cpu_precisions: ClassVar[tuple[str, ...]] = ("int8", "bfloat16")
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
    return Model(
        "ctxemb_transformer",
        forward,
        init=init,
        dims={"nO": None},
        params={"mean": None, "scale": None},
        attrs=declare(options),
        shims=[
            TorchShim(Transformer, trainable=fine_tune > 0, lr_scale=lr_scale),
            TorchShim(torch.nn.Module, trainable=False),
        ],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Embed the Docs, as (tokens, width) for each."""
    network, options = module_of(model, Transformer), options_of(model, TransformerOptions)
    _check_depth(options, len(network.blocks))
    words, which = distinct_words(docs)
    if not words:
        return zeros_for(model, docs), no_backprop
    if options.restore_case:
        words, which = _with_restored_case(network, docs, words, which)
    if network.blocks:
        lengths = options.context.cut(docs).lengths
        firsts = _first_lengths(docs) if options.context.extent == "doc" else None
        windows = network.word_pieces.windows(words, which, lengths, network.window, firsts)
        vectors = _Reader(model, is_train).embed_words(windows, len(which))
    else:
        spellings = [words, list(map(in_other_case, words))] if options.other_case else [words]
        vectors = torch.cat(list(map(network.mean_of_pieces, spellings)), dim=1)
        vectors = vectors.index_select(0, torch.as_tensor(which, device=vectors.device))
    with torch.set_grad_enabled(vectors.requires_grad):
        vectors = spread_rows(standardize(model, vectors), word_rows(docs), docs)
    return to_output(model, docs, vectors)


def _check_depth(options: TransformerOptions, kept: int) -> None:
    """A loaded layer has the depth that it was saved with, whatever its config says."""
    if options.depth not in (None, kept):
        raise CtxembError(
            f"depth is {options.depth}, but the saved transformer has {kept} layers. To change "
            "that, train a new model."
        )


def _with_restored_case(
    network: Transformer, docs: list[Doc], words: list[str], which: Indices
) -> tuple[list[str], Indices]:
    """As `distinct_words`, but a word whose case says nothing has its usual case."""
    if network.blocks:
        is_idle = has_idle_case(words, which, Context().cut(docs).lengths)
    else:  # The table of pieces sees each word alone.
        is_idle = np.array([word.isupper() for word in words])[which]
    if not is_idle.any():
        return words, which
    idle, numbers = np.unique(which[is_idle], return_inverse=True)
    which[is_idle] = len(words) + numbers
    return words + network.word_pieces.in_usual_case([words[n] for n in idle.tolist()]), which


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
        shim.adopt(*import_transformer(options.name, options.depth, options.compress_table))
    _check_depth(options, shim.spec["depth"])
    if options.fine_tune > shim.spec["depth"]:
        raise CtxembError(
            f"fine_tune is {options.fine_tune}, but only {shim.spec['depth']} layers are kept."
        )
    model.set_dim("nO", shim.spec["width"] * (2 if options.other_case else 1))
    if options.standardize:
        measure_columns(model, X or [])


class _Reader:
    """Passes one batch of windows through the frozen layers, and then through the trained ones."""

    def __init__(self, model: Embedder, is_train: bool) -> None:
        self._model, self._network = model, module_of(model, Transformer)
        self._options = options = options_of(model, TransformerOptions)
        self._device, self._precision = device_of(model), precision_of(model)
        depth = len(self._network.blocks)
        first_trained = max(depth - options.fine_tune, 0)
        self._frozen, self._trained = range(first_trained), range(first_trained, depth)
        # Block -1 stands for the input of the first block, which counts as a layer too.
        self._summed = range(max(depth - options.layers, -1), depth)
        self._learns = is_train and len(self._trained) > 0
        self._cache = None
        holder = shim_of(model, _FROZEN)
        if options.cache_mb and self._frozen and (is_train or holder.has_derived("cache")):
            settings = options.name, self._precision, self._frozen, self._summed
            self._cache = holder.derived(
                "cache", settings, lambda: SentenceCache(options.cache_mb * 10**6)
            )

    def embed_words(self, windows: Windows, words: int) -> Tensor:
        """(words, width). Where windows overlap, a piece counts once for each."""
        order = np.argsort(-windows.lengths, kind="stable")
        # The last row collects the markers, whose owner is -1.
        sums = torch.zeros(words + 1, self._network.width, device=self._device)
        counts = np.bincount(windows.owners % (words + 1))[:words, None] * len(self._summed)
        with torch.set_grad_enabled(self._learns):
            for numbers in self._batches(windows.lengths[order]):
                group = windows.select(order[numbers])
                owners = torch.as_tensor(group.owners % (words + 1), device=self._device)
                sums.index_add_(0, owners, self._sum_of_layers(group))
            return sums[:words] / sums.new_tensor(counts)

    def _batches(self, lengths: Indices) -> Iterator[slice]:
        """A CPU is fastest when a batch's states fit its cache. A GPU needs far more to be busy."""
        if self._device.type != "cpu":
            return alike_groups(lengths, 16_384)  # Its attention pads to the longest.
        is_int8 = self._precision == "int8" and not self._learns
        return bounded_groups(lengths.tolist(), 512 if is_int8 else 2048)

    def _sum_of_layers(self, windows: Windows) -> Tensor:
        """(pieces, width): the sum of the outputs of the layers that are to be averaged."""
        with torch.no_grad():
            states, total = self._cached(windows) if self._cache else self._read_frozen(windows)
        if not self._trained:
            return total
        return total + self._run(states, windows.lengths, self._trained, self._learns)[1]

    def _read_frozen(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """The last frozen layer's states, and the frozen layers' part of that sum."""
        inputs = self._network.embed(windows.ids, windows.lengths)
        states, total = self._run(inputs, windows.lengths, self._frozen, learns=False)
        return states, total + inputs if -1 in self._summed else total

    def _cached(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """As `_read_frozen`. Of its two results, the cache keeps only what will be used."""
        assert self._cache is not None
        has_total = self._summed.start < self._frozen.stop
        each = np.split(windows.ids, np.cumsum(windows.lengths)[:-1])
        # The cache takes sentences of strings, so a window's ids stand in for its words.
        keys = [tuple(map(str, ids.tolist())) for ids in each]
        numbers = {key: number for number, key in enumerate(keys)}

        def compute(new: Any) -> Floats:
            states, total = self._read_frozen(windows.select(np.array([numbers[k] for k in new])))
            kept = []
            if self._trained:
                kept.append(states)
            if has_total:
                kept.append(total)
            return torch.cat(kept, dim=1).cpu().numpy()

        found = torch.from_numpy(self._cache.embed(keys, compute)).to(self._device)
        parts = torch.split(found, self._network.width, dim=1)
        return parts[0].contiguous(), parts[-1] if has_total else torch.zeros_like(parts[0])

    def _run(
        self, states: Tensor, lengths: Indices, blocks: range, learns: bool
    ) -> tuple[Tensor, Tensor]:
        """As `Transformer.run`, in the precision that suits these blocks and the device."""
        network, summed, precision = self._network, self._summed, self._precision
        if learns:
            precision = "bfloat16" if is_narrow_in_training(self._model) else "float32"
        if precision == "int8" and blocks:
            shim = shim_of(self._model, _FROZEN if blocks is self._frozen else _WEIGHTS)
            settings = network, blocks, summed, torch.get_num_threads()
            return shim.derived("int8", settings, lambda: Int8Blocks(*settings))(states, lengths)
        narrow = {"float16": torch.float16, "bfloat16": torch.bfloat16}.get(precision)
        with torch.autocast(self._device.type, narrow, enabled=narrow is not None):
            return network.run(states, lengths, blocks, summed, self._options.dropout * learns)
