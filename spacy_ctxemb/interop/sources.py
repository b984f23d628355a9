"""Getting another library's model file from a path, a URL or the hub, and naming its faults."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
import smart_open
from tqdm import tqdm

from ..errors import CtxembError
from ..io.checkpoint import refuse_elmo_for_many_langs
from ..io.files import check_not_lfs_pointer

Source = str | Path

_HUB_ID = re.compile(
    r"(hf://)?(?P<repo>\w[\w.-]*/\w[\w.-]*)(/(?P<file>[^@]+))?(@(?P<revision>.+))?"
)
_MODEL_SUFFIXES = (".pt", ".pth", ".bin", ".hdf5", ".h5", ".pkl")
_FILE_SUFFIXES = (*_MODEL_SUFFIXES, ".json")
_DEFAULT_HUB_FILE = "pytorch_model.bin"


def locate(source: Source, names: Mapping[str, str] | None = None) -> Source:
    """The URL or `hf://` address of a source that must be fetched. A path is returned as it is.

    names: the addresses of models that their library knows by a short name.

    A folder of the same name hides a published model only if it holds a model file itself. So the
    output may be called `ner`, and a checkout called `flair` may lie beside it.
    """
    if "://" in str(source) or _holds_a_model(Path(source).expanduser()):
        return source
    if isinstance(source, str) and (address := (names or {}).get(source.lower())):
        return address
    # A mistyped path should not be sent to the hub, so what looks like one stays here.
    hub_id = _HUB_ID.fullmatch(str(source))
    if not hub_id or hub_id["repo"].lower().endswith(_FILE_SUFFIXES):
        return source
    return source if Path(hub_id["repo"]).is_dir() else f"hf://{source}"


@contextmanager
def foreign_file(source: Source, expected: str) -> Iterator[Path]:
    """Yield the source as a local file. Whatever reading it raises becomes one short error.

    expected: what the file should be, for that error, such as "a Flair sequence tagger".
    """
    with _local_copy(str(locate(source))) as path:
        check_not_lfs_pointer(path)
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


def _holds_a_model(path: Path) -> bool:
    if not path.is_dir():
        return path.exists()
    return any(entry.suffix in _MODEL_SUFFIXES for entry in path.iterdir())


@contextmanager
def _local_copy(place: str) -> Iterator[Path]:
    if "://" not in place:
        if not (path := Path(place).expanduser()).exists():
            raise CtxembError(f"{place} does not exist.")
        if path.is_dir():
            refuse_elmo_for_many_langs(path)
            raise CtxembError(f"{place} is a folder. Name the model's file in it.")
        yield path
    elif hub_id := _HUB_ID.fullmatch(place):
        yield _from_hub(place.removeprefix("hf://"), hub_id)
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield _download(place, Path(folder) / "download")


def _from_hub(source: str, hub_id: re.Match[str]) -> Path:
    file = hub_id["file"] or _DEFAULT_HUB_FILE
    try:
        return Path(
            huggingface_hub.hf_hub_download(hub_id["repo"], file, revision=hub_id["revision"])
        )
    except Exception as error:  # The error's type depends on the hub client's version.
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
    except Exception as error:  # Each scheme has its own library, with its own errors.
        raise CtxembError(f"Cannot download {url}: {str(error)[:300]}") from error
    return path
