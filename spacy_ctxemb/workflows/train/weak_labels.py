"""Labelling raw text for a tagger, with a word list or with a first model.

A list's matches are mostly right, but many of the words that it leaves out are names too. A light
model that takes those for plain words still finds them likelier than real plain words, on text that
it has not seen. How sure it is of the list's own names there gives the scale.
Its likelier spans then join the matches, and the doubtful ones are marked as unknown.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from spacy.language import Language
from spacy.tokens import Doc, Span

from ...analysis.errors import predict_records
from ...errors import CtxembError
from ...predict.packing import up_to
from ...tasks import ner
from ...tasks.answers import text_key
from ...text.sentences import split_sentences
from ...text.tags import LabelledSpan
from ...text.word_list import WordList
from .thresholds import lowest_threshold

# As much as a tagger learns from in a minute or two.
_MOST_WORDS = 12_000
# Beside labelled data, the raw text is at most this many times as long.
_RAW_PER_LABELLED = 3
# This share of the words is kept for sentences without a match, however many have one.
_UNMATCHED_SHARE = 0.25
_LEAST_MATCHES = 10
_SENTENCES_TO_TELL_CASE = 2000
# A span is a name above the first confidence, and unknown above the second.
_OF_A_MODEL = 0.5, 0.05
# The same, as shares of the confidence in the list's own names.
_OF_A_LIST = 0.5, 0.1
LIGHT_THRESHOLD = 0.01


@dataclass(frozen=True)
class ListLabels:
    """Sentences that are labelled from a word list, and how a tagger of them should predict.

    as_written, weight: how the list votes. At this weight its matches win every overlap.
    threshold: keeps those, and the other spans that the model gives over 0.4.
    """

    docs: list[Doc]
    as_written: bool
    weight: float = 0.5
    threshold: float = 0.2


def label_by_word_list(
    word_list: WordList, raw: Sequence[Doc], train: Callable[[list[Doc]], Language]
) -> ListLabels:
    """Label a sample of the raw text, beyond the list's own names.

    train: gives a light tagger that keeps the spans above `LIGHT_THRESHOLD`. It is called twice.
    """
    sentences = list(_sentences(raw))
    as_written = word_list.is_cased_in(sentences[:_SENTENCES_TO_TELL_CASE])
    matches = {doc: word_list.longest(doc, as_written=as_written) for doc in sentences}
    docs = [_mark_matches(doc, matches[doc]) for doc in _sample(matches)]
    docs.sort(key=lambda doc: not doc.ents)  # So each half gets half of the matches.
    if (count := sum(len(doc.ents) for doc in docs)) < _LEAST_MATCHES or len(docs) < 2:
        raise CtxembError(
            f"The word list has {count} clear matches in {len(docs)} sentences of --texts, and a "
            f"tagger needs at least {_LEAST_MATCHES} in two. Give more text, or a longer list."
        )
    found: list[dict[LabelledSpan, float]] = [{} for _ in docs]
    for half in (0, 1):
        found[half::2] = _spans_of(train(docs[1 - half :: 2]), docs[half::2])
    scale = fmean(
        own.get((entity.start, entity.end, entity.label_), 0.0)
        for doc, own in zip(docs, found, strict=True)
        for entity in doc.ents
    )
    sure, doubtful = (scale * share for share in _OF_A_LIST)
    for doc, own in zip(docs, found, strict=True):
        _add_spans(doc, own, sure, doubtful)
    return ListLabels(docs, as_written)


def label_by_model(
    nlp: Language, component: str, labelled: Sequence[Doc], raw: Sequence[Doc]
) -> list[Doc]:
    """A sample of the raw text, with the spans that a tagger of `labelled` is sure of."""
    room = min(_MOST_WORDS, _RAW_PER_LABELLED * sum(map(len, labelled)))
    known = {text_key(doc.text) for doc in _sentences(labelled)}
    docs = list(up_to((doc for doc in _sentences(raw) if text_key(doc.text) not in known), room))
    with lowest_threshold(nlp, component):
        found = _spans_of(nlp, docs)
    for doc, own in zip(docs, found, strict=True):
        _add_spans(doc, own, *_OF_A_MODEL)
    return docs


def _sentences(docs: Sequence[Doc]) -> Iterator[Doc]:
    """Each different sentence as a new Doc, in which no word is in a name."""
    seen = set()
    for doc in docs:
        for start, end in pairwise([*split_sentences(doc), len(doc)]):
            if (key := text_key(doc[start:end].text)) and key not in seen:
                seen.add(key)
                yield _plain_copy(doc[start:end])


def _plain_copy(tokens: Doc | Span) -> Doc:
    words, spaces = [token.text for token in tokens], [bool(token.whitespace_) for token in tokens]
    doc = Doc(tokens.vocab, words, spaces)
    doc.set_ents([])
    return doc


def _sample(matches: Mapping[Doc, Sequence[LabelledSpan]]) -> list[Doc]:
    """The sentences to learn from, in their order. A name's first sentences are worth the most."""
    uses: Counter[str] = Counter()
    ranks = {}
    for doc, own in matches.items():
        if names := {doc[start:end].text.lower() for start, end, _ in own}:
            ranks[doc] = min(uses[name] for name in names)
            uses.update(names)
    best = sorted(ranks, key=ranks.__getitem__)
    chosen = set(up_to(best, (1 - _UNMATCHED_SHARE) * _MOST_WORDS))
    words = sum(map(len, chosen))
    # A few matches would drown among many more sentences without one.
    room = max(_UNMATCHED_SHARE * _MOST_WORDS, min(2 * words, _MOST_WORDS - words))
    chosen.update(up_to((doc for doc in matches if doc not in ranks), room))
    return [doc for doc in matches if doc in chosen]


def _mark_matches(doc: Doc, matches: Sequence[LabelledSpan]) -> Doc:
    """Make entities of the matches. A stop word, or a part of a longer name, is left unknown."""
    words = [token for token in doc if token.is_alpha]
    # Capitals tell nothing in a heading.
    has_case = 3 * sum(token.is_lower for token in words) > len(words)
    matched = {token for start, end, _ in matches for token in range(start, end)}
    entities, unknown = [], []
    for start, end, label in matches:
        beside = [
            doc[i : i + 1]
            for i in (start - 1, end)
            if has_case and 0 < i < len(doc) and i not in matched and doc[i].is_title
        ]
        is_stop = end - start == 1 and doc[start].is_stop and not doc[start].is_upper
        if is_stop or (beside and not doc[start].is_lower):
            unknown += [doc[start:end], *beside]
        else:
            entities.append(Span(doc, start, end, label))
    _annotate(doc, entities, {token.i for span in unknown for token in span})
    return doc


def _spans_of(nlp: Language, docs: Sequence[Doc]) -> list[dict[LabelledSpan, float]]:
    """The spans of our tagger, with their confidences. A base pipeline's own have none."""
    records = predict_records(nlp, map(_plain_copy, docs), ner.TASK.name, progress=False)
    found = []
    for doc, record in zip(docs, records, strict=True):
        spans = [(doc.char_span(a.start, a.end, a.label), c) for a, c in record.found.items()]
        found.append({(s.start, s.end, s.label_): c for s, c in spans if s is not None and c})
    return found


def _add_spans(doc: Doc, found: dict[LabelledSpan, float], sure: float, doubtful: float) -> None:
    """The entities that the Doc has stay."""
    entities, unknown = list(doc.ents), {token.i for token in doc if not token.ent_iob}
    for (start, end, label), confidence in found.items():
        if confidence > sure and not any(token.ent_type for token in doc[start:end]):
            entities.append(Span(doc, start, end, label))
        elif confidence > doubtful:
            unknown.update(range(start, end))
    _annotate(doc, entities, unknown)


def _annotate(doc: Doc, entities: list[Span], unknown: set[int]) -> None:
    unknown = unknown - {token.i for entity in entities for token in entity}
    doc.set_ents(entities, missing=[doc[i : i + 1] for i in sorted(unknown)])
