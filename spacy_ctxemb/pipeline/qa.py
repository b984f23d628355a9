"""The `ctxemb_qa` component, which finds the answer to a question in its context."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.vocab import Vocab
from thinc.types import Floats2d

from ..errors import CtxembError, check_sizes, warn
from ..io.extras import Tensor, torch
from ..layers.bridge import Embedder, check_listeners
from ..layers.heads.text_pair import MOST_QUESTION_WORDS, BiDAFOptions, word_matches
from ..layers.heads.word_features import copy_to_host, loss_and_gradient
from ..layers.options import reach_of
from ..layers.shim import network_of
from ..predict.packing import Indices
from ..text.pairs import join_pair, pair_lengths, texts_of
from ..text.pieces import PIECE_CHARACTERS, Pieces
from ..text.sentences import DocBatch, word_rows
from ..text.span_groups import ANSWER_KEY, ANSWER_LABEL
from ..training.span_scorers import score_answers
from .batching import characters_in, sample_docs
from .confidence import register_confidence, store_span_confidences
from .gold import WordPlaces, aligned_spans
from .trainable import LabellingPipe, require_model

if TYPE_CHECKING:
    from ..nn.heads.bidaf import AnswerScores

# The label of a component that has seen questions without an answer, and so may give none.
NO_ANSWER = "no answer"


class QuestionAnswerer(LabellingPipe):
    """Writes the likeliest answers to `doc.spans["answer"]`, the best first.

    The Doc is a pair of a question and its context. The group is empty if there is no answer.
    top: the most answers to give. They do not overlap.
    """

    def __init__(
        self,
        vocab: Vocab,
        model: Embedder,
        name: str = "ctxemb_qa",
        *,
        top: int = 3,
        score_attr: str = "ctxemb_score",
        scorer: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        self._options = require_model(name, model, BiDAFOptions, "spacy-ctxemb.BiDAF.v1")
        check_sizes(top=top)
        super().__init__(vocab, model, name, scorer or score_answers)
        self.top, self.score_attr = top, score_attr
        register_confidence(score_attr)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: list[str] | None = None,
    ) -> None:
        """Note whether some questions have no answer, and build the model's weights."""
        groups = (example.reference.spans.get(ANSWER_KEY) for example in get_examples())
        found = {ANSWER_LABEL if len(each) else NO_ANSWER for each in groups if each is not None}
        for label in sorted(found.union(labels or ()).difference(self.labels)):
            self._add_label(label)
        if ANSWER_LABEL not in self.labels:
            raise CtxembError(
                f"{self.name} found no answers in the training data's doc.spans[{ANSWER_KEY!r}]. "
                "Check that the reader's `task` is 'qa'."
            )
        self.model.initialize(X=sample_docs(get_examples()))

    def get_loss(
        self, examples: Iterable[Example], scores: Sequence[Floats2d]
    ) -> tuple[float, list[Floats2d]]:
        """The mean loss of a question, and its gradient for the model's output, `scores`."""
        filled = [example for example in examples if len(example.predicted)]
        docs = DocBatch(example.predicted for example in filled)

        def compute_loss(features: Tensor) -> Tensor | None:
            losses = []
            for example, own in zip(filled, self._score(docs, features, True), strict=True):
                if right := self._gold_scores(example, own):
                    losses.append(own.log_partition() - torch.stack(right).logsumexp(dim=0))
            return torch.stack(losses).mean() if losses else None

        return loss_and_gradient(self.model, scores, word_rows(docs), compute_loss)

    def _gold_scores(self, example: Example, scores: "AnswerScores") -> list[Tensor]:
        """The score of each right answer. There are none if the example is not annotated."""
        if (gold := example.reference.spans.get(ANSWER_KEY)) is None:
            return []
        if not len(gold):
            if NO_ANSWER not in self.labels:
                self._add_label(NO_ANSWER)
            return [scores.none]
        words = WordPlaces([example.predicted])
        first = words.of(0, texts_of(example.predicted)[1]).start
        places = dict.fromkeys(words.of(0, span) for span in aligned_spans(example, gold))
        if not (inside := [place for place in places if place and place.start >= first]):
            warn(f"{self.name}: some answers lie outside their context, and are not learned.")
        return [scores.starts[at.start - first] + scores.ends[at[-1] - first] for at in inside]

    def _score(self, docs: Sequence[Doc], features: Tensor, is_train: bool) -> list["AnswerScores"]:
        lengths, network = _question_and_context_lengths(docs), network_of(self.model, is_train)
        matches = torch.as_tensor(word_matches(docs, lengths), device=features.device)
        dropout = self._options.dropout if is_train else 0.0
        return list(
            network.score_contexts(features, matches, lengths, self._options.window, dropout)
        )

    def predict(self, docs: Iterable[Doc]) -> list[dict[Span, float]]:
        """Each Doc's answers with their probabilities, the best first. No Doc is changed."""
        docs = list(docs)
        _question_and_context_lengths(docs)
        check_listeners(self.model, docs)
        filled, can_cut = list(filter(len, docs)), reach_of(self.model) != "doc"
        long = {id(doc) for doc in docs if can_cut and characters_in(doc) > PIECE_CHARACTERS}
        with torch.no_grad():
            short = iter(self._read([doc for doc in filled if id(doc) not in long]))
            found = [self._read_long(doc) if id(doc) in long else next(short) for doc in filled]
        scores = iter(copy_to_host(found))
        return [self._best_answers(doc, next(scores)) if len(doc) else {} for doc in docs]

    def _read(self, docs: Sequence[Doc]) -> list["AnswerScores"]:
        if not (batch := DocBatch(docs)):
            return []
        return self._score(batch, self._word_features(batch, self.model.predict(batch)), False)

    def _read_long(self, doc: Doc) -> "AnswerScores":
        """Each piece of a long context is read by itself, beside the question."""
        question, context = (text.as_doc() for text in texts_of(doc))
        pieces = Pieces(context, cut_sentences=True)
        filled = (piece for piece in map(pieces.doc, range(len(pieces))) if len(word_rows([piece])))
        parts = [self._read([join_pair(question, piece)])[0] for piece in filled]
        starts, ends, none = zip(*parts, strict=True)
        return type(parts[0])(torch.cat(starts), torch.cat(ends), torch.stack(none).min())

    def _best_answers(self, doc: Doc, scores: "AnswerScores") -> dict[Span, float]:
        if NO_ANSWER not in self.labels:
            scores.none.fill_(-math.inf)
        words, total = WordPlaces([doc]), scores.log_partition()
        offset = words.of(0, texts_of(doc)[1]).start
        answers: dict[Span, float] = {}
        # The next answer is the best span in the stretches that the earlier ones leave.
        stretches = [(0, len(scores.starts))]
        while stretches and len(answers) < self.top:
            score, start, end, stretch = max(map(scores.best_span, stretches))
            if not answers and scores.none > score:
                break
            span = words.span(0, offset + start, offset + end, ANSWER_LABEL)
            answers[span] = min(math.exp(score - total), 1.0)
            stretches.remove(stretch)
            stretches += [(a, b) for a, b in ((stretch[0], start), (end, stretch[1])) if a < b]
        return answers

    def set_annotations(self, docs: Iterable[Doc], scores: list[dict[Span, float]]) -> None:
        """Write the answers, and their probabilities."""
        register_confidence(self.score_attr)  # An unpickled component has not run `__init__`.
        for doc, answers in zip(docs, scores, strict=True):
            doc.spans[ANSWER_KEY] = list(answers)
            store_span_confidences(self.score_attr, self.name, answers.items())


def _question_and_context_lengths(docs: Sequence[Doc]) -> Indices:
    """(Docs, 2), in words. It refuses Docs that are not pairs, and questions that are too long."""
    lengths = pair_lengths(docs)
    if (longest := lengths[:, 0].max(initial=0)) > MOST_QUESTION_WORDS:
        raise CtxembError(
            f"A question has {longest:,} words, and {MOST_QUESTION_WORDS:,} are the most. In a "
            "pair, the question comes first and its context second."
        )
    return lengths
