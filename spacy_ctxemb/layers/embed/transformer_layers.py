"""`spacy-ctxemb.TransformerLayers.v1`: the mean of a transformer's upper layers.

spacy-transformers loads and saves the model. Its own tok2vec layer gives only the last layer, and
pads a whole batch to its longest text. The presets use `.v2`, which is in `transformer.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import numpy as np
from spacy.tokens import Doc
from thinc.api import Model

from ...errors import CtxembError, check_sizes
from ...io.extras import Tensor, import_extra, torch
from ...io.hub import read_config
from ...predict.packing import Sentence, alike_groups, starts_of
from ...text.sentences import Context, Splitter, word_texts
from ..bridge import Embedder, Output, empty_output, words_to_output
from ..options import ContextOptions, PrecisionOptions, declare, options_of, precision_of
from ..shim import device_of
from .language_model import group_words

_WINDOW, _OVERLAP = 256, 32
_BATCH_PIECES = 1024
_LONGEST_WORD = 200


@dataclass(kw_only=True)
class TransformerOptions(PrecisionOptions, ContextOptions):
    """The settings of `build_transformer_layers` that are not saved with the weights."""

    architecture: ClassVar[str] = "spacy-ctxemb.TransformerLayers"
    # The child only holds the weights and the tokenizer.
    is_wrapper: ClassVar[bool] = False
    # torch's other CPU kernels are slow, or round by the whole batch.
    cpu_precisions: ClassVar[tuple[str, ...]] = ("bfloat16",)
    layers: int

    def fastest_on_cpu(self) -> str:
        """bfloat16 is faster only on a processor that has instructions for it."""
        from ...nn.matmul import has_bfloat16

        return "bfloat16" if has_bfloat16() else "float32"


def build_transformer_layers(
    name: str,
    *,
    layers: int = 8,
    precision: str = "float32",
    context: str = "sentences",
    splitter: Splitter | None = None,
) -> Embedder:
    """Build an embedder from a transformer of any family, which is never trained.

    name: a Hugging Face id or a folder. layers: how many of the top ones to average.
    """
    check_sizes(layers=layers)
    options = TransformerOptions(
        layers=layers, precision=precision, context=Context(context, splitter)
    )
    library = import_extra("spacy_transformers.layers", "transformers")
    tokenizer = {"use_fast": True, "add_prefix_space": True, "trust_remote_code": False}
    return Model(
        "ctxemb_transformer_layers",
        forward,
        init=init,
        dims={"nO": None},
        attrs=declare(options),
        layers=[library.TransformerModel(name, _whole_docs, tokenizer, {})],
    )


def _whole_docs(docs: Sequence[Doc]) -> list[Any]:
    return [[doc[:]] for doc in docs]


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Give each word the mean of its pieces' vectors, as (tokens, width) for each Doc."""
    sequences, words = options_of(model, TransformerOptions).context.cut(docs), word_texts(docs)
    if not words:
        return empty_output(model, docs)
    sentences = group_words([word[:_LONGEST_WORD] for word in words], sequences.lengths)
    device, precision = device_of(model), precision_of(model)
    narrow = torch.float16 if precision == "float16" else torch.bfloat16
    with torch.no_grad(), torch.autocast(device.type, narrow, enabled=precision != "float32"):
        vectors = _embed(model, sentences)
    return words_to_output(model, docs, vectors)


def _embed(model: Embedder, sentences: Sequence[Sentence]) -> Tensor:
    child: Any = model.layers[0]
    device, network = device_of(model), child.transformer.eval()
    encoded = child.tokenizer(
        list(map(list, sentences)),
        is_split_into_words=True,
        truncation=True,
        max_length=_WINDOW,
        stride=_OVERLAP,
        return_overflowing_tokens=True,
    )
    lengths = np.fromiter(map(len, sentences), np.int64)
    firsts, total = starts_of(lengths)[encoded["overflow_to_sample_mapping"]], int(lengths.sum())
    # The last row collects padding and special pieces.
    sums = torch.zeros(total + 1, model.get_dim("nO"), device=device)
    counts = np.zeros(total + 1)
    sizes = np.fromiter(map(len, encoded["input_ids"]), np.int64)
    order = np.argsort(-sizes, kind="stable")
    for group in alike_groups(sizes[order], _BATCH_PIECES):
        windows = order[group].tolist()
        is_piece = np.arange(sizes[windows[0]]) < sizes[windows, None]
        ids = np.full(is_piece.shape, child.tokenizer.pad_token_id)
        owners = np.full(is_piece.shape, total)
        ids[is_piece] = [piece for i in windows for piece in encoded["input_ids"][i]]
        owners[is_piece] = [
            total if word is None else firsts[i] + word
            for i in windows
            for word in encoded.word_ids(i)
        ]
        inputs = (torch.as_tensor(array, device=device).long() for array in (ids, is_piece))
        states = network.to(device)(*inputs, output_hidden_states=True).hidden_states
        top_layers = states[-options_of(model, TransformerOptions).layers :]
        mean = torch.stack(top_layers).float().mean(dim=0)
        sums.index_add_(0, torch.as_tensor(owners.ravel(), device=device), mean.flatten(0, 1))
        np.add.at(counts, owners, 1)
    return (sums / sums.new_tensor(counts.clip(1))[:, None])[:total]


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Have spacy-transformers load the model, and take the width from it."""
    child = model.layers[0]
    if cast(Any, child).transformer is None:
        # spacy-transformers would offer to run the code that comes with a model.
        read_config(child.attrs["name"])
    try:
        child.initialize()
    except OSError as error:
        raise CtxembError(f"Cannot load the transformer {child.attrs['name']}: {error}") from error
    model.set_dim("nO", child.get_dim("nO"))
