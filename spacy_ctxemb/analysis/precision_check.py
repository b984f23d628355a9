"""Comparing int8 with float32 on the user's own text, for `--check`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc

from ..corpora.text import read_passages
from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING
from ..io.terminal import progress_bar
from ..pipeline.switches import set_precision

MOST_LINES = 1000


@dataclass(frozen=True)
class PrecisionCheck:
    """How far the two precisions agree, and how fast each is.

    agreement: the labels that both give, as a share of those of the one that gives more.
    """

    lines: int
    identical_lines: int
    agreement: float
    words_per_second: dict[str, float]

    def __str__(self) -> str:
        speeds = ", ".join(f"{name} {rate:,.0f}" for name, rate in self.words_per_second.items())
        return (
            f"int8 agrees with float32 on {self.agreement:.2%} of the labels, and on "
            f"{self.identical_lines:,} of {self.lines:,} lines in full.\nWords per second: {speeds}"
        )


def read_sample(path: str | Path, encoding: str = DEFAULT_ENCODING) -> list[str]:
    """The first `MOST_LINES` lines of a text."""
    if not (lines := list(islice(read_passages([Path(path)], encoding), MOST_LINES))):
        raise CtxembError(f"{path} holds no text.")
    return lines


def check_precisions(nlp: Language, texts: Sequence[str]) -> PrecisionCheck:
    """Run a pipeline on the texts in both precisions. It is left in float32."""
    labels, speeds = [], {}
    memories = [
        (layer.attrs["memory"], layer.attrs["memory"].contents())
        for _, component in nlp.pipeline
        for layer in (component.model.walk() if hasattr(component, "model") else ())
        if "memory" in layer.attrs
    ]
    for precision in ("int8", "float32"):
        set_precision(nlp, precision)
        list(nlp.pipe(texts[:8]))  # The weights are packed before the clock starts.
        began = time.perf_counter()
        docs = list(progress_bar(precision, nlp.pipe(texts), total=len(texts), unit=" lines"))
        speeds[precision] = sum(map(len, docs)) / (time.perf_counter() - began)
        labels.append(list(map(_labels, docs)))
        for memory, contents in memories:
            memory.restore(contents)
    pairs = list(zip(*labels, strict=True))
    shared, found = sum(len(a & b) for a, b in pairs), sum(max(len(a), len(b)) for a, b in pairs)
    identical = sum(a == b for a, b in pairs)
    return PrecisionCheck(len(texts), identical, shared / found if found else 1.0, speeds)


def _labels(doc: Doc) -> set[tuple[int, int, str]]:
    tags = {(token.i, token.i + 1, token.tag_) for token in doc if token.tag}
    return tags | {(entity.start, entity.end, entity.label_) for entity in doc.ents}
