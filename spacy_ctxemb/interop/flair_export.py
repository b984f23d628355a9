"""Writing our character language models for Flair. This is `ctxemb export flair`."""

import io
from pathlib import Path
from typing import Any

import torch

from ..errors import CtxembError, warn
from ..io.atomic import write_all_atomically
from ..io.outputs import check_file_output
from ..nn.embed.flair import CharLM
from ..nn.pretrained import load_char_lms
from ..nn.recurrent import RecurrentLayer


class Dictionary:
    """A copy of the attributes of `flair.data.Dictionary`, under whose name it is saved."""

    def __init__(self, items: list[str]) -> None:
        self.idx2item = [item.encode("utf-8") for item in items]
        self.item2idx = {item: index for index, item in enumerate(self.idx2item)}
        self.add_unk, self.multi_label, self.span_labels = True, False, False


def export_flair(source: str | Path, output: str | Path, *, force: bool = False) -> list[Path]:
    """Write `forward.pt` and `backward.pt`, or the one that the source has, into a folder."""
    files = {Path(output) / f"{name}.pt": (name, lm) for name, lm in load_char_lms(source).items()}
    for path, (_, lm) in files.items():
        check_file_output(path, force=force)
        if lm.initial_state.any():
            raise CtxembError(
                f"{source} starts from a learned state, as Stanza's models do. Flair starts from "
                "zeros, and would give other vectors."
            )
    for path, (_, lm) in files.items():
        if (lm.shape.lower, lm.shape.tokenized, lm.shape.with_whitespace) != (False, True, True):
            warn(
                f"Flair's files do not say how a model reads text. Open {path} with is_lower="
                f"{lm.shape.lower}, tokenized_lm={lm.shape.tokenized} and with_whitespace="
                f"{lm.shape.with_whitespace}."
            )
    write_all_atomically({p: _serialize(_as_flair_saves(*model)) for p, model in files.items()})
    return list(files)


def _as_flair_saves(direction: str, lm: CharLM) -> dict[str, Any]:
    shape = lm.shape
    # Flair maps unknown characters to 0.
    order = sorted(range(len(lm.characters)), key=lambda index: index != shape.unknown_id)
    weights = {
        name: tensor[order] if name.startswith(("encoder.", "decoder.")) else tensor
        for name, tensor in lm.state_dict().items()
        if not name.startswith(("layers.", "initial_state"))
    }
    for depth, layer in enumerate(lm.layers):
        assert isinstance(layer, RecurrentLayer)
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"):
            tensor = layer.recurrent_matrix() if name == "weight_hh" else getattr(layer, name)
            weights[f"rnn.{name}_l{depth}"] = tensor.detach()
    return {
        "state_dict": weights,
        "dictionary": Dictionary(["<unk>", *(lm.characters[index] for index in order[1:])]),
        "is_forward_lm": direction == "forward",
        "hidden_size": shape.hidden_size,
        "nlayers": shape.layers,
        "embedding_size": shape.embedding_size,
        "nout": shape.projection_size,
        "document_delimiter": shape.delimiter,
        "dropout": 0.0,
        "recurrent_type": shape.cell.upper(),
        "has_decoder": shape.has_decoder,
    }


def _serialize(saved: dict[str, Any]) -> bytes:
    """Pickle a model so that it names Flair's `Dictionary`, though Flair may not be installed.

    In protocol 2 and torch's older container, a class's name is a line of text that no length or
    checksum covers. So it can be replaced afterwards.
    """
    stream = io.BytesIO()
    torch.save(saved, stream, pickle_protocol=2, _use_new_zipfile_serialization=False)
    ours = f"c{__name__}\n{Dictionary.__name__}\n".encode()
    return stream.getvalue().replace(ours, b"cflair.data\nDictionary\n", 1)
