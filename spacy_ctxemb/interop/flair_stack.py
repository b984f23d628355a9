"""Turning a Flair tagger's embeddings into our layers, each with its config and weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from thinc.api import Model
from torch import nn

from ..errors import CtxembError
from ..layers.shim import shim_of
from ..nn.embed.flair import CharLM, CharLMs
from ..nn.embed.flair_words import FlairCharLSTM, FlairWordTable
from ..nn.pretrained import pack_char_lms
from ..predict.flair import DIRECTIONS
from ..predict.packing import Indices, starts_of
from .flair_file import LM_KINDS, SavedEmbedding, dictionary_items
from .torch_file import as_text
from .weights import filled, renamed

# The language models that one layer runs, by direction.
_Members = dict[str, tuple[SavedEmbedding, CharLM]]
_CHARACTER_NAMES = {
    r"^char_embedding\.": "embedding.",
    r"^char_rnn\.(\w+)_l0$": r"forwards.\1",
    r"^char_rnn\.(\w+)_l0_reverse$": r"backwards.\1",
}


def architecture(name: str, **settings: Any) -> dict[str, Any]:
    """The config block of one of our architectures."""
    return {"@architectures": f"spacy-ctxemb.{name}.v1", **settings}


@dataclass
class Part:
    """One layer of our stack.

    module, spec: its torch module, and the hyperparameters that are saved with the weights.
    columns: Flair's name and the width of each block of its output.
    memory: what a pooled embedding remembers.
    """

    config: dict[str, Any]
    module: nn.Module
    spec: dict[str, Any]
    columns: list[tuple[str, int]]
    memory: dict[str, Any] | None = None

    def install(self, layer: Model[Any, Any]) -> None:
        """Put the weights into the layer that was built from `config`."""
        if self.memory:
            layer.attrs["memory"].restore(self.memory)
        shim_of(layer.layers[0] if layer.layers else layer).adopt(self.module, self.spec)


def convert_stack(embeddings: Sequence[SavedEmbedding], lang: str) -> list[Part]:
    """Our layers for the embeddings. A forward and a backward LM become one layer."""
    converters = {"WordEmbeddings": _words, "CharacterEmbeddings": _characters}
    for embedding in embeddings:
        if embedding.kind not in (*converters, *LM_KINDS):
            raise CtxembError(
                f"the tagger uses {embedding.kind}, which is not supported. Supported: "
                f"{', '.join([*LM_KINDS, *converters])} and stacks of them."
            )
    parts = [converters[e.kind](e) for e in embeddings if e.kind in converters]
    pairs = _pair_up([e for e in embeddings if e.kind in LM_KINDS])
    return parts + [_language_models(config, members, lang) for config, members in pairs]


def flair_columns(parts: Sequence[Part]) -> Indices:
    """For each column of our stack, its place in Flair's, which is sorted by name."""
    names, widths = zip(*(block for part in parts for block in part.columns), strict=True)
    if len(set(names)) < len(names):
        raise ValueError("two of its embeddings have the same name")
    order = sorted(range(len(names)), key=names.__getitem__)
    starts = starts_of(np.array(widths)[order])[np.argsort(order)]
    return np.concatenate([start + np.arange(w) for start, w in zip(starts, widths, strict=True)])


def _words(embedding: SavedEmbedding) -> Part:
    rows, tensors = embedding.word_table()
    words = sorted(rows, key=rows.__getitem__)
    table = tensors["embedding.weight"]
    if [rows[word] for word in words] != list(range(len(table) - 1)):
        raise ValueError("its words do not fit their table")
    norm = "affine" if "layer_norm.weight" in tensors else "plain"
    spec: dict[str, Any] = {
        "words": [as_text(word) for word in words],
        "width": table.shape[1],
        "norm": norm if embedding.settings.get("stable") else None,
    }
    module = filled(lambda: FlairWordTable(**spec), tensors)
    config = architecture("FlairWords", fine_tune=bool(embedding.settings.get("fine_tune")))
    return Part(config, module, spec, [(embedding.name, module.width)])


def _characters(embedding: SavedEmbedding) -> Part:
    saved, tensors = embedding.settings, renamed(embedding.tensors(), _CHARACTER_NAMES)
    spec: dict[str, Any] = {
        "characters": dictionary_items(saved.get("path_to_char_dict") or saved["char_dictionary"]),
        "char_width": tensors["embedding.weight"].shape[1],
        "hidden_size": tensors["forwards.weight_hh"].shape[1],
    }
    module = filled(lambda: FlairCharLSTM(**spec), tensors)
    config = architecture("FlairChars", context="doc")
    return Part(config, module, spec, [(embedding.name, module.width)])


def _language_models(config: dict[str, Any], members: _Members, lang: str) -> Part:
    ordered = [members[name] for name in DIRECTIONS if name in members]
    models = {name: members[name][1] for name in DIRECTIONS if name in members}
    columns, memory = [(embedding.name, lm.width) for embedding, lm in ordered], None
    if "embed" in config:  # A pooled layer gives the plain vectors, and then its memory.
        columns = [(embedding.unpooled().name, lm.width) for embedding, lm in ordered] + columns
        memory = _memory([e for e, _ in ordered], sum(lm.width for _, lm in ordered))
    return Part(config, CharLMs(models), pack_char_lms(models, lang).config, columns, memory)


def _pair_up(embeddings: Sequence[SavedEmbedding]) -> list[tuple[dict[str, Any], _Members]]:
    """The config of each layer, with the models of equal settings that it runs together."""
    pairs: list[tuple[dict[str, Any], _Members]] = []
    for embedding in embeddings:
        plain = embedding.unpooled()
        direction, lm = plain.language_model()
        config = architecture(
            "Flair",
            source=None,
            precision="${vars.precision}",
            context="doc",
            fine_tune=bool(plain.settings.get("fine_tune")),
            **plain.reading(),
        )
        if plain is not embedding:
            config = architecture(
                "PooledFlair",
                embed=config,
                pooling=as_text(embedding.settings["pooling"]),
                only_capitalized=bool(embedding.settings["only_capitalized"]),
            )
        members = next((m for own, m in pairs if own == config and direction not in m), {})
        if not members:
            pairs.append((config, members))
        members[direction] = embedding, lm
    return pairs


def _memory(embeddings: Sequence[SavedEmbedding], width: int) -> dict[str, Any] | None:
    """The pooled memory, which only files from before 0.12 keep. For a mean they hold sums."""
    first = embeddings[0].settings
    if not (words := [as_text(word) for word in first.get("word_embeddings", ())]):
        return None
    counts = [max(1, int(first["word_count"][word])) for word in words]
    rows = [[e.settings["word_embeddings"][word].load() for e in embeddings] for word in words]
    vectors = torch.stack([torch.cat(row) for row in rows]).view(len(words), width)
    if first["pooling"] == "mean":
        vectors /= torch.tensor(counts)[:, None]
    return {"words": words, "vectors": vectors.numpy(), "counts": counts}
