"""`ctxemb import flair` as a function."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ..checkpoint import assign_weights, check_checkpoint_output, pack_char_lms
from ..errors import CtxembError
from ..languages import blank_pipeline
from ..nn.char_lm import DIRECTIONS, CharLM, CharLMShape
from .torch_file import load_tensors, read_torch_file

_STAND_INS = frozenset({"flair.data.Dictionary"})
_EXPECTED = "a Flair language model"


def import_flair(
    files: Sequence[str | Path], output: str | Path, *, lang: str = "en", force: bool = False
) -> dict[str, CharLM]:
    """Write one checkpoint from a forward file, a backward file, or both in either order."""
    output = Path(output)
    check_checkpoint_output(output, force=force)
    blank_pipeline(lang)
    models: dict[str, CharLM] = {}
    for file in map(Path, files):
        if file.resolve().is_relative_to(output.resolve()):
            raise CtxembError(f"Writing {output} would delete {file}. Choose another --output.")
        direction, lm = read_flair_lm(file)
        if direction in models:
            raise CtxembError(f"{file} is a second {direction} model. Give one of each direction.")
        models[direction] = lm
    models = {name: models[name] for name in DIRECTIONS if name in models}
    pack_char_lms(models, lang).save(output, force=force)
    return models


def read_flair_lm(path: Path) -> tuple[str, CharLM]:
    """The direction and the model in a file of Flair's."""
    saved = read_torch_file(path, stand_ins=_STAND_INS, expected=_EXPECTED)
    try:
        return "forward" if saved["is_forward_lm"] else "backward", _convert(saved)
    except KeyError as error:
        raise CtxembError(f"{path} is not {_EXPECTED}: it has no {error}.") from error
    except (AttributeError, IndexError, TypeError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise CtxembError(f"{path} is not {_EXPECTED}, or it is damaged: {cause}") from error


def _convert(saved: dict[str, Any]) -> CharLM:
    weights = {
        re.sub(r"^rnn\.(\w+)_l(\d+)$", r"layers.\2.\1", name): tensor
        for name, tensor in load_tensors(saved["state_dict"]).items()
    }
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ValueError("some weights are not finite")
    characters = [item.decode("utf-8") for item in saved["dictionary"].state["idx2item"]]
    # Sizes come from the tensors, so that a file cannot claim more memory than it has data for.
    shape = CharLMShape(
        embedding_size=weights["encoder.weight"].shape[1],
        hidden_size=weights["layers.0.weight_hh"].shape[1],
        layers=sum(name.endswith(".weight_hh") for name in weights),
        cell=saved.get("recurrent_type", "lstm").lower(),
        projection_size=len(weights["proj.weight"]) if "proj.weight" in weights else None,
        has_decoder="decoder.weight" in weights,
        delimiter=saved.get("document_delimiter", "\n") + "",
    )
    with torch.device("meta"):
        lm = CharLM(characters, shape)
    assign_weights(lm, {**weights, "initial_state": torch.zeros(lm.initial_state.shape)})
    return lm
