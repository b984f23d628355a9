"""Getting a foreign model file from a path, a URL or the hub, and naming its faults."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import smart_open
from tqdm import tqdm

from ..errors import CtxembError
from ..io.extras import import_extra

Source = str | Path

_HUB_ID = re.compile(
    r"(hf://)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(/(?P<file>[^@]+))?(@(?P<revision>.+))?"
)
_FILE_SUFFIXES = (".pt", ".pth", ".bin", ".json", ".hdf5", ".h5")
_DEFAULT_HUB_FILE = "pytorch_model.bin"


@contextmanager
def foreign_file(source: Source, expected: str) -> Iterator[Path]:
    """The source as a local file. Whatever reading it raises becomes one short error."""
    with _local_copy(str(source)) as path:
        try:
            yield path
        except CtxembError as error:
            raise CtxembError(f"{source}: {error}") from error
        except KeyError as error:
            cause = str(error)[:200]
            raise CtxembError(f"{source} is not {expected}: it has no {cause}.") from error
        except Exception as error:
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise CtxembError(f"{source} is not {expected}, or it is damaged: {cause}") from error


@contextmanager
def _local_copy(source: str) -> Iterator[Path]:
    path = Path(source).expanduser()
    if path.is_dir():
        raise CtxembError(f"{source} is a folder. Name the model's file in it.")
    if path.exists():
        yield path
    elif (hub_id := _HUB_ID.fullmatch(source)) and _means_the_hub(hub_id):
        yield _from_hub(source, hub_id)
    elif "://" in source:
        with tempfile.TemporaryDirectory() as folder:
            yield _download(source, Path(folder) / "download")
    else:
        raise CtxembError(f"{source} does not exist.")


def _means_the_hub(hub_id: re.Match[str]) -> bool:
    """A mistyped path should not be sent to the hub."""
    is_file_name = hub_id["repo"].lower().endswith(_FILE_SUFFIXES)
    is_in_local_folder = Path(hub_id["repo"]).parent.is_dir()
    return hub_id[0].startswith("hf://") or not (is_file_name or is_in_local_folder)


def _from_hub(source: str, hub_id: re.Match[str]) -> Path:
    hub = import_extra("huggingface_hub", "hub")
    file = hub_id["file"] or _DEFAULT_HUB_FILE
    try:
        return Path(hub.hf_hub_download(hub_id["repo"], file, revision=hub_id["revision"]))
    except Exception as error:  # Its errors depend on its version's HTTP library.
        raise CtxembError(
            f"{source} is no file here, and {file} could not be fetched from {hub_id['repo']} on "
            f"the Hugging Face hub: {' '.join(str(error).split())[:300]}"
        ) from error


def _download(url: str, path: Path) -> Path:
    try:
        with smart_open.open(url, "rb", compression="disable") as stream, path.open("wb") as file:
            size = max(getattr(stream, "content_length", 0) or 0, 0) or None
            with tqdm.wrapattr(file, "write", total=size, desc=url.rsplit("/", 1)[-1]) as counted:
                shutil.copyfileobj(stream, counted, 2**20)
    except Exception as error:  # Each scheme has its own library.
        raise CtxembError(f"Cannot download {url}: {str(error)[:300]}") from error
    return path
