"""Tag schemes for spans: reading any common one, and the BILUO tags that the CRF uses."""

import re
from collections.abc import Callable, Iterable, Sequence

OUTSIDE = "O"
MISSING = "-"

LabelledSpan = tuple[int, int, str]
SpanDecoder = Callable[[Sequence[str]], list[LabelledSpan]]

_SPAN_TAG = re.compile(r"([BIMELSU])[-_](\S.*)", re.IGNORECASE)
_AS_BILUO = {"B": "B", "I": "I", "M": "I", "E": "L", "L": "L", "S": "U", "U": "U"}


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
        prefix, label = (OUTSIDE, "") if tag == OUTSIDE else split_tag(tag) or (OUTSIDE, "")
        if prefix in "IL" and label == open_label:
            spans[-1] = (spans[-1][0], index + 1, label)
        elif label:
            spans.append((index, index + 1, label))
        open_label = label if prefix in "BI" else None
    return spans


def make_span_decoder() -> SpanDecoder:
    """`spacy-ctxemb.spans_from_tags.v1`, the default of `CRFTagger`."""
    return spans_from_tags


def biluo_tags(labels: Iterable[str]) -> list[str]:
    """O, then four tags for each label."""
    return [OUTSIDE, *(f"{prefix}-{label}" for label in labels for prefix in "BILU")]


def tags_for_span(label: str, length: int) -> list[str]:
    if length == 1:
        return [f"U-{label}"]
    return [f"B-{label}", *[f"I-{label}"] * (length - 2), f"L-{label}"]


def may_follow(earlier: str, later: str) -> bool:
    """Whether two BILUO tags may be neighbours. The edge of a sentence counts as O."""
    if earlier[0] in "BI":
        return later[0] in "IL" and earlier[2:] == later[2:]
    return later[0] in "OBU"
