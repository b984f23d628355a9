"""The `ctxemb_spancat` component, which finds spans of any length that may nest or overlap."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Span, SpanGroup
from spacy.training import Example
from spacy.vocab import Vocab
from thinc.types import Floats2d

from ..errors import CtxembError, check_rates, warn
from ..layers.bridge import Embedder, join_arrays, on_host
from ..layers.heads.nested_crf import NestedCRFOptions, nested_loss, span_probabilities
from ..layers.heads.word_features import loss_and_gradient
from ..layers.shim import network_of, shim_of
from ..text.sentences import DocBatch, word_rows
from ..text.tags import OUTSIDE, biluo_tags, tags_for_span
from .batching import sample_docs
from .confidence import register_confidence, store_span_confidences
from .gold import WordPlaces, aligned_spans
from .targets import Mask, SpanGroupTarget
from .trainable import LabellingPipe, require_model

# Each level costs a CRF's time, so one that holds less than this share of the spans is left out.
_LEAST_SHARE = 0.002


class NestedSpanTagger(LabellingPipe):
    """Writes spans to `doc.spans[spans_key]`, with their probabilities in its attr "scores".

    threshold: how likely a span must be to be kept.
    """

    def __init__(
        self,
        vocab: Vocab,
        model: Embedder,
        name: str = "ctxemb_spancat",
        *,
        spans_key: str = "sc",
        threshold: float = 0.4,
        score_attr: str = "ctxemb_score",
        scorer: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        self._options = require_model(name, model, NestedCRFOptions, "spacy-ctxemb.NestedCRF.v1")
        check_rates(threshold=threshold)
        super().__init__(vocab, model, name, scorer)
        self.key, self.threshold, self.score_attr = spans_key, threshold, score_attr
        self._target = SpanGroupTarget(spans_key)
        register_confidence(score_attr)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: list[str] | None = None,
    ) -> None:
        """Collect the labels of each level, and build the model's weights."""
        found: dict[int, list[str]] = {0: [*self.labels, *(labels or ())]}
        words, covered = 0, Counter[int]()
        for example in get_examples():
            words += len(example.reference)
            for span, level in _with_levels(self._target.annotation(example.reference)[0]):
                found.setdefault(level, []).append(span.label_)
                covered[level] += len(span)
        if not (total := sum(map(len, found.values()))):
            raise CtxembError(
                f"{self.name} found no spans in the training data's {self._target.description}. "
                "Check that the reader's `task` is 'spancat'."
            )
        for label in sorted({label for own in found.values() for label in own}):
            self.add_label(label)
        depth = next(n for n in count(1) if len(found.get(n, ())) < _LEAST_SHARE * total)
        if lost := sum(len(own) for level, own in found.items() if level >= depth):
            warn(
                f"{self.name}: {lost:,} of {total:,} spans lie more than {depth} deep, which is "
                "too few to learn that level from. They are left out."
            )
        self._options.shape["tags"] = [biluo_tags(sorted(set(found[n]))) for n in range(depth)]
        is_new = not shim_of(self.model).is_built
        self.model.initialize(X=sample_docs(get_examples()))
        if is_new:
            for level, head in enumerate(network_of(self.model, is_train=True).heads):
                head.expect_outside(1 - covered[level] / max(words, 1))

    def get_loss(
        self, examples: Iterable[Example], scores: Sequence[Floats2d]
    ) -> tuple[float, list[Floats2d]]:
        """The mean loss of a sentence, and its gradient for the model's output, `scores`."""
        examples = list(examples)
        docs = DocBatch(example.predicted for example in examples)
        words, lengths = WordPlaces(docs), self._cut(docs).lengths
        sentences = np.repeat(np.arange(len(lengths)), lengths)
        gold = np.full((len(shim_of(self.model).spec["tags"]), len(words.rows)), "", object)
        for number, example in enumerate(examples):
            gold[:, words.of_doc(number)] = np.where(self._is_annotated(example), OUTSIDE, "")
            spans = aligned_spans(example, self._target.annotation(example.reference)[0])
            for span, level in _with_levels(spans):
                if span.label_ not in self.labels:
                    raise self._cannot_learn(span.label_)
                if level >= len(gold) or not (place := words.of(number, span)):
                    continue
                if sentences[place.start] == sentences[place[-1]]:
                    gold[level, place] = tags_for_span(span.label_, len(place))
                else:
                    gold[level, place] = ""
                    warn(
                        f"{self.name}: some gold spans cross a sentence boundary, and count as "
                        "missing annotation. Mend the boundaries, or set context = 'doc'."
                    )
        compute_loss = partial(nested_loss, self.model, lengths=lengths, gold=gold.tolist())
        return loss_and_gradient(self.model, scores, words.rows, compute_loss)

    def _is_annotated(self, example: Example) -> Mask:
        """(words,): whether a word that is in no gold span is known to be in none.

        The readers mark the tokens of a span that they cannot use as missing in `doc.ents`.
        """
        doc, reference = example.predicted, example.reference
        is_known = np.full(len(doc), self.key in reference.spans)
        if reference.has_annotation("ENT_IOB"):
            is_known = np.array(list(map(bool, example.get_aligned("ENT_IOB"))), bool)
        return is_known[word_rows([doc])]

    def predict(self, docs: Iterable[Doc]) -> list[dict[Span, float]]:
        """Each Doc's spans with their probabilities, in the text's order. No Doc is changed."""
        docs = DocBatch(docs)
        found: list[dict[Span, float]] = [{} for _ in docs]
        if not len((words := WordPlaces(docs)).rows):
            return found
        scores = on_host(join_arrays(self.model, self._predict_scores(docs)))[words.rows]
        chances = span_probabilities(self.model, scores, self._cut(docs).lengths)
        for start, end, label in sorted(chances, key=lambda span: (span[0], -span[1], span[2])):
            if (chance := chances[start, end, label]) > self.threshold:
                number = words.owner(start)
                found[number][words.span(number, start, end, label)] = chance
        return found

    def set_annotations(self, docs: Iterable[Doc], scores: list[dict[Span, float]]) -> None:
        """Replace each Doc's span group, as spaCy's `spancat` does."""
        register_confidence(self.score_attr)  # An unpickled component has not run `__init__`.
        for doc, spans in zip(docs, scores, strict=True):
            attrs = {"scores": np.array(list(spans.values()), np.float32)}
            doc.spans[self.key] = SpanGroup(doc, name=self.key, spans=list(spans), attrs=attrs)
            store_span_confidences(self.score_attr, self.name, spans.items())

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        """Score the spans with the config's `scorer`, or else as spaCy's `spancat` does."""
        if self.scorer is not None:
            return dict(super().score(examples, **{"spans_key": self.key, **kwargs}))
        return self._target.score(list(examples), self.labels)


def _with_levels(spans: Iterable[Span]) -> list[tuple[Span, int]]:
    """Each distinct span with the first level, from 0, that has room. Outer spans go first."""
    distinct = {(span.start, -span.end, span.label_): span for span in spans if len(span)}
    placed, ends = [], list[int]()
    for _, span in sorted(distinct.items(), key=lambda item: item[0]):
        level = next((n for n, end in enumerate(ends) if end <= span.start), len(ends))
        ends[level : level + 1] = [span.end]
        placed.append((span, level))
    return placed
