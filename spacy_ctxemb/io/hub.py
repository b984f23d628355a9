"""Loading Hugging Face models, with a word before a download and clear errors."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub

from ..errors import CtxembError

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def load_pretrained(name: str, auto_class: str, advice: str = "") -> tuple[Any, Any, list[str]]:
    """A model by its id or folder, its tokenizer, and the names of weights that its files lack.

    auto_class: such as "AutoModel". advice: what else the user can do if it cannot be had.
    """
    with _loading(name, advice) as transformers:
        _announce_download(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, add_prefix_space=True)
        kind = getattr(transformers, auto_class)
        model, report = kind.from_pretrained(name, output_loading_info=True)
    return model.float().eval(), tokenizer, list(report["missing_keys"])


def read_architecture(name: str) -> str:
    """The class that a model was saved from, such as "BertForTokenClassification", or ""."""
    with _loading(name) as transformers:
        architectures = transformers.AutoConfig.from_pretrained(name).architectures
    return str(architectures[0]) if architectures else ""


@contextmanager
def _loading(name: str, advice: str = "") -> Iterator[Any]:
    # It takes seconds to import, and a saved pipeline never needs it.
    transformers: Any = importlib.import_module("transformers")

    # It would warn of the heads that we leave out, and tell the user to train them.
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    except Exception as error:  # Its loaders raise many kinds, and its tokenizers a bare Exception.
        cause = " ".join(str(error).split())[:300]
        what_to_do = f"Check the name and the network, or give a folder that holds it. {advice}"
        raise CtxembError(
            f"Cannot load the transformer {name}. {what_to_do.rstrip()} The cause: {cause}"
        ) from error
    finally:
        transformers.logging.set_verbosity(level)


def _announce_download(name: str) -> None:
    if Path(name).is_dir() or any(
        isinstance(huggingface_hub.try_to_load_from_cache(name, file), str)
        for file in _WEIGHT_FILES
    ):
        return
    for file in _WEIGHT_FILES:
        try:
            size = huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, file)).size
        except huggingface_hub.errors.EntryNotFoundError:
            continue
        print(f"Downloading {name} ({(size or 0) / 1e6:,.0f} MB), only once.", file=sys.stderr)
        return
