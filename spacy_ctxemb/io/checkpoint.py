"""The one format for pretrained weights: a folder of `config.json` and `model.safetensors`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from ..errors import CtxembError
from .atomic import write_atomically
from .extras import Tensor, torch
from .files import check_not_lfs_pointer
from .folders import files_matching
from .outputs import OutputKind, claim_folder
from .saved_pipelines import pipeline_files

# Weights by name. Those that were read are NumPy arrays, and those to be written may be torch's.
Tensors = Mapping[str, NDArray[Any] | Tensor]

FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
BUNDLED = Path(__file__).parents[1] / "pretrained"
# What a pretraining run keeps in the subfolder `training`, so that it can be resumed.
_RUN_FILES = (
    "run.json",
    "corpus.json",
    "offsets.bin",
    "text.bin",
    "state.safetensors",
    "scores.json",
)


@dataclass(frozen=True)
class Checkpoint:
    """A pretrained model's settings and weights. `config["kind"]` says which model it is."""

    config: dict[str, Any]
    tensors: Tensors

    def write_files(self, folder: Path) -> None:
        """Write into a folder, each file atomically, and leave the rest of it alone."""
        write_atomically(folder / WEIGHTS_FILE, tensors_to_bytes(self.tensors))
        write_atomically(folder / CONFIG_FILE, json.dumps(self.config, indent=1).encode() + b"\n")

    def save(self, folder: Path, *, force: bool = False) -> None:
        """Write a new checkpoint folder, or with `force` replace an imported one."""
        with claim_folder(folder, IMPORTED, force=force) as output, output.replace() as draft:
            self.write_files(draft)


def _run_files(folder: Path) -> list[Path]:
    if not (folder / "training" / "run.json").is_file():
        return []
    return files_matching(folder, CONFIG_FILE, WEIGHTS_FILE, *(f"training/{n}" for n in _RUN_FILES))


def _checkpoint_files(folder: Path) -> list[Path]:
    try:
        is_ours = "kind" in read_config(folder)  # Other libraries use the same two file names.
    except CtxembError:
        return []
    return files_matching(folder, CONFIG_FILE, WEIGHTS_FILE) if is_ours else []


IMPORTED = OutputKind(
    "ctxemb import", lambda folder: [] if _run_files(folder) else _checkpoint_files(folder)
)
PRETRAINED = OutputKind(
    "ctxemb pretrain",
    lambda folder: _run_files(folder) or _checkpoint_files(folder),
    "Pass --resume to go on with an earlier run, or --force to replace it.",
)


def as_array(tensor: NDArray[Any] | Tensor) -> NDArray[Any]:
    """A tensor as a NumPy array. On a CPU, the two share their memory."""
    return tensor if isinstance(tensor, np.ndarray) else tensor.numpy(force=True)


def tensors_to_bytes(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    """The tensors as the content of a safetensors file."""
    arrays = {name: np.asarray(as_array(tensor), order="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(arrays, metadata)


def bundled_names() -> list[str]:
    """The names of the checkpoints that come with the package."""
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
    """A checkpoint's settings, without its weights."""
    path = find_source(source) / CONFIG_FILE
    check_not_lfs_pointer(path)
    try:
        config = json.loads(path.read_bytes())
        is_newer = config["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        refuse_elmo_for_many_langs(path.parent)
        raise CtxembError(
            f"{path} is not a checkpoint's config ({error!r}). Another library's model must be "
            "converted with `ctxemb import` first."
        ) from error
    if is_newer:
        raise CtxembError(
            f"{path} has format version {config['format_version']}, and this release reads up "
            f"to {FORMAT_VERSION}. Upgrade spacy-ctxemb."
        )
    return dict(config)


def check_pipeline_files(source: str | Path) -> None:
    """Before a spaCy pipeline is loaded, refuse any file of it that is only a Git LFS pointer."""
    for file in pipeline_files(Path(source)):
        check_not_lfs_pointer(file)


def refuse_elmo_for_many_langs(folder: Path) -> None:
    """Say so if a folder holds a model of ELMoForManyLangs, which users take for AllenNLP's."""
    if (folder / "encoder.pkl").exists() or (folder / "token_embedder.pkl").exists():
        raise CtxembError(
            f"{folder} holds a model of ELMoForManyLangs, whose network differs from AllenNLP's "
            "and is not supported. For that language, try `ctxemb import stanza --lang CODE`."
        )


def read_checkpoint(source: str | Path) -> Checkpoint:
    """Read a checkpoint from its folder, or by its bundled name."""
    config, path = read_config(source), find_source(source) / WEIGHTS_FILE
    check_not_lfs_pointer(path)
    try:
        return Checkpoint(config, safetensors.numpy.load_file(path))
    except (OSError, SafetensorError) as error:
        raise CtxembError(f"{path} is missing, damaged or cut short ({error}).") from error


def assign_weights(module: "torch.nn.Module", tensors: Tensors, prefix: str = "") -> None:
    """Give a module the tensors whose names have the prefix: int8 as it is, the rest as float32."""
    own = {}
    for name in (name for name in tensors if name.startswith(prefix)):
        tensor = tensors[name]
        if isinstance(tensor, np.ndarray):
            tensor = torch.tensor(tensor)
        own[name.removeprefix(prefix)] = tensor if tensor.dtype == torch.int8 else tensor.float()
    module.load_state_dict(own, assign=True)


def check_kind(source: str | Path, config: dict[str, Any], kind: str, advice: str = "") -> None:
    """Refuse a checkpoint of another kind than the caller can use."""
    if (found := config.get("kind")) != kind:
        cause = f"{source} is a checkpoint of kind {found!r}, where {kind!r} is needed."
        raise CtxembError(f"{cause} {advice}".rstrip())
