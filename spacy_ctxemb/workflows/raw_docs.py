"""Reading the raw text that `train` learns from beside its labelled data."""

import heapq
import random

from spacy.language import Language
from spacy.tokens import Doc
from tqdm import tqdm

from ..errors import CtxembError
from .distillation.raw_text import RawText

# About half a million words, which is more than a run of a few minutes can learn from.
_MOST_CHARACTERS = 3_000_000


def read_raw_docs(
    raw: RawText, nlp: Language, encoding: str, seed: int, *, progress: bool
) -> list[Doc]:
    """The passages as Docs, in random order. Of a large corpus, an even sample is kept."""
    if raw.annotated:
        raise CtxembError(f"{raw.annotated[0]} holds annotated Docs, and --texts takes raw text.")
    generator = random.Random(seed)
    sample: list[tuple[float, str]] = []
    characters = 0
    passages = raw.passages(encoding)
    for text in tqdm(passages, "Reading", unit=" texts", delay=2, disable=not progress):
        if text.strip():
            heapq.heappush(sample, (generator.random(), text))
            characters += len(text)
        while characters > _MOST_CHARACTERS:
            characters -= len(heapq.heappop(sample)[1])
    if not sample:
        raise CtxembError("--texts holds no text.")
    return [nlp.make_doc(text) for _, text in sorted(sample)]
