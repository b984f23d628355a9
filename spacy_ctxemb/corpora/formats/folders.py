"""A folder for each class, with a file for each text."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import CtxembError
from ...io.files import read_all_lines
from ..entries import Entry
from ..origin import Origin
from ..sources.source import Source
from . import fasttext, table

_TEXT_SUFFIXES = ("", ".txt", ".text", ".eml", ".md")
_COMPRESSED = (".gz", ".xz", ".bz2", ".zst")
_FILES_TRIED = 200
_SPLITS = {"train", "training", "dev", "val", "valid", "validation", "test", "testing"}


def recognises(source: Source) -> bool:
    """Whether several folders hold plain texts, and not files that have labels of their own."""
    files = _in_subfolders(source)
    folders = {file.parent for file in files}
    if len(folders) < 2 or not all(map(_is_plain, files)):
        return False
    tried = [source.within(file) for file in files[:: len(files) // _FILES_TRIED + 1]]
    tried = [each for each in tried if not each.is_empty]
    if all(not each.head or fasttext.recognises(each) or table.has_header(each) for each in tried):
        return False
    openers = [(line.split()[0], each) for each in tried for line in each.filled_head]
    if all(opener == each.path.parent.name for opener, each in openers):
        return False
    if len(openers) < 2 * len(tried):
        return True
    are_labels = 2 <= len({opener for opener, _ in openers}) <= max(len(folders), len(openers) / 10)
    return not are_labels and 2 * len(folders) <= len(files)


def read(source: Source) -> Iterator[Entry]:
    """An entry for each file, labelled with the name of its folder."""
    if not (files := _in_subfolders(source)):
        raise CtxembError(f"{source.name} must hold a folder for each class, with its texts.")
    strays = len(source.files) - len(files)
    source.options.left_out("files outside the classes' folders", strays)
    source.reading = "each file a text, and its folder the label"
    if {file.parent.name.lower() for file in files} <= _SPLITS:
        source.options.doubt(source.name, "its folders could be classes, or parts of a split.")
    for file in files:
        text = "\n".join(read_all_lines(file, source.options.encoding)).strip()
        yield Entry(Origin(str(file), 1), text, cats={file.parent.name: 1.0})


def _in_subfolders(source: Source) -> list[Path]:
    return [file for file in source.files if file.parent != source.path]


def _is_plain(file: Path) -> bool:
    suffix = (file.with_suffix("") if file.suffix.lower() in _COMPRESSED else file).suffix.lower()
    return suffix in _TEXT_SUFFIXES or suffix[1:].isdigit()
