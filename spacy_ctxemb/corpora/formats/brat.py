"""brat's standoff format: each text in a `.txt` file, with its annotations in an `.ann` file."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from ...errors import CtxembError
from ...io.files import read_lines, read_text
from ..entries import Entry, Mark
from ..origin import Origin
from ..sources.source import Source

_SPAN = re.compile(r"T\S*\s+([^\t]+?)\s+(\d{1,9} \d{1,9}(?: ?; ?\d{1,9} \d{1,9})*)(?:\s(.*))?")
_OTHERS = {"R": "relations", "*": "relations", "E": "events", "A": "attributes", "M": "attributes"}
_OTHERS |= {"N": "links to databases", "#": "notes"}
_OTHER_ID = re.compile(r"([REAMN#]\d\S*|\*|#)\s")


def recognises(source: Source) -> bool:
    """Whether it is an `.ann` file, the text of one, or a folder that holds any."""
    if source.files:
        return any(file.suffix.lower() == ".ann" for file in source.files)
    return source.path.suffix.lower() in (".ann", ".txt") and _annotations_of(source.path).is_file()


def read(source: Source) -> Iterator[Entry]:
    """An entry for each text. One without an `.ann` file was never opened, and is left out."""
    files = source.files or [_annotations_of(source.path)]
    annotated = [file for file in files if file.suffix.lower() == ".ann"]
    unopened = {f.with_suffix("") for f in files if f.suffix.lower() == ".txt"}
    unopened -= {file.with_suffix("") for file in annotated}
    source.options.left_out("texts without an .ann file", len(unopened))
    others = sum(file.suffix.lower() not in (".ann", ".txt", ".conf") for file in files)
    source.options.left_out("files that are not brat's", others)
    empty = []
    for path in annotated:
        names = [path.with_suffix(".txt"), path.with_suffix(".TXT"), path.with_suffix("")]
        if (text_file := next(filter(Path.is_file, names), None)) is None:
            raise CtxembError(f"{path} needs its text beside it, in {names[0].name}.")
        text = read_text(text_file, source.options.encoding)
        marks = list(_marks(source, path, text))
        if not marks:
            empty.append(path)
        yield Entry(Origin(str(path), 1), text, marks, may_be_unlabelled=True)
    source.options.count("texts without a span, read as having none", len(empty))
    if 2 * len(empty) > len(annotated) > len(empty) >= 5:
        source.options.doubt(
            source.name,
            f"{len(empty):,} of {len(annotated):,} .ann files, such as {empty[0].name}, are empty. "
            "Their texts could have no spans, or never have been annotated. In the second case, "
            "remove those files.",
        )


def _annotations_of(path: Path) -> Path:
    return path if path.suffix.lower() == ".ann" else path.with_suffix(".ann")


def _marks(source: Source, path: Path, text: str) -> Iterator[Mark]:
    rest = 0  # Converters break the line where a span's text does, though brat itself does not.
    for number, line in read_lines(path, source.options.encoding):
        if span := _SPAN.fullmatch(line):
            label, quote = span[1], span[3]
            pieces = sorted(tuple(map(int, piece.split())) for piece in span[2].split(";"))
            start, end = pieces[0][0], pieces[-1][1]
            gaps = [text[a[1] : b[0]] for a, b in pairwise(pieces)]
            rest = text.count("\n", start, end) if not gaps else 0
            if "".join(gaps).strip():
                source.options.count("spans in several pieces, which count as missing annotation")
                yield from (Mark(a, b, "", None, number) for a, b in pieces)
            else:
                yield Mark(start, end, label, None if rest else quote or None, number)
        elif _OTHER_ID.match(line):
            source.options.left_out(f"{_OTHERS[line[0]]}")
        elif rest:
            rest -= 1
        elif line.strip():
            cause = f"a span is written as `T1<tab>PER 0 4<tab>Mira`, not as {line[:60]!r}."
            raise CtxembError.at(path, number, cause)
