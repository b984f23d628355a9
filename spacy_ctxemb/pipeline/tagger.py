"""The `ctxemb_tagger` component."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import minibatch
from spacy.vocab import Vocab
from thinc.types import Floats2d

from ..errors import CtxembError, check_choice, warn
from ..layers.bridge import Embedder
from ..layers.heads.crf_tagger import BestTags, CRFOptions, best_tags, tag_loss
from ..runtime.packing import starts_of
from ..text.sentences import Sequences
from ..text.tags import biluo_tags, numbers_of_biluo, span_labels
from .batching import sample_docs
from .confidence import register_confidence, store_span_confidences, store_token_confidences
from .gold import gold_tags
from .pieces import predict_in_pieces
from .targets import EntityTarget, TokenTarget, make_target
from .trainable import LabellingPipe

# At most its inverse of spans can begin at one token.
_LEAST_THRESHOLD = 0.01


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
        if not isinstance(model.attrs.get("options"), CRFOptions):
            raise CtxembError(
                f"The model of {name} must be spacy-ctxemb.CRFTagger.v1. Put {model.name} under "
                "it, as its tok2vec."
            )
        super().__init__(vocab, model, name, scorer)
        self.target = make_target(target, spans_key)
        if threshold is not None:
            if not _LEAST_THRESHOLD <= threshold < 1:
                raise CtxembError(
                    f"threshold must be at least {_LEAST_THRESHOLD} and below 1, not {threshold}."
                )
            if outside_penalty or isinstance(self.target, TokenTarget):
                raise CtxembError(
                    f"The `threshold` of {name} is for spans, and takes the place of "
                    "`outside_penalty`. Set it to null."
                )
        self.overwrite, self.outside_penalty, self.threshold = overwrite, outside_penalty, threshold
        self.score_attr, self.confidence = score_attr, confidence
        self._has_reported_crossing = False
        register_confidence(score_attr)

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
        if self.model.has_dim("nO") and not added:
            tags = self.model.attrs["tags"]
        self._initialize_model(tags, sample_docs(get_examples()))

    def initialize_with_tags(self, tags: Sequence[str], sample: list[Doc]) -> None:
        """Take another library's tag set, in its order and scheme."""
        for label in span_labels(tags) if isinstance(self.target, EntityTarget) else tags:
            if label and label not in self.labels:
                self._add_label(label)
        self._initialize_model(tags, sample)

    def _initialize_model(self, tags: Sequence[str], sample: list[Doc]) -> None:
        self.model.attrs["tags"] = list(tags)
        self.model.attrs["tags_are_biluo"] = isinstance(self.target, EntityTarget)
        self.model.initialize(X=sample)

    def _survey(self, examples: Iterable[Example]) -> set[str]:
        """Collect the labels, and report the gold spans that training cannot use."""
        labels: set[str] = set()
        crossing = dropped = 0
        for batch in minibatch(examples, 256):
            labels.update(label for eg in batch for label in self.target.labels(eg.reference))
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
        gold = gold_tags(self.target, examples, sequences)
        self._report_crossing(gold.crossing, "one batch")
        tags, is_spans = self.model.attrs["tags"], isinstance(self.target, EntityTarget)
        numbers = numbers_of_biluo(tags) if is_spans else {tag: i for i, tag in enumerate(tags)}
        numbers[""] = -1
        for tag in set(gold.tags) - numbers.keys():
            raise self._cannot_learn(tag[2:] if is_spans else tag)
        chosen = np.array([numbers[tag] for tag in gold.tags])[:, None]
        allowed = (chosen == np.arange(len(tags))) | (chosen == -1)
        return tag_loss(self.model, scores, sequences, allowed)

    def predict(self, docs: Iterable[Doc]) -> Prediction:
        docs = list(docs)
        sequences = self._cut(docs)
        if not len(sequences.rows):
            return Prediction(sequences, None)
        scores = predict_in_pieces(self.model, docs)
        best = best_tags(
            self.model, scores, sequences, self.outside_penalty, self.confidence, self.threshold
        )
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
                tag_keys = [self.vocab.strings.add(tag) for tag in self.model.attrs["tags"]]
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
        decode, firsts = self.model.attrs["options"].span_decoder, starts_of(lengths)
        tags = np.array(self.model.attrs["tags"], dtype=object)[best.tags].tolist()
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
