"""A saved spaCy pipeline's files and meta, and recording there which extra it needs.

spaCy finds this library in the config by itself, but it cannot know of extras. It has no hook for
the meta either. So a component records its needs when it is made, which includes the load that
`spacy package` does, and again when it is saved, since one that is sourced is not made anew.
"""

import json
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import srsly
from thinc.api import Model

from .atomic import write_atomically
from .folders import files_matching

if TYPE_CHECKING:
    from spacy.language import Language

_VOCAB_FILES = ("strings.json", "lookups.bin", "vectors", "vectors.cfg", "key2row")
# `TransformerLayers.v1` runs through spacy-transformers, which the config does not show.
_LAYER_OF_SPACY_TRANSFORMERS = "ctxemb_transformer_layers"


def pipeline_files(folder: Path) -> list[Path]:
    """The files that make up the spaCy pipeline in a folder, or none if it holds no pipeline."""
    if not (meta := read_meta(folder)):
        return []
    parts = {"tokenizer", *map(str, meta.get("components", ()))}
    subfolders = [entry for entry in folder.iterdir() if entry.name in parts]
    vocab = (f"vocab/{name}" for name in _VOCAB_FILES)
    return [
        *files_matching(folder, "config.cfg", "meta.json", "tokenizer", *vocab),
        *(file for subfolder in subfolders for file in files_matching(subfolder, "**/*")),
    ]


def read_meta(folder: Path) -> dict[str, Any]:
    """The `meta.json` of the pipeline in a folder, or nothing if it holds none."""
    try:
        meta = json.loads((folder / "meta.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return meta if isinstance(meta, dict) and (folder / "config.cfg").is_file() else {}


def record_requirements(nlp: "Language", *new_models: Model[Any, Any] | None) -> None:
    """Add to `nlp.meta` what its components need, and the models of one that is about to join."""
    models = [getattr(component, "model", None) for _, component in nlp.components]
    if needed := _requirements_of([*models, *new_models]):
        _add(nlp.meta, needed)


def record_saved_requirements(folder: Path, model: Model[Any, Any]) -> None:
    """Add what a model needs to the `meta.json` of a pipeline that is being saved in the folder."""
    if (needed := _requirements_of([model])) and (meta := read_meta(folder)) and _add(meta, needed):
        write_atomically(folder / "meta.json", srsly.json_dumps(meta, indent=2).encode())


def _requirements_of(models: Iterable[object]) -> list[str]:
    """They have no upper bound, because later releases open every stored pipeline."""
    extras = set()
    for layer in (layer for model in models if isinstance(model, Model) for layer in model.walk()):
        if layer.name == _LAYER_OF_SPACY_TRANSFORMERS:
            extras.add("transformers")
        elif any(getattr(shim, "needs_torch", False) for shim in layer.shims):
            extras.add("train")
    return [f"spacy-ctxemb[{extra}]>={version('spacy-ctxemb')}" for extra in sorted(extras)]


def _add(meta: dict[str, Any], needed: list[str]) -> bool:
    """Return whether any was new. The old list is not changed, as another meta may share it."""
    known = meta.get("requirements") or []
    meta["requirements"] = [*known, *(each for each in needed if each not in known)]
    return len(meta["requirements"]) > len(known)
