"""Taking the weights of a Hugging Face encoder into our `Transformer`."""

from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor

from ...errors import CtxembError
from ...io.hub import load_model, load_tokenizer, read_config
from .transformer import Transformer, compress_rows

# Attention costs the square of this, and little is gained by more.
_LONGEST_WINDOW = 256
_ADVICE = "To train without a download, use --preset small."


@dataclass(frozen=True)
class _Family:
    """Where a family's models keep their weights.

    block: our name for each part of a block, and the parts that it is joined from. In their
        names, {} stands for the block's number.
    skips_places: it counts its positions from just after the padding piece's id.
    """

    block: dict[str, list[str]]
    table: str = "embeddings.word_embeddings"
    input_norm: str = "embeddings.LayerNorm"
    skips_places: bool = False


def _block(prefix: str, **parts: str) -> dict[str, list[str]]:
    return {ours: [f"{prefix}.{each}" for each in theirs.split()] for ours, theirs in parts.items()}


_BERT_BLOCK = _block(
    "encoder.layer.{}",
    query_key_value="attention.self.query attention.self.key attention.self.value",
    attention_output="attention.output.dense",
    attention_norm="attention.output.LayerNorm",
    expansion="intermediate.dense",
    contraction="output.dense",
    output_norm="output.LayerNorm",
)
_MPNET_BLOCK = _BERT_BLOCK | _block(
    "encoder.layer.{}.attention",
    query_key_value="attn.q attn.k attn.v",
    attention_output="attn.o",
    attention_norm="LayerNorm",
)
_DISTILBERT_BLOCK = _block(
    "transformer.layer.{}",
    query_key_value="attention.q_lin attention.k_lin attention.v_lin",
    attention_output="attention.out_lin",
    attention_norm="sa_layer_norm",
    expansion="ffn.lin1",
    contraction="ffn.lin2",
    output_norm="output_layer_norm",
)
_MODERNBERT_BLOCK = {"output_norm": ["final_norm"]} | _block(
    "layers.{}",
    attention_norm="attn_norm",
    query_key_value="attn.Wqkv",
    attention_output="attn.Wo",
    expansion_norm="mlp_norm",
    expansion="mlp.Wi",
    contraction="mlp.Wo",
)
_FAMILIES = {
    "bert": _Family(_BERT_BLOCK),
    "distilbert": _Family(_DISTILBERT_BLOCK),
    "roberta": _Family(_BERT_BLOCK, skips_places=True),
    "xlm-roberta": _Family(_BERT_BLOCK, skips_places=True),
    "camembert": _Family(_BERT_BLOCK, skips_places=True),
    "mpnet": _Family(_MPNET_BLOCK, skips_places=True),
    "modernbert": _Family(_MODERNBERT_BLOCK, "embeddings.tok_embeddings", "embeddings.norm"),
}


def import_transformer(
    name: str, depth: int | None, compressed: bool
) -> tuple[Transformer, dict[str, Any]]:
    """The first `depth` layers of a model (None is all), and the arguments that rebuild them."""
    # All that can be refused is refused before the weights are downloaded.
    config = supported_config(name)
    depth = config.num_hidden_layers if depth is None else depth
    if depth > config.num_hidden_layers:
        raise CtxembError(f"depth is {depth}, but {name} has {config.num_hidden_layers} layers.")
    spec = _tokenizer_spec(name, load_tokenizer(name, _ADVICE))
    model, missing = load_model(name, "AutoModel", _ADVICE)
    if lacking := [key for key in missing if not key.startswith("pooler.")]:
        raise CtxembError(f"The files of the transformer {name} lack the weights {lacking[0]}.")

    family, theirs = _FAMILIES[config.model_type], model.state_dict()
    first_place = model.embeddings.padding_idx + 1 if family.skips_places else 0
    table, segments = theirs[f"{family.table}.weight"], _segments(theirs)
    spec |= {
        "pieces": len(table),
        "width": config.hidden_size,
        "inner_width": getattr(config, "intermediate_size", None) or config.hidden_dim,
        "heads": config.num_attention_heads,
        "depth": depth,
        "window": min(config.max_position_embeddings - first_place, _LONGEST_WINDOW),
        "epsilon": model.get_submodule(family.input_norm).eps,
        "compressed": compressed,
        "onnx_norm": True,
        "has_segments": spec["has_segments"] and depth > 0 and len(segments) > 1,
    }
    if config.model_type == "mpnet":
        spec["has_distances"] = depth > 0
    elif config.model_type == "modernbert":
        spec |= _modernbert_spec(config, depth, spec["window"])
    with torch.device("meta"):
        network = Transformer(**spec)
    network.to_empty(device="cpu").requires_grad_(False)

    if network.table_scales is not None:
        table, network.table_scales = compress_rows(table)
    network.table.copy_(table)
    _copy_places(network, model, first_place)
    _copy_layer(network.input_norm, theirs, [family.input_norm])
    for number, block in enumerate(network.blocks):
        for part, layer in block.named_children():
            _copy_layer(layer, theirs, [source.format(number) for source in family.block[part]])
    network.calibrate()
    return network, spec


def supported_config(name: str) -> Any:
    """A model's settings, or an error if `Transformer` cannot run it."""
    config = read_config(name, _ADVICE)
    if config.model_type not in _FAMILIES:
        _refuse(name, f"is of the family {config.model_type!r}")
    if getattr(config, "is_decoder", False):
        _refuse(name, "is a decoder, in which a word sees only those before it")
    settings = config.to_dict()
    activation = settings.get("hidden_activation") or settings.get("hidden_act")
    activation = settings["activation"] if config.model_type == "distilbert" else activation
    if activation != "gelu":
        _refuse(name, f"has {activation} activations")
    positions = settings.get("position_embedding_type") or "absolute"
    if positions != "absolute" and config.model_type != "modernbert":
        _refuse(name, f"has {positions} positions")
    return config


def _refuse(name: str, cause: str) -> NoReturn:
    raise CtxembError(
        f"The transformer {name} {cause}. TransformerLayers.v2 runs plain encoders of the families "
        f"{', '.join(_FAMILIES)}. For others, use spacy-ctxemb.TransformerLayers.v1."
    )


def _tokenizer_spec(name: str, tokenizer: Any) -> dict[str, Any]:
    """The tokenizer, and how it lays out a pair. A model may have that of another family."""
    pair = tokenizer("a", "b")
    ids, texts = pair["input_ids"], pair.sequence_ids()
    markers = [piece for piece, text in zip(ids, texts, strict=True) if text is None]
    is_enclosed = texts[:2] == [None, 0] and texts[-2:] == [1, None]
    if not is_enclosed or len(markers) < 3 or len(set(markers[1:])) > 1:
        _refuse(name, "has a tokenizer that marks its texts in an unusual way")
    if tokenizer.unk_token_id is None:
        _refuse(name, "has a tokenizer without a piece for unknown words")
    return {
        "tokenizer": tokenizer.backend_tokenizer.to_str(),
        "markers": [markers[0], markers[-1]],
        "unknown": tokenizer.unk_token_id,
        "separators": len(markers) - 2,
        "has_segments": any(pair.get("token_type_ids", ())),
    }


def _modernbert_spec(config: Any, depth: int, window: int) -> dict[str, Any]:
    """Most of its blocks see only nearby pieces, and rotate faster."""
    bases, reaches = [], []
    for number in range(depth):
        if hasattr(config, "rope_parameters"):  # Since transformers 5.
            kind = config.layer_types[number]
            is_local, base = kind != "full_attention", config.rope_parameters[kind]["rope_theta"]
        else:
            is_local = number % config.global_attn_every_n_layers > 0
            base = config.local_rope_theta if is_local else None
        bases.append(base or config.global_rope_theta)
        reaches.append(config.local_attention // 2 if is_local else window)
    return {"rotary_bases": bases, "reaches": reaches}


def _segments(theirs: dict[str, Tensor]) -> Tensor:
    """(segments, width): what is added to each text of a pair. Some families have no rows."""
    return theirs.get("embeddings.token_type_embeddings.weight", torch.empty(0))


@torch.no_grad()
def _copy_places(network: Transformer, model: Any, first_place: int) -> None:
    """Copy what tells the network where a piece stands."""
    segments = _segments(model.state_dict())
    if len(network.positions):
        positions = model.embeddings.position_embeddings.weight[first_place:][: network.window]
        network.positions.copy_(positions + segments[0] if len(segments) else positions)
    if network.second_segment is not None:
        network.second_segment.copy_(segments[1] - segments[0])
    if network.distance_biases is not None:
        distances = torch.arange(1 - network.window, network.window)
        buckets = model.encoder.relative_position_bucket(distances)
        network.distance_biases.copy_(model.encoder.relative_attention_bias(buckets).t())


def _copy_layer(layer: Any, theirs: dict[str, Tensor], sources: list[str]) -> None:
    layer.weight.copy_(torch.cat([theirs[f"{source}.weight"] for source in sources]))
    if f"{sources[0]}.bias" in theirs:
        layer.bias.copy_(torch.cat([theirs[f"{source}.bias"] for source in sources]))
    else:
        layer.bias.zero_()
