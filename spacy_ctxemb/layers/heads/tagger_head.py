"""What `ctxemb_tagger` asks of its model, so that any head can stand in for the CRF.

The model itself maps Docs to scores, one row for each token. Its options are a `TaggerHead`, whose
methods turn those scores into a loss, tags or probabilities. A "word" here is a token that is not
white space, and `Sequences` says where the words and sentences of a batch lie.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from thinc.types import Floats2d

from ...predict.packing import Floats, Indices
from ...text.sentences import Sequences
from ...text.tags import SpanDecoder, spans_from_tags
from ..bridge import Embedder
from ..options import ContextOptions

UNKNOWN_TAG = -1
_FORBIDDING_PENALTY = 1e4


@dataclass(frozen=True)
class TagTargets:
    """What a head is to learn from a batch.

    tags: (words,), the number of each word's gold tag, or `UNKNOWN_TAG` where it has none.
    soft: (words, tags), a teacher's probabilities, which take the place of `tags`. A sentence
        that the teacher has not labelled has rows of zeros. None if the batch has no such labels.
    counts: (tags,), how many examples of each tag's label the training data has, if that is known.
    """

    tags: Indices
    soft: Floats | None = None
    counts: Indices | None = None


@dataclass(frozen=True)
class Decoding:
    """The component's settings for choosing tags.

    outside_penalty: what is taken off the score of the tag O. It leaves probabilities as they are.
    confidence: "marginal", or "flair" for the confidences that Flair reports.
    threshold: in place of the best sequence of tags, take each span that is likelier than this.
    """

    outside_penalty: float = 0.0
    confidence: str = "marginal"
    threshold: float | None = None


@dataclass(frozen=True)
class BestTags:
    """The chosen tags of a batch. Each array is (words,).

    tags: their numbers. probabilities: of each tag. conditionals: the same, given the tag before.
    """

    tags: Indices
    probabilities: NDArray[np.float64]
    conditionals: NDArray[np.float64]


@dataclass(kw_only=True)
class TaggerHead(ContextOptions, ABC):
    """The options of a model for `ctxemb_tagger`.

    Before it initialises the model, the component sets the attrs "tags", a list of strings, and
    "tags_are_biluo". After `add_label` it does so again, with the new tags at the end.

    In each method, `scores` is the model's output for a batch that has at least one word.
    span_decoder: how to read spans off one sentence's tags.
    """

    span_decoder: SpanDecoder = spans_from_tags

    def expect_outside(self, model: Embedder, share: float) -> None:
        """Tell a new model what share of the words lies outside all spans. It may ignore this."""

    def forbid(self, scores: Floats2d, tokens: Sequence[int], tags: Sequence[int]) -> None:
        """Rule out some tags at some tokens, by changing one Doc's scores.

        A head whose output is not a score for each tag must override this.
        """
        for token in tokens:
            scores[token, list(tags)] -= _FORBIDDING_PENALTY

    @abstractmethod
    def loss(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, gold: TagTargets
    ) -> tuple[float, list[Floats2d]]:
        """The mean loss of a sentence, and its gradient for `scores`."""

    @abstractmethod
    def decode(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, how: Decoding
    ) -> BestTags:
        """Choose a tag for each word."""

    @abstractmethod
    def marginals(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences
    ) -> Floats:
        """(words, tags): the probability that each word has each tag."""

    @abstractmethod
    def log_likelihoods(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, tags: Indices
    ) -> NDArray[np.float64]:
        """(sentences,): the log probability that all of a sentence's known `tags` are right."""
