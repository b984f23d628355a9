"""The one format for pretrained weights: a folder of `config.json` and `model.safetensors`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from ..errors import CtxembError
from .outputs import atomic_folder, check_output, is_vacant, write_atomically

FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
BUNDLED = Path(__file__).parents[1] / "pretrained"


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    tensors: dict[str, Tensor]

    def write_files(self, folder: Path) -> None:
        """Write into a folder, each file atomically, and leave the rest of it alone."""
        write_atomically(folder / WEIGHTS_FILE, tensors_to_bytes(self.tensors))
        write_atomically(folder / CONFIG_FILE, json.dumps(self.config, indent=1).encode() + b"\n")

    def save(self, folder: Path, *, force: bool = False) -> None:
        check_checkpoint_output(folder, force=force)
        with atomic_folder(folder) as draft:
            self.write_files(draft)


def check_checkpoint_output(folder: Path, *, force: bool) -> None:
    """`force` replaces an earlier checkpoint, but never a folder of other files."""
    check_output(folder, force=force)
    if not is_vacant(folder) and not _is_checkpoint(folder):
        raise CtxembError(f"{folder} is not a checkpoint, so --force will not replace it.")


def _is_checkpoint(folder: Path) -> bool:
    """Other libraries use the same two file names."""
    try:
        return "kind" in read_config(folder)
    except CtxembError:
        return (folder / "training" / "run.json").exists()


def tensors_to_bytes(
    tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> bytes:
    # Copies, because cuDNN keeps an LSTM's weights as views of one buffer.
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    return safetensors.torch.save(copies, metadata)


def bundled_names() -> list[str]:
    return sorted(config.parent.name for config in BUNDLED.glob(f"*/{CONFIG_FILE}"))


def find_source(source: str | Path) -> Path:
    """The folder of a `source`. A bundled name wins; write `./name` for a folder so called."""
    if source in bundled_names():
        return BUNDLED / source
    folder = Path(source).expanduser()
    if folder.is_file():
        raise CtxembError(
            f"{source} is a file, not a checkpoint folder. If it is a Flair language model, "
            f"convert it first: ctxemb import flair {source} --output DIR"
        )
    if not (folder / CONFIG_FILE).is_file():
        raise CtxembError(
            f"There is no checkpoint at '{source}'. Give a folder that holds {CONFIG_FILE} and "
            f"{WEIGHTS_FILE}, or a bundled name: {', '.join(bundled_names())}."
        )
    return folder


def read_config(source: str | Path) -> dict[str, Any]:
    path = find_source(source) / CONFIG_FILE
    try:
        config = json.loads(path.read_bytes())
        is_newer = config["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CtxembError(f"{path} is not a checkpoint's config ({error!r}).") from error
    if is_newer:
        raise CtxembError(
            f"{path} has format version {config['format_version']}, and this release reads up "
            f"to {FORMAT_VERSION}. Upgrade spacy-ctxemb."
        )
    return dict(config)


def read_checkpoint(source: str | Path) -> Checkpoint:
    config, path = read_config(source), find_source(source) / WEIGHTS_FILE
    try:
        # Copies, so that no model stays mapped to a file that may change.
        mapped = safetensors.torch.load_file(path)
        return Checkpoint(config, {name: tensor.clone() for name, tensor in mapped.items()})
    except (OSError, SafetensorError) as error:
        raise CtxembError(f"{path} is missing, damaged or cut short ({error}).") from error


def assign_weights(module: nn.Module, tensors: Mapping[str, Tensor], prefix: str = "") -> None:
    module.load_state_dict(
        {
            name.removeprefix(prefix): tensor if tensor.dtype == torch.int8 else tensor.float()
            for name, tensor in tensors.items()
            if name.startswith(prefix)
        },
        assign=True,
    )


def check_kind(source: str | Path, config: dict[str, Any], kind: str, advice: str = "") -> None:
    if (found := config.get("kind")) != kind:
        cause = f"{source} is a checkpoint of kind {found!r}, where {kind!r} is needed."
        raise CtxembError(f"{cause} {advice}".rstrip())
