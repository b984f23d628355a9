"""Tag schemes for spans: reading any common one, and the BILUO tags that the CRF uses."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

OUTSIDE = "O"
MISSING = "-"

LabelledSpan = tuple[int, int, str]
SpanDecoder = Callable[[Sequence[str]], list[LabelledSpan]]

_SPAN_TAG = re.compile(r"([BIMELSU])[-_](\S.*)", re.IGNORECASE)
_BRACKET = re.compile(r"(\([^()*\s]+)*\*?\)*")
_AS_BILUO = {"B": "B", "I": "I", "M": "I", "E": "L", "L": "L", "S": "U", "U": "U"}


@lru_cache(maxsize=8192)
def split_tag(tag: str) -> tuple[str, str] | None:
    """The BILUO prefix and label of an IOB, BIOES, BMES or BILUO tag. None if it is no such tag."""
    if tag.upper() in (OUTSIDE, MISSING):
        return tag.upper(), ""
    match = _SPAN_TAG.fullmatch(tag)
    return (_AS_BILUO[match[1].upper()], match[2]) if match else None


def spans_from_tags(tags: Sequence[str]) -> list[LabelledSpan]:
    """Spans by the rules of the CoNLL scorer: a tag that cannot continue a span opens one."""
    spans: list[LabelledSpan] = []
    open_label = None
    for index, tag in enumerate(tags):
        if tag == OUTSIDE:
            open_label = None
            continue
        prefix, label = split_tag(tag) or (OUTSIDE, "")
        if prefix in "IL" and label == open_label:
            spans[-1] = (spans[-1][0], index + 1, label)
        elif label:
            spans.append((index, index + 1, label))
        open_label = label if prefix in "BI" else None
    return spans


def count_repairs(sentences: Sequence[Sequence[str]]) -> int:
    """The tags that break their corpus's scheme, and that `spans_from_tags` reads all the same."""
    edges = [
        (tags[start][0].upper(), tags[end - 1][0].upper())
        for tags in sentences
        for start, end, _ in spans_from_tags(tags)
    ]
    badly_opened = sum(first not in "BSU" for first, _ in edges)
    if any(last in "ELSU" for _, last in edges):
        return badly_opened + sum(last not in "ELSU" for _, last in edges)
    return 0 if 2 * badly_opened > len(edges) else badly_opened  # In IOB1, I- opens a span.


def is_bracket(value: str) -> bool:
    """A value of OntoNotes' and CoNLL-2005's columns: `(PER*`, `*`, `*)` or `(PER)`."""
    return bool(value) and value != ")" and _BRACKET.fullmatch(value) is not None


def brackets_as_tags(values: Sequence[str]) -> list[str]:
    """Turn a column of brackets into IOB2 tags. Of nested brackets, the outer one counts."""
    tags, label, depth = [], "", 0
    for value in values:
        opened = re.findall(r"\(([^()*]+)", value)
        if opened and not depth:
            label = opened[0]
        tags.append(f"I-{label}" if depth else f"B-{label}" if opened else OUTSIDE)
        depth = max(0, depth + len(opened) - value.count(")"))
    return tags


def make_span_decoder() -> SpanDecoder:
    """`spacy-ctxemb.spans_from_tags.v1`, the default of `CRFTagger`."""
    return spans_from_tags


def biluo_tags(labels: Iterable[str]) -> list[str]:
    """The tag set for these labels: O, and then each label's B, I, L and U tags."""
    return [OUTSIDE, *(f"{prefix}-{label}" for label in labels for prefix in "BILU")]


def tags_for_label(label: str, like: Iterable[str]) -> list[str]:
    """A label's tags in the scheme of the tag set `like`: BILUO, BIOES or IOB."""
    used = {tag[0] for tag in like if (parts := split_tag(tag)) and parts[1]}
    prefixes = "BILU" if used & set("LU") else "BIES" if used & set("ES") else "BI"
    return [f"{prefix}-{label}" for prefix in prefixes]


def tags_for_span(label: str, length: int) -> list[str]:
    """The BILUO tags of one span of `length` tokens."""
    if length == 1:
        return [f"U-{label}"]
    return [f"B-{label}", *[f"I-{label}"] * (length - 2), f"L-{label}"]


def flair_spans(tags: Sequence[str]) -> list[LabelledSpan]:
    """Spans by Flair's rules. B-, S- and an I- of a new type open one, as does any tag after O.

    Nothing but O or another span closes it. Its commonest type wins, or in a tie the opener's.
    """
    runs: list[tuple[int, Counter[str]]] = []
    ends: list[int] = []
    previous = ""
    for index, tag in enumerate(tags):
        if tag in (OUTSIDE, "", "_"):
            previous = ""
            continue
        prefix, label = tag[:2], tag[2:]
        if prefix in ("B-", "S-") or (prefix == "I-" and label != previous) or ends[-1:] != [index]:
            runs.append((index, Counter()))
            ends.append(index)
        runs[-1][1][label] += 1
        ends[-1], previous = index + 1, label
    labels = [types.most_common(1)[0][0] for _, types in runs]
    return [
        (run[0], end, label) for run, end, label in zip(runs, ends, labels, strict=True) if label
    ]


def make_flair_span_decoder() -> SpanDecoder:
    """`spacy-ctxemb.flair_spans.v1`, the span decoder of imported Flair taggers."""
    return flair_spans


def span_labels(tags: Iterable[str]) -> list[str]:
    """The labels that a set of span tags has, sorted."""
    return sorted({parts[1] for tag in tags if (parts := split_tag(tag)) and parts[1]})


def numbers_of_biluo(tags: Sequence[str]) -> dict[str, int]:
    """For each BILUO tag, the place of the one that stands for it in a tag set of any scheme.

    -1 where the set has none, as when Flair never saw an entity of that type and length.
    """
    places = {split_tag(tag): index for index, tag in enumerate(tags)}
    numbers = {OUTSIDE: places.get((OUTSIDE, ""), -1)}
    for label in span_labels(tags):
        for choices in ("BI", "I", "LI", "UBI"):
            found = (places[prefix, label] for prefix in choices if (prefix, label) in places)
            numbers[f"{choices[0]}-{label}"] = next(found, -1)
    return numbers


def legal_moves(tags: Sequence[str]) -> list[list[bool]]:
    """Whether each tag may be followed by each. A last row and column stand for the edges."""
    parts = [split_tag(tag) or ("?", "") for tag in (*tags, OUTSIDE)]
    marks_ends = any(prefix in "LU" for prefix, _ in parts)

    def may_follow(earlier: tuple[str, str], later: tuple[str, str]) -> bool:
        if later[0] in "IL":
            return earlier[0] in "BI" and earlier[1] == later[1]
        return later[0] in "OBU" and not (marks_ends and earlier[0] in "BI")

    return [[may_follow(earlier, later) for later in parts] for earlier in parts]
