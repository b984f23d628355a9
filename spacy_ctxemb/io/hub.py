"""Loading Hugging Face models, with a word before a download and clear errors.

A model's name is a folder, or an id with `@revision` if wanted. Code that comes with a model is
never run. The libraries are imported late: they take seconds, and a saved pipeline needs none.
"""

import re
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from ..errors import CtxembError
from .extras import import_extra

HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w./-]+)?")
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_SECONDS_FOR_SIZE = 3


def load_model(name: str, auto_class: str, advice: str = "") -> tuple[Any, list[str]]:
    """A model in float32, and the names of weights that its files lack.

    auto_class: such as "AutoModel". advice: what else the user can do if it cannot be had.
    """
    logging = import_extra("transformers", "train").logging
    with ExitStack() as stack:
        if not _is_at_hand(name):
            _announce_download(name)
        elif logging.is_progress_bar_enabled():
            # transformers 5 shows a bar even for weights that it reads in a moment.
            logging.disable_progress_bar()
            stack.callback(logging.enable_progress_bar)
        model, report = _load(auto_class, name, advice, output_loading_info=True)
    return model.float().eval(), sorted(report["missing_keys"])


def load_tokenizer(name: str, advice: str = "", *, add_prefix_space: bool = True) -> Any:
    """A model's fast tokenizer.

    add_prefix_space: read the first word as if a space came before it, which text that is split
        into words needs. Otherwise the tokenizer stays as it was saved.
    """
    settings = {"add_prefix_space": True} if add_prefix_space else {}
    tokenizer = _load("AutoTokenizer", name, advice, **settings)
    if not getattr(tokenizer, "is_fast", False):
        raise CtxembError(
            f"The transformer {name} has no fast tokenizer, so its pieces cannot be matched to "
            "words. Choose a model whose files include tokenizer.json."
        )
    # transformers 5 ignores that setting where a tokenizer has no class of its own.
    splitter = tokenizer.backend_tokenizer.pre_tokenizer
    if add_prefix_space and type(splitter).__name__ == "ByteLevel":
        splitter.add_prefix_space = True
    return tokenizer


def read_config(name: str, advice: str = "") -> Any:
    """A model's settings. This downloads none of its weights."""
    return _load("AutoConfig", name, advice)


def split_revision(name: str) -> tuple[str, str | None]:
    """The id and the revision of `id@revision`. A folder's name may have an @ of its own."""
    if "@" not in name or Path(name).is_dir():
        return name, None
    source, revision = name.split("@", 1)
    if not revision or Path(source).is_dir():
        raise CtxembError(
            f"Cannot load the transformer {name}. An @ stands between a Hugging Face id and its "
            "branch, tag or commit, and a folder has none of those."
        )
    return source, revision


def _load(auto_class: str, name: str, advice: str, **settings: Any) -> Any:
    transformers = import_extra("transformers", "train")
    source, revision = split_revision(name)
    if revision:
        settings["revision"] = revision
    # It would warn of the heads that we leave out, and tell the user to train them.
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        kind = getattr(transformers, auto_class)
        return kind.from_pretrained(source, trust_remote_code=False, **settings)
    except Exception as error:  # Its loaders raise many kinds, and its tokenizers a bare Exception.
        if "trust_remote_code" in str(error):
            raise CtxembError(
                f"The transformer {name} needs code of its own, which spacy-ctxemb never runs. "
                "Choose a model of a family that the transformers library has."
            ) from error
        what_to_do = f"Check the name and the network, or give a folder that holds it. {advice}"
        cause = " ".join(str(error).split())[:300]
        raise CtxembError(
            f"Cannot load the transformer {name}. {what_to_do.rstrip()} The cause: {cause}"
        ) from error
    finally:
        transformers.logging.set_verbosity(level)


def _is_at_hand(name: str) -> bool:
    """Whether a model's weights are in a folder, or have been downloaded before."""
    hub, (source, revision) = import_extra("huggingface_hub", "train"), split_revision(name)
    with suppress(ValueError):  # The name is no id.
        for file in _WEIGHT_FILES:
            if isinstance(hub.try_to_load_from_cache(source, file, revision=revision), str):
                return True
    return Path(source).is_dir()


def _announce_download(name: str) -> None:
    hub, (source, revision) = import_extra("huggingface_hub", "train"), split_revision(name)
    for file in _WEIGHT_FILES:
        try:
            url = hub.hf_hub_url(source, file, revision=revision)
            size = hub.get_hf_file_metadata(url, timeout=_SECONDS_FOR_SIZE).size
        except hub.errors.EntryNotFoundError:
            continue
        except Exception:  # The kinds depend on the hub client's version.
            return  # The load may work all the same, and has its own error if it does not.
        print(f"Downloading {name} ({(size or 0) / 1e6:,.0f} MB), only once.", file=sys.stderr)
        return
