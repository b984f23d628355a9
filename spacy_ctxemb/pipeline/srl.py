"""The `ctxemb_srl` component, which labels semantic roles: who did what to whom."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.util import filter_spans
from spacy.vocab import Vocab
from thinc.types import Floats2d

from ..errors import CtxembError, warn
from ..io.extras import Tensor
from ..layers.bridge import Embedder, on_host
from ..layers.heads.sentence_network import SentenceNetworkOptions
from ..layers.heads.word_features import loss_and_gradient
from ..layers.shim import network_of
from ..predict.packing import starts_of
from ..text.sentences import DocBatch, Sequences
from ..text.span_groups import PREDICATE, SRL_KEY, Frame, group_frames
from ..text.tags import OUTSIDE, biluo_tags, spans_from_tags, tags_for_span
from ..training.span_scorers import score_frames
from .batching import sample_docs
from .extensions import register_getter
from .gold import WordPlaces, aligned_spans
from .trainable import LabellingPipe, require_model

if TYPE_CHECKING:
    from ..nn.heads.sentence_network import Scopes


class RoleLabeller(LabellingPipe):
    """Labels the arguments of each predicate, in `doc.spans["srl"]`.

    The predicates are those that the group has already; or else the tokens with a part of speech
    in `predicate_pos`; or, in a Doc without parts of speech, the model's own guesses.
    """

    def __init__(
        self,
        vocab: Vocab,
        model: Embedder,
        name: str = "ctxemb_srl",
        *,
        predicate_pos: Sequence[str] = ("VERB",),
        scorer: Callable[..., dict[str, Any]] | None = None,
    ) -> None:
        architecture = "spacy-ctxemb.SentenceNetwork.v1"
        self._options = require_model(name, model, SentenceNetworkOptions, architecture)
        super().__init__(vocab, model, name, scorer or score_frames)
        self.predicate_pos = list(predicate_pos)
        _register_frames()

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: list[str] | None = None,
    ) -> None:
        """Collect the roles from `labels` and the examples, and build the model's weights."""
        roles, longest = set(labels or ()), 0
        for example in get_examples():
            for frame in group_frames(example.reference.spans.get(SRL_KEY, ())):
                roles.update(argument.label_ for argument in frame.arguments)
                longest = max([longest, *map(len, frame.arguments)])
        for role in sorted(roles):
            self.add_label(role)
        if not self.labels:
            raise CtxembError(
                f"{self.name} found no roles in the training data's doc.spans[{SRL_KEY!r}]. "
                "Check that the reader's `task` is 'srl'."
            )
        # Head words need a quarter of the tags that spans do.
        tags = [t for t in biluo_tags(self.labels) if longest != 1 or t[0] in f"U{OUTSIDE}"]
        self._options.shape["tags"] = tags
        self.model.initialize(X=sample_docs(get_examples()))

    def get_loss(
        self, examples: Iterable[Example], scores: Sequence[Floats2d]
    ) -> tuple[float, list[Floats2d]]:
        """The loss of a sentence, and its gradient for the model's output, `scores`."""
        examples = list(examples)
        docs = DocBatch(example.predicted for example in examples)
        sequences, words = self._cut(docs), WordPlaces(docs)
        frames = [
            (number, frame)
            for number, example in enumerate(examples)
            for frame in _aligned_frames(example)
            if words.of(number, frame.predicate)
        ]
        scopes = self._scopes(sequences, [words.of(n, frame.predicate) for n, frame in frames])
        network = network_of(self.model, is_train=True)
        known = {tag: number for number, tag in enumerate(network.head.tags)}
        has_spans = any(tag.startswith("B-") for tag in known)
        gold: list[str] = []
        for (number, frame), start, length in zip(
            frames, scopes.starts, scopes.lengths, strict=True
        ):
            tags = [OUTSIDE] * length
            for argument in filter_spans(frame.arguments):
                place = words.of(number, argument)
                place = place if has_spans else place[-1:]  # The tokenizer may split a head word.
                if place and start <= place.start and place.stop <= start + length:
                    own = tags_for_span(argument.label_, len(place))
                    tags[place.start - start : place.stop - start] = own
                else:
                    message = f"{self.name}: some arguments lie outside their predicate's sentence."
                    warn(f"{message} They are not learned.")
            gold += tags
        for tag in set(gold) - known.keys():
            raise self._cannot_learn(tag)
        has_frames = [SRL_KEY in example.reference.spans for example in examples]
        is_annotated = np.repeat(has_frames, list(map(len, docs)))[sequences.rows]
        truths = np.array([known[tag] for tag in gold]), is_annotated

        def compute_loss(features: Tensor) -> Tensor:
            loss: Tensor = network.loss(features, scopes, *truths, self._options.dropout)
            return loss / len(sequences.lengths)

        return loss_and_gradient(self.model, scores, sequences.rows, compute_loss)

    def _scopes(self, sequences: Sequences, predicates: list[range]) -> "Scopes":
        """The words that are read for each predicate, from its places among the words."""
        from ..nn.heads.sentence_network import Scopes

        heads = np.array([places.start for places in predicates], dtype=np.int64)
        return Scopes.around(heads, sequences.lengths, self._options.words_each_side)

    def predict(self, docs: Iterable[Doc]) -> list[list[Frame]]:
        """Find each Doc's frames, without changing it."""
        docs = DocBatch(docs)
        sequences = self._cut(docs)
        found: list[list[Frame]] = [[] for _ in docs]
        if not len(sequences.rows):
            return found
        features = self._word_features(docs, self._predict_scores(docs))
        words, network = WordPlaces(docs), network_of(self.model, is_train=False)
        guesses = on_host(network.is_predicate(features))[:, 0] > 0
        predicates = [
            (number, span)
            for number, doc in enumerate(docs)
            for span in self._predicates(doc, words.tokens(number, guesses))
            if words.of(number, span)
        ]
        scopes = self._scopes(sequences, [words.of(*predicate) for predicate in predicates])
        tags, firsts = network.best_roles(features, scopes), starts_of(scopes.lengths)
        for (number, span), start, first, length in zip(
            predicates, scopes.starts, firsts, scopes.lengths, strict=True
        ):
            roles = spans_from_tags(tags[first : first + length])
            arguments = [words.span(number, start + a, start + b, role) for a, b, role in roles]
            found[number].append(Frame(Span(span.doc, span.start, span.end, PREDICATE), arguments))
        return found

    def _predicates(self, doc: Doc, guessed: list[int]) -> list[Span]:
        if SRL_KEY in doc.spans:
            return [frame.predicate for frame in group_frames(doc.spans[SRL_KEY])]
        if self.predicate_pos and doc.has_annotation("POS"):
            guessed = [token.i for token in doc if token.pos_ in self.predicate_pos]
        return [doc[i : i + 1] for i in guessed]

    def set_annotations(self, docs: Iterable[Doc], scores: list[list[Frame]]) -> None:
        """Write each predicate, followed by its arguments, to the span group."""
        _register_frames()  # An unpickled component has not run `__init__`.
        for doc, frames in zip(docs, scores, strict=True):
            doc.spans[SRL_KEY] = [span for f in frames for span in (f.predicate, *f.arguments)]


def _aligned_frames(example: Example) -> list[Frame]:
    """The gold frames in the predicted Doc's tokens."""
    return [
        Frame(predicate, aligned_spans(example, frame.arguments))
        for frame in group_frames(example.reference.spans.get(SRL_KEY, ()))
        for predicate in aligned_spans(example, [frame.predicate])
    ]


def _register_frames() -> None:
    register_getter(Doc, "ctxemb_frames", _frames_of)


def _frames_of(attr: str, doc: Doc) -> list[Frame]:
    return group_frames(doc.spans.get(SRL_KEY, ()))
