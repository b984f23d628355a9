"""Loading Hugging Face models, with a word before a download and clear errors."""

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
    # It takes seconds to import, and a saved pipeline never needs it.
    import transformers

    try:
        _announce_download(name)
        with _quietly(transformers.logging):
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, add_prefix_space=True)
            model, report = getattr(transformers, auto_class).from_pretrained(
                name, output_loading_info=True
            )
    except Exception as error:  # Its loaders raise many kinds, and Rust's raise plain Exception.
        cause = " ".join(str(error).split())[:300]
        raise CtxembError(
            f"Cannot load the transformer {name}. Check the name and the network, or give a "
            f"folder that holds the model. {advice}".rstrip()
            + f" The cause: {cause}"
        ) from error
    return model.float().eval(), tokenizer, list(report["missing_keys"])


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


@contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """transformers warns of heads that we never use, and tells the user to train them."""
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
