"""Where a Doc keeps its answers, clusters and frames, and how SQuAD compares two answers."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spacy.tokens import Doc, Span

SRL_KEY, PREDICATE = "srl", "V"
CLUSTER_PREFIX = "coref_clusters_"
_KEY = re.compile(rf"{CLUSTER_PREFIX}\d+")
ANSWER_KEY = ANSWER_LABEL = "answer"
# A gold answer may begin or end inside a token, so its group keeps the exact texts as this attr.
EXACT_TEXTS = "texts"

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(a|an|the)\b")
# A character of a script that has no spaces between its words.
_UNSPACED = re.compile(
    "["
    "\u0e00-\u109f"  # Thai, Lao, Tibetan and Burmese
    "\u1780-\u17ff"  # Khmer
    "\u3005-\u3007\u3040-\u312f\u31f0-\u31ff\uff66-\uff9f"  # Kana and Bopomofo
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Chinese characters
    "]"
)


class Frame(NamedTuple):
    """A predicate and its arguments. An argument's role is its `label_`."""

    predicate: Span
    arguments: list[Span]


def group_frames(spans: Iterable[Span]) -> list[Frame]:
    """Read the frames out of a span group.

    A span without a label is a predicate too, so that users can give `doc[i : i + 1]`.
    """
    frames: list[Frame] = []
    for span in spans:
        if span.label_ in (PREDICATE, ""):
            frames.append(Frame(span, []))
        elif frames:
            frames[-1].arguments.append(span)
    return frames


def clusters_of(doc: Doc) -> list[list[Span]]:
    """The mentions of each cluster that a Doc has."""
    return [list(group) for key, group in doc.spans.items() if _KEY.fullmatch(key) and len(group)]


def set_clusters(doc: Doc, clusters: Iterable[Sequence[Span]]) -> None:
    """Replace a Doc's clusters. They are numbered from 1, in the order of their first mentions."""
    for key in list(filter(_KEY.fullmatch, doc.spans)):
        del doc.spans[key]
    in_order = sorted((sorted(cluster, key=_place) for cluster in clusters), key=_first_place)
    for number, cluster in enumerate(in_order, start=1):
        doc.spans[f"{CLUSTER_PREFIX}{number}"] = cluster


def _place(mention: Span) -> tuple[int, int]:
    return mention.start, -mention.end


def _first_place(cluster: Sequence[Span]) -> tuple[int, int]:
    return _place(cluster[0])


def answer_texts(doc: Doc) -> list[str]:
    """The texts of the answers in a Doc that has that span group."""
    group = doc.spans[ANSWER_KEY]
    return list(group.attrs.get(EXACT_TEXTS) or (span.text for span in group))


def compare_answers(found: str, gold: str) -> tuple[float, float, float, float]:
    """The exact match, and the precision, recall and F1 of the words, by SQuAD's rules.

    Case, ASCII punctuation and English articles do not count. An empty text means "no answer".
    In a script without spaces each character is a word and no punctuation counts, as in MLQA.
    """
    is_unspaced = bool(_UNSPACED.search(found + gold))
    ours, theirs = _words(found, is_unspaced), _words(gold, is_unspaced)
    if ours == theirs:
        return 1.0, 1.0, 1.0, 1.0
    if not (shared := (Counter(ours) & Counter(theirs)).total()):
        return 0.0, 0.0, 0.0, 0.0
    return 0.0, shared / len(ours), shared / len(theirs), 2 * shared / (len(ours) + len(theirs))


def _words(text: str, is_unspaced: bool) -> list[str]:
    text = unicodedata.normalize("NFC", text).lower().translate(_PUNCTUATION)
    if is_unspaced:
        text = "".join(char for char in text if not unicodedata.category(char).startswith("P"))
        text = _UNSPACED.sub(r" \g<0> ", text)
    return _ARTICLES.sub(" ", text).split()


def judge_answer(found: str, golds: Sequence[str]) -> tuple[float, float, float, float]:
    """As `compare_answers`, against the gold answer that fits best. There may be none."""
    scores = (compare_answers(found, gold) for gold in golds or [""])
    return max(scores, key=lambda each: (each[-1], each[0]))
