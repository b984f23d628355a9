"""The `ctxemb_tagger` component, which labels entities, other spans, or each token.

Its model scores the tags, its head (`TaggerHead`) chooses among them, and its target (`targets.py`)
reads the gold labels and writes the result to the Doc. For `nlp(text)`, spaCy calls `predict` and
then `set_annotations`. Batching and `update` are in the base class, in `trainable.py`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import minibatch
from spacy.vocab import Vocab
from thinc.types import Floats2d

from ..errors import CtxembError, check_choice, check_rates, warn
from ..layers.bridge import Embedder
from ..layers.heads.tagger_head import UNKNOWN_TAG, BestTags, Decoding, TaggerHead, TagTargets
from ..layers.options import find_options, options_of
from ..predict.packing import Floats, Indices, slices_of, starts_of
from ..text.lines import item_starts
from ..text.sentences import DocBatch, Sequences, owners_of, token_edges, word_rows
from ..text.tags import biluo_tags, numbers_of_biluo, span_labels, tags_for_label
from .batching import sample_docs
from .confidence import (
    register_confidence,
    scored_spans,
    store_span_confidences,
    store_token_confidences,
)
from .gold import gold_tags
from .soft_tags import get_soft_tags, soft_targets
from .targets import EntityTarget, Mask, TokenTarget, make_target
from .text_styles import multiline_labels, tags_within_a_line, with_commas, with_varied_case
from .trainable import LabellingPipe
from .word_lists import LEAST_CONFIDENCE, ListVote, get_list_vote


@dataclass(frozen=True)
class Prediction:
    """What `predict` gives to `set_annotations`. best: None when the batch has no word."""

    sequences: Sequences
    best: BestTags | None


class SequenceTagger(LabellingPipe):
    """Predicts entities, a span group, or a tag for each token.

    vary_case: the share of the training Docs that are read in another letter case.
    split_lines: a span ends with its line in a list, an address or a signature. The exception is a
        label whose spans run across such lines in the training data.
    """

    def __init__(
        self,
        vocab: Vocab,
        model: Embedder,
        name: str = "ctxemb_tagger",
        *,
        target: str = "ents",
        spans_key: str = "sc",
        overwrite: bool | None = None,
        outside_penalty: float = 0.0,
        score_attr: str = "ctxemb_score",
        scorer: Callable[..., dict[str, Any]] | None = None,
        confidence: str = "marginal",
        threshold: float | None = None,
        vary_case: float = 0.0,
        split_lines: bool = False,
    ) -> None:
        check_rates(vary_case=vary_case)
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
        if overwrite is None:
            # An earlier tagger leaves no token without a tag, so ours would have no effect.
            overwrite = isinstance(self.target, TokenTarget)
        self.overwrite, self.outside_penalty, self.threshold = overwrite, outside_penalty, threshold
        self.score_attr, self.confidence = score_attr, confidence
        self.vary_case = vary_case
        self.split_lines = split_lines and isinstance(self.target, EntityTarget)
        self._has_reported_crossing = False
        # The spans of each label in the training data. The words in no span count under "".
        self._label_counts: Counter[str] = Counter()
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
        """Collect the labels, and build the model's weights. Weights that it has are kept.

        labels: as `spacy init labels` writes them. By default, those of the examples.
        """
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
        is_new = not self.tags
        self._initialize_model(tags, sample := sample_docs(get_examples()))
        if is_new and isinstance(self.target, EntityTarget):
            references = (example.reference for example in islice(get_examples(), len(sample)))
            masks = [self.target.annotation(reference)[1] for reference in references]
            if words := sum(map(len, masks)):
                self._head.expect_outside(self.model, sum(map(np.sum, masks)) / words)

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
        self._label_counts.clear()
        for batch in minibatch(examples, 256):  # type: ignore[no-untyped-call]
            labels.update(label for eg in batch for label in self._labels_in(eg.reference))
            if isinstance(self.target, EntityTarget):
                gold = gold_tags(self.target, batch, self._cut([eg.predicted for eg in batch]))
                crossing, dropped = crossing + gold.crossing, dropped + gold.dropped
                openers = (tag for tag in gold.tags if tag.startswith(("O", "B", "U")))
                self._label_counts.update(tag[2:] for tag in openers)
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
        """The mean loss of a sentence, and its gradient for the model's output, `scores`."""
        examples = list(examples)
        sequences = self._cut([example.predicted for example in examples])
        if not len(sequences.rows):
            return 0.0, [array * 0 for array in scores]
        soft = soft_targets(examples, len(self.tags), self._numbers_of)
        gold = TagTargets(
            self._gold(examples, sequences),
            None if soft is None else soft[sequences.rows],
            self._tag_counts(),
        )
        return self._head.loss(self.model, scores, sequences, gold)

    def _tag_counts(self) -> Indices | None:
        if not self._label_counts:
            return None
        return np.array([self._label_counts[tag[2:]] for tag in self.tags])

    def _training_input(self, examples: list[Example]) -> DocBatch:
        docs = [example.predicted for example in examples]
        if self.split_lines and isinstance(self.target, EntityTarget):
            starts = [item_starts(doc) for doc in docs]
            for label in multiline_labels(self.target, examples, starts):
                if label not in self.cfg.setdefault("multiline_labels", []):
                    self.cfg["multiline_labels"].append(label)
            docs = with_commas(self.model, docs, starts)
        return DocBatch(with_varied_case(self.model, docs, self.vary_case))

    def _predict_scores(self, docs: list[Doc]) -> list[Floats2d]:
        has_lines = self.split_lines and len(word_rows(docs)) < sum(map(len, docs))
        starts = [item_starts(doc) for doc in docs] if has_lines else []
        scores = super()._predict_scores(with_commas(self.model, docs, starts))
        if any(starts):
            tags = tags_within_a_line(self.tags, self.cfg.get("multiline_labels", ()))
            for array, own in zip(scores, starts, strict=True):
                self._head.forbid(array, own, tags)
        return scores

    def _gold(self, examples: Sequence[Example], sequences: Sequences) -> Indices:
        """(words,): the number of each word's gold tag."""
        gold = gold_tags(self.target, examples, sequences)
        self._report_crossing(gold.crossing, "one batch")
        return self._numbers_of(gold.tags)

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
        docs = DocBatch(docs)
        return self._marginals(docs, self._predict_scores(docs))

    def annotate_with_probabilities(self, docs: Iterable[Doc]) -> list[Floats]:
        """Annotate the Docs and return their `tag_probabilities`, from one run of the model."""
        docs = DocBatch(docs)
        scores = self._predict_scores(docs)
        self.set_annotations(docs, self._decode(docs, scores))
        return self._marginals(docs, scores)

    def _marginals(self, docs: list[Doc], scores: list[Floats2d]) -> list[Floats]:
        sequences = self._cut(docs)
        found = np.zeros((sum(map(len, docs)), len(self.tags)), np.float32)
        if len(sequences.rows):
            found[sequences.rows] = self._head.marginals(self.model, scores, sequences)
        return [found[tokens].copy() for tokens in slices_of(map(len, docs))]

    def gold_tag_numbers(self, examples: Iterable[Example]) -> list[Indices]:
        """For each example, (tokens,): each gold tag's place in `self.tags`, or -1 for none."""
        examples = list(examples)
        docs = DocBatch(example.predicted for example in examples)
        sequences, found = self._cut(docs), np.full(sum(map(len, docs)), UNKNOWN_TAG)
        if len(sequences.rows):
            found[sequences.rows] = self._gold(examples, sequences)
        return [found[tokens] for tokens in slices_of(map(len, docs))]

    def gold_log_probabilities(self, examples: Iterable[Example]) -> list[float]:
        """For each example, the log probability that the model gives to all of its gold labels."""
        examples = list(examples)
        docs = DocBatch(example.predicted for example in examples)
        sequences = self._cut(docs)
        if not len(sequences.rows):
            return [0.0] * len(docs)
        scores, gold = self._predict_scores(docs), self._gold(examples, sequences)
        by_sentence = self._head.log_likelihoods(self.model, scores, sequences, gold)
        owners = owners_of(sequences.rows[starts_of(sequences.lengths)], token_edges(docs))
        return list(map(float, np.bincount(owners, by_sentence, minlength=len(docs))))

    def predict(self, docs: Iterable[Doc]) -> Prediction:
        """Choose a tag for each word, without changing the Docs."""
        docs = DocBatch(docs)
        return self._decode(docs, self._predict_scores(docs))

    def _decode(self, docs: list[Doc], scores: list[Floats2d]) -> Prediction:
        sequences = self._cut(docs)
        if not len(sequences.rows):
            return Prediction(sequences, None)
        threshold = self.threshold
        if threshold is not None and self._list_vote():
            threshold = min(threshold, LEAST_CONFIDENCE)  # The list may lift such a span above it.
        how = Decoding(self.outside_penalty, self.confidence, threshold)
        return Prediction(sequences, self._head.decode(self.model, scores, sequences, how))

    def _list_vote(self) -> ListVote | None:
        vote = get_list_vote(self)
        return vote if vote and vote.weight else None

    def set_annotations(self, docs: Iterable[Doc], scores: Prediction) -> None:
        """Write the tags or spans that `predict` found, and their confidences."""
        register_confidence(self.score_attr)  # An unpickled component has not run `__init__`.
        docs = list(docs)
        if isinstance(self.target, TokenTarget):
            written = self._write_tags(self.target, docs, scores)
        else:
            written = self._write_spans(self.target, docs, scores)
        confidences = np.full(sum(map(len, docs)), np.nan, dtype=np.float32)
        if scores.best is not None:
            confidences[scores.sequences.rows] = scores.best.probabilities
            confidences[~np.concatenate(written)] = np.nan
        for doc, tokens in zip(docs, slices_of(map(len, docs)), strict=True):
            store_token_confidences(self.score_attr, self.name, doc, confidences[tokens].copy())

    def _write_tags(self, target: TokenTarget, docs: list[Doc], found: Prediction) -> list[Mask]:
        """Returns, for each Doc, the tokens that carry this component's answer."""
        keys = np.zeros(sum(map(len, docs)), dtype=np.uint64)
        if found.best is not None:
            tag_keys = np.array([self.vocab.strings.add(tag) for tag in self.tags], np.uint64)
            keys[found.sequences.rows] = tag_keys[found.best.tags]
        pairs = zip(docs, slices_of(map(len, docs)), strict=True)
        return [target.write(doc, keys[own], overwrite=self.overwrite) for doc, own in pairs]

    def _write_spans(self, target: EntityTarget, docs: list[Doc], found: Prediction) -> list[Mask]:
        """The same for spans, whose confidences are stored here."""
        by_doc: Iterable[dict[Span, float]] = [{} for _ in docs]
        if found.best is not None:
            decode = self._head.span_decoder
            by_doc = scored_spans(
                docs, found.sequences, found.best, self.tags, decode, self.confidence
            )
        if self.threshold is not None and (vote := self._list_vote()):
            by_doc = [vote.cast(*pair, self.threshold) for pair in zip(docs, by_doc, strict=True)]
        written = []
        for doc, scores in zip(docs, by_doc, strict=True):
            spans, ours = target.write(doc, list(scores), overwrite=self.overwrite)
            kept = scores if len(spans) == len(scores) else {span: scores[span] for span in spans}
            store_span_confidences(self.score_attr, self.name, kept.items())
            written.append(ours)
        return written

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        """Score the predictions, with the config's `scorer` or else the target's usual one."""
        if self.scorer is not None:
            return dict(super().score(examples, **kwargs))
        return self.target.score(list(examples), self.labels)
