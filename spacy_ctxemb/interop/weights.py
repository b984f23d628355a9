"""Putting another library's weights into our networks."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..errors import CtxembError
from ..io.checkpoint import IMPORTED, assign_weights
from ..io.outputs import claim_folder
from ..nn.embed.flair import CharLM
from ..nn.pretrained import pack_char_lms
from ..predict.cells import GATES
from ..predict.flair import DIRECTIONS, CharLMShape
from ..text.languages import blank_pipeline
from .sources import Source

Module = TypeVar("Module", bound=nn.Module)
# A language model with its direction, "forward" or "backward".
Directed = tuple[str, CharLM]


def renamed(tensors: Mapping[str, Tensor], rules: Mapping[str, str]) -> dict[str, Tensor]:
    """The tensors under our names. Each rule is a pattern and its replacement, applied in turn."""
    for old, new in rules.items():
        tensors = {re.sub(old, new, name): tensor for name, tensor in tensors.items()}
    return dict(tensors)


def filled(build: Callable[[], Module], tensors: Mapping[str, Tensor]) -> Module:
    """A module with these weights, which must fit it exactly. It never has any of its own."""
    with torch.device("meta"):
        module = build()
    assign_weights(module, tensors)
    return module


def import_char_lms(
    read: Callable[[Source], Iterable[Directed]],
    sources: Sequence[Source],
    output: str | Path,
    lang: str,
    force: bool,
) -> dict[str, CharLM]:
    """Read one model for each direction from the sources, and write them as one checkpoint."""
    blank_pipeline(lang)  # A wrong code should fail before a download starts.
    with claim_folder(output, IMPORTED, force=force, inputs=sources) as folder:
        models: dict[str, CharLM] = {}
        for source in sources:
            for direction, lm in read(source):
                if direction in models:
                    raise CtxembError(f"{source} has a second {direction} model. Give one of each.")
                models[direction] = lm
        if len({(lm.shape.tokenized, lm.shape.with_whitespace) for lm in models.values()}) > 1:
            raise CtxembError(
                "The two models differ in `tokenized_lm` or `with_whitespace`, and one layer reads "
                "text in one way. Import a tagger whole, with `ctxemb import flair-tagger`."
            )
        models = {name: models[name] for name in DIRECTIONS if name in models}
        folder.save(pack_char_lms(models, lang).write_files)
    return models


def assemble_char_lm(
    is_forward: bool, characters: Sequence[str], tensors: Mapping[str, Tensor], **settings: Any
) -> Directed:
    """Build a language model around saved weights.

    tensors: named as in our `CharLM`, or under `rnn.` as in torch's LSTM.

    The sizes come from the tensors, so that a file cannot claim more memory than it has data for.
    """
    weights = renamed(tensors, {r"^rnn\.(\w+)_l(\d+)$": r"layers.\2.\1"})
    gates, hidden_size = weights["layers.0.weight_hh"].shape
    shape = CharLMShape(
        embedding_size=weights["encoder.weight"].shape[1],
        hidden_size=hidden_size,
        layers=sum(name.endswith(".weight_hh") for name in weights),
        cell=cell_name(gates, hidden_size),
        projection_size=len(weights["proj.weight"]) if "proj.weight" in weights else None,
        has_decoder="decoder.weight" in weights,
        **settings,
    )
    if not 0 <= shape.unknown_id < len(characters):
        raise ValueError("it has no id for unknown characters")
    weights.setdefault("initial_state", torch.zeros(shape.layers, 2, 1, hidden_size))
    lm = filled(lambda: CharLM(characters, shape), weights)
    return "forward" if is_forward else "backward", lm


def cell_name(gates: int, hidden_size: int) -> str:
    """Whether a recurrent matrix of the shape (gates, hidden_size) is an LSTM's or a GRU's."""
    for name, count in GATES.items():
        if gates == count * hidden_size:
            return name
    raise CtxembError("its recurrent layer is neither an LSTM nor a GRU, and is not supported.")
