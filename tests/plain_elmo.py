"""ELMo as it is plainly written: padded batches, and the CNN on every token, straight from HDF5.

It is the tests' reference for files of every shape.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

PUBLISHED_FILTERS = [[1, 32], [2, 32], [3, 64], [4, 128], [5, 256], [6, 512], [7, 1024]]


def write_random_elmo(
    folder: Path, cells: int, width: int, filters: list[list[int]], highways: int, **lstm: Any
) -> tuple[Path, Path]:
    """The two files, as bilm-tf writes them: without a projection that would change nothing."""
    lstm = {"n_layers": 2, "cell_clip": 3, "proj_clip": 3, "use_skip_connections": True, **lstm}
    cnn: dict[str, Any] = {"activation": "relu", "embedding": {"dim": 16}, "filters": filters}
    cnn |= {"max_characters_per_token": 50, "n_characters": 262, "n_highway": highways}
    options = {"lstm": {**lstm, "dim": cells, "projection_dim": width}, "char_cnn": cnn}
    pooled = sum(count for _, count in filters)
    shapes: dict[str, tuple[int, ...]] = {"char_embed": (261, 16)}
    for i, (window, count) in enumerate(filters):
        shapes |= {f"CNN/W_cnn_{i}": (1, window, 16, count), f"CNN/b_cnn_{i}": (count,)}
    for name in (f"CNN_high_{i}/%s_{p}" for i in range(highways) for p in ("carry", "transform")):
        shapes |= {name % "W": (pooled, pooled), name % "b": (pooled,)}
    if pooled != width:
        shapes |= {"CNN_proj/W_proj": (pooled, width), "CNN_proj/b_proj": (width,)}
    for cell in (_cell(side, depth) for side in (0, 1) for depth in range(lstm["n_layers"])):
        shapes |= {f"{cell}/W_0": (2 * width, 4 * cells), f"{cell}/B": (4 * cells,)}
        shapes |= {f"{cell}/W_P_0": (cells, width)} if cells != width else {}
    generator, paths = np.random.default_rng(0), (folder / "options.json", folder / "weights.hdf5")
    paths[0].write_text(json.dumps(options))
    with h5py.File(paths[1], "w") as file:
        for name, shape in shapes.items():
            inputs = 1 if name == "char_embed" else np.prod(shape[:-1]) if len(shape) > 1 else 10
            file[name] = generator.standard_normal(shape, "float32") / np.float32(inputs**0.5)
    return paths


def _cell(side: int, depth: int) -> str:
    return f"RNN_{side}/RNN/MultiRNNCell/Cell{depth}/LSTMCell"


class PlainElmo:
    """ELMo from its published files, without any of our shortcuts."""

    def __init__(self, options: Path, weights: Path) -> None:
        self.cnn, self.lstm = (json.loads(options.read_bytes())[k] for k in ("char_cnn", "lstm"))
        names: list[str] = []
        with h5py.File(weights) as file:
            file.visit(names.append)
            found = [name for name in names if isinstance(file[name], h5py.Dataset)]
            self.weights = {name: torch.from_numpy(file[name][()]) for name in found}

    @torch.no_grad()
    def __call__(self, sentences: Sequence[Sequence[str]]) -> list[Tensor]:
        """For each sentence, (tokens, layers, 2 x width)."""
        spelt = [[[256], *(list(word.encode()) for word in words), [257]] for words in sentences]
        ids = pad_sequence([torch.tensor(list(map(self._pad, s))) for s in spelt], batch_first=True)
        tokens = torch.unflatten(self._token_layer(ids.flatten(0, 1)), 0, ids.shape[:2])
        turned = pad_sequence(
            [t[: len(s)].flip(0) for t, s in zip(tokens, spelt, strict=True)], True
        )
        ahead, behind = self._read(0, tokens), self._read(1, turned)
        return [
            torch.cat([a[1 : len(s) - 1], b[1 : len(s) - 1].flip(0)], dim=2)
            for a, b, s in zip(ahead, behind, spelt, strict=True)
        ]

    def _pad(self, word: list[int]) -> list[int]:
        size = self.cnn["max_characters_per_token"]
        return [258, *word[: size - 2], 259, *[260] * size][:size]

    def _token_layer(self, ids: Tensor) -> Tensor:
        w = self.weights
        characters, activation = w["char_embed"][ids].transpose(1, 2), self.cnn["activation"]
        kernels = [
            (w[f"CNN/W_cnn_{i}"][0].permute(2, 1, 0), w[f"CNN/b_cnn_{i}"])
            for i in range(len(self.cnn["filters"]))
        ]
        x = torch.cat([functional.conv1d(characters, *kernel).amax(2) for kernel in kernels], 1)
        x = getattr(torch, activation)(x)
        for name in (f"CNN_high_{i}/%s" for i in range(self.cnn["n_highway"])):
            gate = (x @ w[name % "W_carry"] + w[name % "b_carry"]).sigmoid()
            x = (
                gate * (x @ w[name % "W_transform"] + w[name % "b_transform"]).relu()
                + (1 - gate) * x
            )
        if "CNN_proj/W_proj" in w:
            x = x @ w["CNN_proj/W_proj"] + w["CNN_proj/b_proj"]
        return torch.as_tensor(x)

    def _read(self, side: int, tokens: Tensor) -> Tensor:
        w, lstm, layers = self.weights, self.lstm, [tokens]
        for depth in range(lstm["n_layers"]):
            name, outputs = _cell(side, depth), []
            hidden, cell = torch.zeros_like(tokens[:, 0]), torch.zeros(len(tokens), lstm["dim"])
            for x in layers[-1].unbind(1):
                gates = torch.cat([x, hidden], dim=1) @ w[f"{name}/W_0"] + w[f"{name}/B"]
                write, candidate, keep, read = gates.chunk(4, dim=1)
                cell = (keep + 1).sigmoid() * cell + write.sigmoid() * candidate.tanh()
                cell = cell.clamp(-lstm["cell_clip"], lstm["cell_clip"])
                hidden = read.sigmoid() * cell.tanh()
                if f"{name}/W_P_0" in w:
                    hidden = (hidden @ w[f"{name}/W_P_0"]).clamp(
                        -lstm["proj_clip"], lstm["proj_clip"]
                    )
                outputs.append(hidden + x if depth and lstm["use_skip_connections"] else hidden)
            layers.append(torch.stack(outputs, dim=1))
        return torch.stack(layers, dim=2)
