"""The `ctxemb_tagger` component."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from spacy.attrs import ORTH
from spacy.language import Language
from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import minibatch
from spacy.vocab import Vocab
from thinc.types import Floats2d

from ..errors import CtxembError, check_choice, warn
from ..layers.bridge import Embedder
from ..layers.heads.tagger_head import UNKNOWN_TAG, BestTags, Decoding, TaggerHead, TagTargets
from ..layers.options import find_options, options_of
from ..runtime.packing import Floats, Indices, starts_of
from ..text.sentences import Sequences
from ..text.tags import biluo_tags, numbers_of_biluo, span_labels, tags_for_label
from .batching import sample_docs
from .confidence import register_confidence, store_span_confidences, store_token_confidences
from .gold import gold_tags
from .soft_tags import get_soft_tags
from .targets import EntityTarget, TokenTarget, make_target
from .trainable import LabellingPipe


@dataclass(frozen=True)
class Prediction:
    """best: None when the batch has no word."""

    sequences: Sequences
    best: BestTags | None


class SequenceTagger(LabellingPipe):
    """Predicts entities, a span group, or a tag for each token."""

    def __init__(
        self,
        vocab: Vocab,
        model: Embedder,
        name: str = "ctxemb_tagger",
        *,
        target: str = "ents",
        spans_key: str = "sc",
        overwrite: bool = False,
        outside_penalty: float = 0.0,
        score_attr: str = "ctxemb_score",
        scorer: Callable[..., dict[str, Any]] | None = None,
        confidence: str = "marginal",
        threshold: float | None = None,
    ) -> None:
        check_choice("confidence", confidence, ("marginal", "flair"))
        if find_options(model, TaggerHead) is None:
            raise CtxembError(
                f"The model of {name} must be a tagger's head, such as spacy-ctxemb.CRFTagger.v1. "
                f"Put {model.name} under it, as its tok2vec."
            )
        super().__init__(vocab, model, name, scorer)
        self.target = make_target(target, spans_key)
        if threshold is not None:
            if not 0 <= threshold <= 1:
                raise CtxembError(f"threshold must be between 0 and 1, not {threshold}.")
            if outside_penalty or isinstance(self.target, TokenTarget):
                raise CtxembError(
                    f"The `threshold` of {name} is for spans, and takes the place of "
                    "`outside_penalty`. Set it to null."
                )
        self.overwrite, self.outside_penalty, self.threshold = overwrite, outside_penalty, threshold
        self.score_attr, self.confidence = score_attr, confidence
        self._has_reported_crossing = False
        register_confidence(score_attr)

    @property
    def tags(self) -> tuple[str, ...]:
        """The model's tags, in the order of its columns. Each label of spans has several."""
        return tuple(self.model.attrs.get("tags", ()))

    @property
    def _head(self) -> TaggerHead:
        return options_of(self.model, TaggerHead)

    def add_label(self, label: str) -> int:
        """Add a label, and return 1; or return 0 if the tagger has it already.

        A trained tagger keeps what it has learned, and predicts as before until it is updated.
        """
        if label in self.labels:
            return 0
        self._add_label(label)
        if tags := self.tags:
            try:
                self._initialize_model([*tags, *self._tags_for([label])], None)
            except CtxembError:
                self.cfg["labels"].pop()
                raise
        return 1

    def _tags_for(self, labels: Iterable[str]) -> list[str]:
        """The tags that a model which has some already needs for new labels."""
        if isinstance(self.target, TokenTarget):
            return list(labels)
        return [tag for label in labels for tag in tags_for_label(label, like=self.tags)]

    def _cannot_learn(self, label: str) -> CtxembError:
        return CtxembError(
            f"{self.name} has the labels {', '.join(self.labels)}, and cannot learn {label!r} "
            f"until you add it, with nlp.get_pipe({self.name!r}).add_label({label!r})."
        )

    def _add_label(self, label: str) -> int:
        if getattr(self.target, "attribute", None) == "pos" and label not in UNIVERSAL_TAGS:
            raise CtxembError(f"token.pos_ cannot hold {label!r}. Use target = 'tag'.")
        return super()._add_label(label)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: list[str] | None = None,
    ) -> None:
        """labels: as `spacy init labels` writes them. By default, those of the examples."""
        found = set(labels or ())
        if labels is None:
            found = self._survey(get_examples())
        for label in (added := sorted(found - set(self.labels))):
            self._add_label(label)
        if not self.labels:
            raise CtxembError(
                f"{self.name} found no labels in the training data's {self.target.description}. "
                "Check the component's `target` and the reader's `task` and `column`."
            )
        tags = biluo_tags(self.labels) if isinstance(self.target, EntityTarget) else self.labels
        if self.tags:
            tags = [*self.tags, *self._tags_for(added)]
        self._initialize_model(tags, sample_docs(get_examples()))

    def initialize_with_tags(self, tags: Sequence[str], sample: list[Doc]) -> None:
        """Take another library's tag set, in its order and scheme."""
        for label in span_labels(tags) if isinstance(self.target, EntityTarget) else tags:
            if label and label not in self.labels:
                self._add_label(label)
        self._initialize_model(tags, sample)

    def _initialize_model(self, tags: Sequence[str], sample: list[Doc] | None) -> None:
        former, self.model.attrs["tags"] = list(self.tags), list(tags)
        self.model.attrs["tags_are_biluo"] = isinstance(self.target, EntityTarget)
        try:
            self.model.initialize(X=sample)
        except CtxembError:
            self.model.attrs["tags"] = former
            raise

    def _survey(self, examples: Iterable[Example]) -> set[str]:
        """Collect the labels, and report the gold spans that training cannot use."""
        labels: set[str] = set()
        crossing = dropped = 0
        for batch in minibatch(examples, 256):
            labels.update(label for eg in batch for label in self._labels_in(eg.reference))
            if isinstance(self.target, EntityTarget):
                gold = gold_tags(self.target, batch, self._cut([eg.predicted for eg in batch]))
                crossing, dropped = crossing + gold.crossing, dropped + gold.dropped
        self._report_crossing(crossing, "the training data")
        if dropped:
            warn(
                f"{self.name}: {dropped} gold spans overlap a longer one or do not fit the tokens, "
                "and count as missing annotation. For overlapping spans, use spaCy's spancat."
            )
        return labels

    def _labels_in(self, reference: Doc) -> list[str]:
        labels = list(self.target.labels(reference))
        if (soft := get_soft_tags(reference)) is not None:
            labels += span_labels(soft.tags) if isinstance(self.target, EntityTarget) else soft.tags
        return labels

    def _report_crossing(self, count: int, place: str) -> None:
        if count and not self._has_reported_crossing:
            self._has_reported_crossing = True
            warn(
                f"{self.name}: {count} gold spans in {place} cross a sentence boundary, and count "
                "as missing annotation. Mend the boundaries, or set context = 'doc'."
            )

    def get_loss(
        self, examples: Iterable[Example], scores: Sequence[Floats2d]
    ) -> tuple[float, list[Floats2d]]:
        examples = list(examples)
        sequences = self._cut([example.predicted for example in examples])
        if not len(sequences.rows):
            return 0.0, [array * 0 for array in scores]
        gold = TagTargets(self._gold(examples, sequences), self._soft_gold(examples, sequences))
        return self._head.loss(self.model, scores, sequences, gold)

    def _gold(self, examples: Sequence[Example], sequences: Sequences) -> Indices:
        """(words,): the number of each word's gold tag."""
        gold = gold_tags(self.target, examples, sequences)
        self._report_crossing(gold.crossing, "one batch")
        return self._numbers_of(gold.tags)

    def _soft_gold(self, examples: Sequence[Example], sequences: Sequences) -> Floats | None:
        """(words, tags): a teacher's probabilities, with zeros in the examples that have none."""
        found = [get_soft_tags(example.reference) for example in examples]
        if not any(found):
            return None
        arrays = [np.zeros((len(example), len(self.tags)), np.float32) for example in examples]
        columns_of = cache(self._numbers_of)
        for example, soft, array in zip(examples, found, arrays, strict=True):
            if soft and np.array_equal(example.x.to_array(ORTH), example.y.to_array(ORTH)):
                columns = columns_of(tuple(soft.tags))
                # In a scheme with fewer tags than BILUO, several columns add up in one.
                known = columns != UNKNOWN_TAG
                np.add.at(array.T, columns[known], soft.probabilities.T[known].astype(np.float32))
        return np.concatenate(arrays)[sequences.rows]

    def _numbers_of(self, tags: Sequence[str]) -> Indices:
        """The model's column for each tag, or `UNKNOWN_TAG` for the empty string."""
        is_spans, own = isinstance(self.target, EntityTarget), self.tags
        numbers = numbers_of_biluo(own) if is_spans else {}
        numbers |= {tag: number for number, tag in enumerate(own)} | {"": UNKNOWN_TAG}
        for tag in set(tags) - numbers.keys():
            raise self._cannot_learn(tag[2:] if is_spans else tag)
        return np.array([numbers[tag] for tag in tags], dtype=np.int64)

    def tag_probabilities(self, docs: Iterable[Doc]) -> list[Floats]:
        """For each Doc, (tokens, tags): the probability that each token has each of `self.tags`.

        White space gets zeros. The Docs are not changed.
        """
        docs = list(docs)
        sequences = self._cut(docs)
        found = np.zeros((sum(map(len, docs)), len(self.tags)), np.float32)
        if len(sequences.rows):
            scores = self._predict_scores(docs)
            found[sequences.rows] = self._head.marginals(self.model, scores, sequences)
        return [found[tokens].copy() for tokens in _token_slices(docs)]

    def gold_tag_numbers(self, examples: Iterable[Example]) -> list[Indices]:
        """For each example, (tokens,): each gold tag's place in `self.tags`, or -1 for none."""
        examples = list(examples)
        docs = [example.predicted for example in examples]
        sequences, found = self._cut(docs), np.full(sum(map(len, docs)), UNKNOWN_TAG)
        if len(sequences.rows):
            found[sequences.rows] = self._gold(examples, sequences)
        return [found[tokens] for tokens in _token_slices(docs)]

    def gold_log_probabilities(self, examples: Iterable[Example]) -> list[float]:
        """For each example, the log probability that the model gives to all of its gold labels."""
        examples = list(examples)
        docs = [example.predicted for example in examples]
        sequences = self._cut(docs)
        if not len(sequences.rows):
            return [0.0] * len(docs)
        scores, gold = self._predict_scores(docs), self._gold(examples, sequences)
        by_sentence = self._head.log_likelihoods(self.model, scores, sequences, gold)
        firsts = sequences.rows[starts_of(sequences.lengths)]
        owners = np.cumsum([len(doc) for doc in docs]).searchsorted(firsts, side="right")
        return list(map(float, np.bincount(owners, by_sentence, minlength=len(docs))))

    def predict(self, docs: Iterable[Doc]) -> Prediction:
        docs = list(docs)
        sequences = self._cut(docs)
        if not len(sequences.rows):
            return Prediction(sequences, None)
        how = Decoding(self.outside_penalty, self.confidence, self.threshold)
        best = self._head.decode(self.model, self._predict_scores(docs), sequences, how)
        return Prediction(sequences, best)

    def set_annotations(self, docs: Iterable[Doc], scores: Prediction) -> None:
        register_confidence(self.score_attr)  # An unpickled component has not run `__init__`.
        docs, rows, best = list(docs), scores.sequences.rows, scores.best
        edges = np.cumsum([0, *map(len, docs)])
        confidences = np.full(edges[-1], np.nan, dtype=np.float32)
        if best is not None:
            confidences[rows] = best.probabilities
        if isinstance(self.target, TokenTarget):
            keys = np.zeros(edges[-1], dtype=np.uint64)
            if best is not None:
                tag_keys = [self.vocab.strings.add(tag) for tag in self.tags]
                keys[rows] = np.array(tag_keys, dtype=np.uint64)[best.tags]
        else:
            found = self._scored_spans(docs, edges, scores)
        for number, doc in enumerate(docs):
            tokens = slice(edges[number], edges[number + 1])
            if isinstance(self.target, TokenTarget):
                ours = self.target.write(doc, keys[tokens], overwrite=self.overwrite)
            else:
                spans, ours = self.target.write(doc, list(found[number]), overwrite=self.overwrite)
                scored = [(span, found[number][span]) for span in spans]
                store_span_confidences(self.score_attr, self.name, scored)
            own_confidences = np.where(ours, confidences[tokens], np.nan)
            store_token_confidences(self.score_attr, self.name, doc, own_confidences)

    def _scored_spans(
        self, docs: Sequence[Doc], edges: np.ndarray, prediction: Prediction
    ) -> list[dict[Span, float]]:
        """For each Doc, its spans with the probability of each one's whole run of tags."""
        found: list[dict[Span, float]] = [{} for _ in docs]
        if (best := prediction.best) is None:
            return found
        rows, lengths = prediction.sequences.rows, prediction.sequences.lengths
        decode, firsts = self._head.span_decoder, starts_of(lengths)
        tags = np.array(self.tags, dtype=object)[best.tags].tolist()
        owners = edges.searchsorted(rows[firsts], side="right") - 1
        for first, length, owner in zip(
            *map(np.ndarray.tolist, (firsts, lengths, owners)), strict=True
        ):
            for start, end, label in decode(tags[first : first + length]):
                start, last = first + start, first + end - 1
                score = best.probabilities[start] * best.conditionals[start + 1 : last + 1].prod()
                if self.confidence == "flair":
                    score = best.probabilities[start : last + 1].mean()
                bounds = rows[start] - edges[owner], rows[last] - edges[owner] + 1
                found[owner][Span(docs[owner], *bounds, label)] = float(score)
        return found

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        if self.scorer is not None:
            return super().score(examples, **kwargs)
        return self.target.score(list(examples), self.labels)


def _token_slices(docs: Sequence[Doc]) -> list[slice]:
    """Where each Doc's tokens lie among those of the batch."""
    return [slice(*edges) for edges in pairwise(accumulate(map(len, docs), initial=0))]
