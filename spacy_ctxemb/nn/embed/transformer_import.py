"""Taking the weights of a Hugging Face encoder into our `Transformer`."""

from typing import Any

import torch
from torch import Tensor

from ...errors import CtxembError
from ...io.hub import load_pretrained
from .transformer import Transformer, compress_rows

# Attention costs the square of this, and little is gained by more.
_LONGEST_WINDOW = 256

# Our name for each part of a block, and the names of the parts that it is joined from.
_BERT_BLOCK = {
    "query_key_value": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "attention_output": ("attention.output.dense",),
    "attention_norm": ("attention.output.LayerNorm",),
    "expansion": ("intermediate.dense",),
    "contraction": ("output.dense",),
    "output_norm": ("output.LayerNorm",),
}
_DISTILBERT_BLOCK = {
    "query_key_value": ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    "attention_output": ("attention.out_lin",),
    "attention_norm": ("sa_layer_norm",),
    "expansion": ("ffn.lin1",),
    "contraction": ("ffn.lin2",),
    "output_norm": ("output_layer_norm",),
}
# These count their positions from just after the padding piece's id.
_ROBERTA_FAMILIES = ("roberta", "xlm-roberta", "camembert")
_FAMILIES = ("bert", "distilbert", *_ROBERTA_FAMILIES)


def import_transformer(
    name: str, depth: int | None, compressed: bool
) -> tuple[Transformer, dict[str, Any]]:
    """The first `depth` layers of a model (None is all), and the arguments that rebuild them."""
    advice = "To train without a download, use --preset small."
    model, tokenizer, missing = load_pretrained(name, "AutoModel", advice)
    config = model.config
    _check_supported(name, config, tokenizer)
    if lacking := [key for key in missing if not key.startswith("pooler.")]:
        raise CtxembError(f"The files of the transformer {name} lack the weights {lacking[0]}.")
    depth = config.num_hidden_layers if depth is None else depth
    if depth > config.num_hidden_layers:
        raise CtxembError(f"depth is {depth}, but {name} has {config.num_hidden_layers} layers.")

    theirs = model.state_dict()
    first = config.pad_token_id + 1 if config.model_type in _ROBERTA_FAMILIES else 0
    positions = theirs["embeddings.position_embeddings.weight"][first:][:_LONGEST_WINDOW]
    if (segments := theirs.get("embeddings.token_type_embeddings.weight")) is not None:
        positions = positions + segments[0]
    table = theirs["embeddings.word_embeddings.weight"]
    ours = {"table": table, "positions": positions[: None if depth else 0]}
    if depth and segments is not None and len(segments) > 1 and config.model_type == "bert":
        ours["second_segment"] = segments[1:2] - segments[0]
    if compressed:
        ours["table"], ours["table_scales"] = compress_rows(table)
    ours |= _joined(theirs, "input_norm", ["embeddings.LayerNorm"])
    is_distilbert = config.model_type == "distilbert"
    for number in range(depth):
        prefix = f"{'transformer' if is_distilbert else 'encoder'}.layer.{number}"
        for part, sources in (_DISTILBERT_BLOCK if is_distilbert else _BERT_BLOCK).items():
            ours |= _joined(theirs, f"blocks.{number}.{part}", [f"{prefix}.{s}" for s in sources])

    spec = {
        "pieces": len(table),
        "width": config.hidden_size,
        "inner_width": config.hidden_dim if is_distilbert else config.intermediate_size,
        "heads": config.num_attention_heads,
        "depth": depth,
        "window": len(positions),
        "epsilon": model.embeddings.LayerNorm.eps,
        "compressed": compressed,
        "tokenizer": tokenizer.backend_tokenizer.to_str(),
        "markers": [tokenizer.cls_token_id, tokenizer.sep_token_id],
        "unknown": tokenizer.unk_token_id,
        "separators": 2 if config.model_type in _ROBERTA_FAMILIES else 1,
        "has_segments": "second_segment" in ours,
    }
    with torch.device("meta"):
        network = Transformer(**spec)
    network.to_empty(device="cpu").load_state_dict(ours, strict=False)
    network.calibrate()
    return network, spec


def _joined(theirs: dict[str, Tensor], name: str, sources: list[str]) -> dict[str, Tensor]:
    return {
        f"{name}.{kind}": torch.cat([theirs[f"{source}.{kind}"] for source in sources])
        for kind in ("weight", "bias")
    }


def _check_supported(name: str, config: Any, tokenizer: Any) -> None:
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    positions = getattr(config, "position_embedding_type", "absolute")
    if config.model_type not in _FAMILIES:
        cause = f"is of the family {config.model_type!r}"
    elif activation != "gelu" or positions != "absolute":
        cause = f"has {activation} activations and {positions} positions"
    elif not tokenizer.is_fast or None in (tokenizer.cls_token_id, tokenizer.unk_token_id):
        cause = "has an unusual tokenizer"
    else:
        return
    raise CtxembError(
        f"The transformer {name} {cause}. TransformerLayers.v2 runs plain models of the families "
        f"{', '.join(_FAMILIES)}. For others, use spacy-ctxemb.TransformerLayers.v1."
    )
