"""OpenNLP's names: a tokenised sentence in each line, as `<START:person> Mira <END> left .`"""

import re
from collections.abc import Iterator

from ...text.tags import LabelledSpan
from ..entries import Entry
from ..origin import Origin
from ..sources.source import Source
from ..spans.tags import NAMELESS, words_entry

_MARKUP = re.compile(r"(<START(?::[^:>\s]*)?>|<END>)")
_NAME = re.compile(r"<START:|<START> .* <END>")


def recognises(source: Source) -> bool:
    """Whether a line has a name's start, and words beside it."""
    return not source.is_named_table and any(map(_NAME.search, source.head))


def read(source: Source) -> Iterator[Entry]:
    """An entry for each line. A blank line ends a document."""
    lines = source.lines()
    has_documents = "" in "\n".join(lines).strip().split("\n")
    first_line = None
    for number, line in enumerate(lines, start=1):
        first_line = (first_line or number) if line.strip() and has_documents else None
        if line.strip():
            origin = source.origin(number)._replace(first_line=first_line)
            entry = words_entry(origin, *_parse(line, origin))
            entry.is_sentence = True
            yield entry


def _parse(line: str, origin: Origin) -> tuple[list[str], list[LabelledSpan]]:
    words: list[str] = []
    spans: list[LabelledSpan] = []
    start, label = None, ""
    for index, part in enumerate(_MARKUP.split(line)):
        if index % 2 == 0:
            if "<START" in part or "<END" in part:
                raise origin.error("broken markup. A name is like <START:person> Mira <END>.")
            words += part.split()
        elif part != "<END>":
            if start is not None:
                raise origin.error(f"{part} stands inside another name, whose <END> is missing.")
            start, label = len(words), part[len("<START:") : -1] or NAMELESS
        elif start is None or start == len(words):
            raise origin.error("<END> has no <START> and no words before it.")
        else:
            spans.append((start, len(words), label))
            start = None
    if start is not None:
        raise origin.error(f"<START:{label}> has no <END>.")
    return words, spans
