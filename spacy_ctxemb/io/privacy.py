"""Saving a pipeline without the words that it has read, and without the user's paths.

spaCy saves every string that a vocabulary has seen, and the config as it was trained. Here the
strings are only those that prediction needs: the labels, and the words of static vectors. A
component adds any others itself, as it is loaded or as it runs.
"""

import copy
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import spacy
import srsly
from spacy.language import Language
from thinc.api import Config, Model

from .checkpoint import bundled_names
from .folders import files_matching
from .hub import HUB_ID
from .saved_pipelines import record_requirements

Block = dict[str, Any]

# The sections of a config that `spacy.load` resolves. The others are read only in training.
_LOADED = ("nlp", "components")
# These layers read a file once, and then save its content. Each setting has its empty value.
_SELF_CONTAINED = ("spacy-ctxemb.", "spacy-transformers.")
_LAYER_PATHS = {"source": None, "patterns": None, "name": ""}
_TRAINING_PATHS = ("path", "source", "vectors", "vocab", "vocab_data", "tokenizer", "init_tok2vec")
_VARIABLE = re.compile(r"\$\{(\w+)[.:](\w+)\}")


def save_without_private_data(
    nlp: Language, path: str | Path, *, exclude: Iterable[str] = ()
) -> None:
    """As `nlp.to_disk`, but with no word of the data and no path. `nlp` can go on training."""
    folder = Path(path)
    record_requirements(nlp)  # The pipeline may have our layers in none but spaCy's components.
    _forget_transformer_folders(nlp)
    # The class's own method is called, since `saving_privately` replaces that of the object.
    type(nlp).to_disk(nlp, folder, exclude=["strings", "config.cfg", *exclude])
    without_paths(nlp.config).to_disk(folder / "config.cfg")
    # An entity linker's knowledge base has a copy of the strings.
    copies = files_matching(folder, "*/kb/strings.json")
    strings = sorted(_needed_strings(nlp, folder))
    for file in [folder / "vocab" / "strings.json", *copies]:
        if file.parent.is_dir():
            srsly.write_json(file, strings)


def without_private_data(nlp: Language) -> Language:
    """A copy of a pipeline as it would be saved and loaded, which is safe to save in any way."""
    with TemporaryDirectory() as folder:
        save_without_private_data(nlp, folder)
        return spacy.load(folder)


def make_private_saver() -> Callable[[Language], Language]:
    """`spacy-ctxemb.without_private_data.v1`, for `[training] before_to_disk`."""
    return saving_privately


def saving_privately(nlp: Language) -> Language:
    """The same pipeline, with a `to_disk` that saves no private data.

    `spacy train` goes on training the original, which must keep its strings and paths. A real copy
    would double the memory, so this one shares everything else.
    """
    twin: Any = copy.copy(nlp)
    twin.to_disk = functools.partial(save_without_private_data, nlp)
    return twin  # type: ignore[no-any-return]


def _forget_transformer_folders(nlp: Language) -> None:
    """spacy-transformers saves where a model came from with its weights, and never looks again."""
    models = (getattr(component, "model", None) for _, component in nlp.components)
    for layer in (layer for model in models if isinstance(model, Model) for layer in model.walk()):
        if (transformer := getattr(layer, "transformer", None)) is not None:
            if not _is_public(str(layer.attrs.get("name", "")), may_be_on_hub=True):
                layer.attrs["name"] = ""
            transformer.config.name_or_path = layer.attrs.get("name", "")


def _needed_strings(nlp: Language, folder: Path) -> set[str]:
    strings = nlp.vocab.strings
    words = getattr(nlp.vocab.vectors, "key2row", None) or ()
    needed = {strings[key] for key in words if key in strings}
    for name, component in nlp.components:
        needed.update(label for label in getattr(component, "labels", ()) if isinstance(label, str))
        is_known = type(component).__module__.startswith(("spacy.", "spacy_ctxemb."))
        if not is_known or hasattr(component, "kb"):
            files = [folder / name, *files_matching(folder / name, "**/*")]
            needed.update(_strings_hashed_in(files, nlp))
    return needed


def _strings_hashed_in(files: Iterable[Path], nlp: Language) -> Iterator[str]:
    """A component that we do not know may save a string as its hash, in binary or in digits."""
    strings = nlp.vocab.strings
    keys = np.array([strings[string] for string in strings], dtype=np.uint64)
    for file in files:
        if not file.is_file() or file.name == "model":  # That one holds a network's weights.
            continue
        content = file.read_bytes()
        found = {int(digits) for digits in re.findall(rb"\d{10,20}", content)} & set(keys.tolist())
        for offset in range(min(8, len(content))):
            count = (len(content) - offset) // 8
            for byte_order in ("<u8", ">u8"):
                numbers = np.frombuffer(content, byte_order, count, offset).astype(np.uint64)
                found.update(keys[np.isin(keys, numbers)].tolist())
        yield from (strings[key] for key in found)


def without_paths(config: Config) -> Config:
    """A copy of a config in which files and folders are blank, unless loading must read them.

    The names of bundled models, installed pipelines and Hugging Face models stay.
    """
    config = config.copy()
    loaded = [block for section in _LOADED for block in blocks_in(config.get(section, {}))]
    # Each place is a block, the key of a path in it, and what stands for no path there.
    places: list[tuple[Block, str, str | None]] = []
    needed_variables = set()
    for block in loaded:
        is_self_contained = str(block.get("@architectures")).startswith(_SELF_CONTAINED)
        for key, value in block.items():
            if is_self_contained and key in _LAYER_PATHS:
                places.append((block, key, _LAYER_PATHS[key]))
            elif not isinstance(value, dict):
                needed_variables.update(_VARIABLE.findall(str(value)))
    for section, content in config.items():
        for block in () if section in _LOADED else blocks_in(content):
            for key, value in block.items():
                is_named_as_path = section == "paths" or key in _TRAINING_PATHS
                is_path = is_named_as_path or Path(str(value)).is_absolute()
                if is_path and (section, key) not in needed_variables:
                    places.append((block, key, None))
    for block, key, blank in places:
        if variable := _VARIABLE.fullmatch(str(block[key])):
            if variable.groups() in needed_variables:
                continue
            block, key = config.get(variable[1], {}), variable[2]
        if isinstance(value := block.get(key), str) and not _is_public(value, blank == ""):
            block[key] = blank
    return config


def blocks_in(block: Block) -> Iterator[Block]:
    """A block of a config, and all those inside it."""
    yield block
    for inner in block.values():
        if isinstance(inner, dict):
            yield from blocks_in(inner)


def _is_public(name: str, may_be_on_hub: bool) -> bool:
    """Whether a setting names a model that anyone can get, and not a file of the user's."""
    if not name or name in bundled_names():
        return True
    if Path(name).exists():
        return False
    if may_be_on_hub:
        return bool(HUB_ID.fullmatch(name))
    return name.isidentifier() and spacy.util.is_package(name)
