"""`spacy-ctxemb.NestedCRF.v1`: the model of `ctxemb_spancat`, with a CRF for each level of nesting.

The outermost spans are the first level, those inside them the second, and so on. Unlike a list of
candidates, a CRF puts no limit on the length of a span.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ...errors import CtxembError
from ...io.extras import Tensor, torch
from ...predict.lattice import lattices
from ...predict.packing import Floats, Indices
from ...predict.posterior import Posterior
from ...predict.tag_head import NestedTagScorer
from ...text.sentences import Context, Splitter
from ...text.tags import LabelledSpan
from ..bridge import Embedder
from ..encode.encoding import EncoderOptions, init_encoder
from ..options import options_of
from ..shim import network_of, shim_of
from .word_features import make_feature_model

# A level's share of a span's probability counts if it is at least this.
_LEAST_CHANCE = 0.02


@dataclass(kw_only=True)
class NestedCRFOptions(EncoderOptions):
    """The settings of `build_nested_crf`. The component adds each level's tags to `shape`."""


def build_nested_crf(
    tok2vec: Embedder, *, context: str = "sentences", splitter: Splitter | None = None
) -> Embedder:
    """Build a model that scores each tag of each level for each token."""
    options = NestedCRFOptions(shape={}, context=Context(context, splitter))
    module = "heads.tag_head.NestedTagHeads"
    return make_feature_model(
        "ctxemb_nested_crf", tok2vec, options, module, None, init, predict=NestedTagScorer
    )


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the module for the tags that the component has set."""
    if "tags" not in options_of(model, NestedCRFOptions).shape:
        raise CtxembError("NestedCRF has no labels. It is the model of ctxemb_spancat.")
    init_encoder(model, X)
    model.set_dim("nO", sum(map(len, shim_of(model).spec["tags"])))


def nested_loss(
    model: Embedder, scores: Tensor, lengths: Indices, gold: Sequence[Sequence[str]]
) -> Tensor:
    """The mean loss of a sentence, summed over the levels.

    gold: for each level, each word's tag. A tag that the level lacks, such as "", is unknown.
    """
    losses = []
    levels = network_of(model, is_train=True).by_level(scores)
    for (head, emissions), tags in zip(levels, gold, strict=True):
        numbers = {tag: number for number, tag in enumerate(head.tags)}
        known = np.array([numbers.get(tag, -1) for tag in tags])[:, None]
        allowed = (known == np.arange(len(numbers))) | (known < 0)
        chain = head.chain(learned=True, constrained=True)
        losses.append(chain.negative_log_likelihood(emissions, allowed, lengths))
    return torch.stack(losses).sum() / len(lengths)


def span_probabilities(
    model: Embedder, scores: Floats, lengths: Indices
) -> dict[LabelledSpan, float]:
    """The probability of each span that has any to speak of, by its places among the words.

    A span's level depends on whether another is around it, so the levels' probabilities are added.
    """
    found: dict[LabelledSpan, float] = {}
    for head, emissions in shim_of(model).cpu_network(model).by_level(scores):
        labels = [tag[2:] for tag in head.tags[1::4]]
        kinds, done = np.arange(1, len(head.tags)).reshape(-1, 4).T, 0
        for lattice in lattices(emissions, head.moves(), lengths):
            spans, chances = Posterior(lattice).likely_spans(kinds, _LEAST_CHANCE)
            for (first, last, label), chance in zip(spans.tolist(), chances.tolist(), strict=True):
                span = done + first, done + last + 1, labels[label]
                found[span] = min(found.get(span, 0.0) + chance, 1.0)
            done += len(lattice.emissions)
    return found
