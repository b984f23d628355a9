"""Where a Doc keeps the answers to its question, and how SQuAD compares two answers."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

from spacy.tokens import Doc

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
