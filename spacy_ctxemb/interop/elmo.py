"""Importing an ELMo model of AllenNLP or bilm-tf. This is `ctxemb import elmo`."""

import json
import math
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..corpora.text import read_passages
from ..errors import CtxembError
from ..io.checkpoint import IMPORTED
from ..io.extras import import_extra
from ..io.files import DEFAULT_ENCODING, open_text
from ..io.outputs import claim_folder
from ..nn.embed.bilm import BiLM, BiLMShape
from ..nn.embed.elmo_cnn import ACTIVATIONS, CHARACTERS
from ..nn.pretrained import pack_bilm
from ..text.languages import blank_pipeline
from .sources import Source, foreign_file
from .torch_file import finite
from .weights import filled

# Trained weights hardly compress, so a file that declares much more than its size is not one.
_MOST_BYTES_PER_STORED_BYTE, _ALWAYS_ALLOWED_BYTES = 20, 2**24
_WARM_UP_LINES = 32


def import_elmo(
    options: Source,
    weights: Source,
    output: str | Path,
    *,
    lang: str = "en",
    warm_up: str | Path | None = None,
    encoding: str = DEFAULT_ENCODING,
    force: bool = False,
) -> BiLM:
    """Write a checkpoint from AllenNLP's or bilm-tf's two files.

    warm_up: text whose first lines leave the state that every sentence starts from.
    """
    tokenizer = blank_pipeline(lang).tokenizer
    with claim_folder(output, IMPORTED, force=force, inputs=[options, weights, warm_up]) as folder:
        bilm = read_elmo(options, weights)
        if warm_up is not None:
            lines = islice(read_passages([Path(warm_up)], encoding), _WARM_UP_LINES)
            if not (sentences := [tuple(token.text for token in tokenizer(x)) for x in lines]):
                raise CtxembError(f"{warm_up} holds no text.")
            bilm.warm_up(sentences)
        folder.save(pack_bilm(bilm, lang).write_files)
    return bilm


def read_elmo(options: Source, weights: Source) -> BiLM:
    """Convert an ELMo model in memory."""
    h5py = import_extra("h5py", "elmo")
    with foreign_file(options, "ELMo's options.json") as path:
        if h5py.is_hdf5(path):
            raise CtxembError("these are the weights. Name options.json first.")
        with open_text(path) as stream:
            sizes = _read_options(json.load(stream))
    with foreign_file(weights, "ELMo's HDF5 weights") as path, h5py.File(path, "r") as file:
        return _convert(sizes, _Datasets(file, path.stat().st_size, h5py))


def _read_options(options: dict[str, Any]) -> dict[str, Any]:
    if "token_embedder" in options or "config_path" in options:
        raise CtxembError(
            "this is a config of ELMoForManyLangs, whose network differs from AllenNLP's and is "
            "not supported. For that language, try `ctxemb import stanza --lang CODE`."
        )
    cnn, lstm = options["char_cnn"], options["lstm"]
    sizes = {
        "char_width": _count(cnn["embedding"]["dim"]),
        "filters": [[_count(window), _count(count)] for window, count in cnn["filters"]],
        "highway_layers": _count(cnn.get("n_highway") or 0, least=0),
        "hidden_size": _count(lstm["dim"]),
        "width": _count(lstm["projection_dim"]),
        "layers": _count(lstm.get("n_layers", 1)),
        "activation": cnn["activation"],
        "max_characters": _count(cnn["max_characters_per_token"], least=3),
        "residual": bool(lstm.get("use_skip_connections")),
        **{name: abs(float(lstm.get(name) or 0)) or None for name in ("cell_clip", "proj_clip")},
    }
    if cnn["activation"] not in ACTIVATIONS:
        raise ValueError(f"its activation is none of {', '.join(ACTIVATIONS)}")
    if max(window for window, _ in cnn["filters"]) > cnn["max_characters_per_token"]:
        raise ValueError("a filter is wider than max_characters_per_token")
    return sizes


def _count(value: Any, least: int = 1) -> int:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{value!r} stands where a size of at least {least} is needed")
    return value


class _Datasets:
    """Reads a dataset only if its shape is the expected one, and its data lies in this file."""

    def __init__(self, file: Any, size: int, h5py: Any) -> None:
        self._file, self._hard_link = file, h5py.HardLink
        self._bytes_left = _ALWAYS_ALLOWED_BYTES + _MOST_BYTES_PER_STORED_BYTE * size

    def find(self, name: str) -> Any:
        """The group or dataset of that name, or None. Links are not followed."""
        node = self._file
        for part in name.split("/"):
            if not isinstance(node.get(part, getlink=True), self._hard_link):
                return None
            node = node[part]
        return node

    def read(self, name: str, *shape: int) -> Tensor:
        """A dataset as float32."""
        if (dataset := self.find(name)) is None:
            raise KeyError(name)
        if dataset.shape != shape:
            raise CtxembError(
                f"{name} has the shape {dataset.shape}, and the options need {shape}. "
                "Do the two files belong together?"
            )
        self._bytes_left -= 4 * math.prod(shape)
        if self._bytes_left < 0 or dataset.external or dataset.is_virtual:
            raise ValueError("it declares more than it holds")
        if dataset.dtype.kind != "f":
            raise ValueError(f"{name} does not hold floats")
        return finite(torch.from_numpy(dataset[()].astype("float32")))


def _convert(sizes: dict[str, Any], datasets: _Datasets) -> BiLM:
    # bilm-tf leaves out a projection that would not change the width.
    pooled = sum(count for _, count in sizes["filters"])
    shape = BiLMShape(
        **sizes,
        projects_tokens=pooled != sizes["width"] or datasets.find("CNN_proj") is not None,
        projects_states=sizes["hidden_size"] != sizes["width"]
        or datasets.find(f"{_cell_group(datasets, 0, 0)}/W_P_0") is not None,
    )
    tensors = {f"cnn.{name}": t for name, t in _token_layer(shape, pooled, datasets).items()}
    for side, stack in enumerate(("forwards", "backwards")):
        for depth in range(shape.layers):
            layer = _lstm_layer(shape, datasets, _cell_group(datasets, side, depth))
            tensors |= {f"{stack}.{depth}.{name}": tensor for name, tensor in layer.items()}
    return filled(lambda: BiLM(shape), {name: each.contiguous() for name, each in tensors.items()})


def _token_layer(shape: BiLMShape, pooled: int, datasets: _Datasets) -> dict[str, Tensor]:
    read = datasets.read
    tensors = {"embedding.weight": read("char_embed", CHARACTERS, shape.char_width)}
    for i, (window, count) in enumerate(shape.filters):
        kernel = read(f"CNN/W_cnn_{i}", 1, window, shape.char_width, count)
        tensors[f"convolutions.{i}.weight"] = kernel[0].permute(2, 1, 0).flatten(1)
        tensors[f"convolutions.{i}.bias"] = read(f"CNN/b_cnn_{i}", count)
    for i in range(shape.highway_layers):
        # Despite its name, the "carry" gate lets the change in.
        group, parts = f"CNN_high_{i}", ("transform", "carry")
        weights = [read(f"{group}/W_{part}", pooled, pooled).t() for part in parts]
        tensors[f"highways.{i}.weight"] = torch.cat(weights)
        tensors[f"highways.{i}.bias"] = torch.cat([read(f"{group}/b_{p}", pooled) for p in parts])
    if shape.projects_tokens:
        tensors["projection.weight"] = read("CNN_proj/W_proj", pooled, shape.width).t()
        tensors["projection.bias"] = read("CNN_proj/b_proj", shape.width)
    return tensors


def _cell_group(datasets: _Datasets, side: int, depth: int) -> str:
    only_layer = f"RNN_{side}/RNN/LSTMCell"
    is_alone = depth == 0 and datasets.find(only_layer) is not None
    return only_layer if is_alone else f"RNN_{side}/RNN/MultiRNNCell/Cell{depth}/LSTMCell"


def _lstm_layer(shape: BiLMShape, datasets: _Datasets, group: str) -> dict[str, Tensor]:
    """TensorFlow has the candidate before the forget gate, and adds 1 to the latter."""
    width, cells = shape.width, shape.hidden_size
    weight = datasets.read(f"{group}/W_0", 2 * width, 4 * cells).t()
    weight = weight.reshape(4, cells, -1)[[0, 2, 1, 3]].flatten(0, 1)
    write, candidate, keep, read = datasets.read(f"{group}/B", 4 * cells).chunk(4)
    tensors = {
        "weight_ih": weight[:, :width],
        "weight_hh": weight[:, width:],
        "bias": torch.cat([write, keep + 1, candidate, read]),
        "initial_hidden": torch.zeros(1, width),
        "initial_cell": torch.zeros(1, cells),
    }
    if shape.projects_states:
        tensors["weight_hr"] = datasets.read(f"{group}/W_P_0", cells, width).t()
    return tensors
