"""Recognising a saved spaCy pipeline and its files, without loading it."""

import json
from pathlib import Path
from typing import Any

from .folders import files_matching

_VOCAB_FILES = ("strings.json", "lookups.bin", "vectors", "vectors.cfg", "key2row")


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
