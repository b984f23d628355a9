"""Three files with a line for each utterance: its words, their tags, and its intent."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import CtxembError
from ...io.files import read_all_lines
from ..classes import cats_of_cells
from ..entries import Entry
from ..origin import Origin
from ..sources.source import Source
from ..spans.tags import TaggedWords, sentence_entries

# The names may share a beginning and an ending, as in `train.seq.in` or `seq_in.txt`.
_NAME = re.compile(r"(.*)seq([._])in((?:\.txt)?(?:\.gz|\.xz|\.bz2|\.zst)?)")


def recognises(source: Source) -> bool:
    """Whether it is a file of the words, or a folder that holds any."""
    return any(_NAME.fullmatch(file.name) for file in source.files or [source.path])


def read(source: Source) -> Iterator[Entry]:
    """An entry for each line. Without a file of tags, the slots count as missing annotation."""
    options, unread = source.options, set(source.files)
    if not recognises(source):
        raise CtxembError(f"{source.name} must be a folder with seq.in, seq.out and label.")
    for path in source.files or [source.path]:
        if name := _NAME.fullmatch(path.name):
            tags = path.with_name(f"{name[1]}seq{name[2]}out{name[3]}")
            labels = path.with_name(f"{name[1]}label{name[3]}")
            unread -= {path, tags, labels}
            yield from _read_part(source, path, tags, labels)
    options.left_out("files beside the parallel ones", len(unread))


def _read_part(source: Source, path: Path, tag_path: Path, label_path: Path) -> Iterator[Entry]:
    options, texts = source.options, _lines(source, path)
    has_tags = options.wanted.has_spans and (tag_path.exists() or not options.wanted.has_classes)
    tags = _beside(source, tag_path, path, len(texts)) if has_tags else None
    labels = _beside(source, label_path, path, len(texts)) if options.wanted.has_classes else None
    sentences, cells = [], []
    for index, words in enumerate(map(str.split, texts)):
        origin = Origin(str(tag_path if tags else path), index + 1)
        own = tags[index].split() if tags else ["-"] * len(words)
        if len(own) != len(words):
            raise origin.error(f"{len(own)} tags, for {len(words)} words in {path.name}.")
        if words:
            sentences.append(TaggedWords(origin, words, own))
            cells.append((Origin(str(label_path), index + 1), labels[index] if labels else ""))
        if labels and words and not labels[index].strip():
            raise cells[-1][0].error("the label is missing.")
    # ATIS joins two intents with #, and is scored with that as one class.
    found = cats_of_cells(cells, bool(options.multilabel)) if cells else []
    for entry, cats in zip(sentence_entries(source, sentences), found, strict=True):
        entry.origin, entry.cats = entry.origin._replace(path=str(path)), cats
        yield entry


def _lines(source: Source, path: Path) -> list[str]:
    lines = read_all_lines(path, source.options.encoding)
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


def _beside(source: Source, path: Path, words: Path, count: int) -> list[str]:
    if not path.exists():
        raise CtxembError(f"For --task {source.options.task}, {words} needs {path.name} beside it.")
    if len(lines := _lines(source, path)) != count:
        cause = f"it has {len(lines):,} lines, where {words.name} has {count:,}."
        raise CtxembError.at(path, min(len(lines), count) + 1, cause)
    return lines
