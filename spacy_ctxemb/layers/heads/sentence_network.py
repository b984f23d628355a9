"""`spacy-ctxemb.SentenceNetwork.v1`: the model of `ctxemb_srl`.

Its output is each word's convolution. `role_loss` and `best_roles` add the rest for each predicate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.tokens import Doc
from thinc.types import Floats2d
from torch import Tensor
from torch.nn import functional

from ...errors import CtxembError, check_rates, check_sizes
from ...nn.heads.sentence_network import Scopes, SentenceNetwork
from ...predict.packing import Indices, bounded_groups, starts_of
from ...text.sentences import Context, Sequences, Splitter
from ..bridge import Embedder
from ..encode.encoding import EncoderOptions, init_encoder
from ..options import options_of
from ..shim import module_of
from .word_features import loss_and_gradient, make_feature_model

_GROUP_WORDS = 8192


@dataclass(kw_only=True)
class SentenceNetworkOptions(EncoderOptions):
    """The settings of `build_sentence_network`. The component adds the tags to `shape`."""

    words_each_side: int
    dropout: float


def build_sentence_network(
    tok2vec: Embedder,
    *,
    filters: int = 300,
    window: int = 3,
    hidden_size: int = 300,
    word_clip: int = 3,
    predicate_clip: int = 12,
    reach: int = 150,
    dropout: float = 0.2,
    context: str = "sentences",
    splitter: Splitter | None = None,
) -> Embedder:
    """Build the sentence network of Collobert et al. (2011), which labels a predicate's arguments.

    word_clip, predicate_clip: the distances past which all are alike.
    reach: the most words read on either side of a predicate, which keeps the time linear.
    """
    shape = {"filters": filters, "window": window, "hidden_size": hidden_size}
    shape |= {"word_clip": word_clip, "predicate_clip": predicate_clip}
    check_sizes(reach=reach, **shape)
    check_sizes(**{"A quarter of `filters`": filters // 4})
    check_rates(dropout=dropout)
    options = SentenceNetworkOptions(
        shape=shape, words_each_side=reach, dropout=dropout, context=Context(context, splitter)
    )
    name = "ctxemb_sentence_network"
    return make_feature_model(name, tok2vec, options, SentenceNetwork, filters, init, _convolve)


def _convolve(model: Embedder, vectors: Tensor, lengths: Indices, is_train: bool) -> Tensor:
    return module_of(model, SentenceNetwork).convolve(vectors, lengths)


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the module for the tags that the component has set."""
    if "tags" not in options_of(model, SentenceNetworkOptions).shape:
        raise CtxembError("SentenceNetwork has no roles. It is the model of ctxemb_srl.")
    init_encoder(model, X)


def scopes_of(model: Embedder, sequences: Sequences, predicates: Indices) -> Scopes:
    """The stretch of words that is read for each predicate. predicates: places among the words."""
    reach, firsts = (
        options_of(model, SentenceNetworkOptions).words_each_side,
        starts_of(sequences.lengths),
    )
    sentence = firsts.searchsorted(predicates, side="right") - 1
    starts = np.maximum(firsts[sentence], predicates - reach)
    ends = np.minimum(firsts[sentence] + sequences.lengths[sentence], predicates + reach + 1)
    return Scopes(starts, ends - starts, predicates)


def role_loss(
    model: Embedder,
    features: Sequence[Floats2d],
    sequences: Sequences,
    scopes: Scopes,
    allowed: NDArray[np.bool_],
    is_annotated: NDArray[np.bool_],
) -> tuple[float, list[Floats2d]]:
    """The loss for a sentence, and its gradient for `features`.

    allowed: (the scopes' words, tags). is_annotated: the words of which we know if they are
    predicates.
    """
    module = module_of(model, SentenceNetwork)

    def compute_loss(words: Tensor) -> Tensor:
        index = partial(torch.as_tensor, device=words.device)
        truths = index(np.isin(np.arange(len(words)), scopes.predicates)).float()
        loss = functional.binary_cross_entropy_with_logits(
            module.is_predicate(words)[:, 0], truths, index(is_annotated).float(), reduction="sum"
        )
        if len(scopes.lengths):
            scores = module(words, scopes, options_of(model, SentenceNetworkOptions).dropout)
            chain = module.head.chain(learned=True, constrained=True)
            loss = loss + chain.negative_log_likelihood(scores, allowed, scopes.lengths)
        return loss / len(sequences.lengths)

    return loss_and_gradient(model, features, sequences.rows, compute_loss)


@torch.no_grad()
def guess_predicates(model: Embedder, words: Tensor) -> NDArray[np.bool_]:
    """(words,): whether each word is a predicate, from its features, (words, filters)."""
    logits: Tensor = module_of(model, SentenceNetwork).is_predicate(words)
    return (logits[:, 0] > 0).cpu().numpy()


@torch.no_grad()
def best_roles(model: Embedder, words: Tensor, scopes: Scopes) -> list[str]:
    """The tag of each scope's words, laid end to end. A predicate is no argument of its own."""
    module, tags = module_of(model, SentenceNetwork), []
    chain = module.head.chain(learned=True, constrained=True)
    for group in bounded_groups(scopes.lengths.tolist(), _GROUP_WORDS):
        part = scopes[group]
        scores, own = module(words, part), starts_of(part.lengths) + part.predicates - part.starts
        scores[torch.as_tensor(own, device=words.device), 1:] = -torch.inf
        tags += chain.best_path(scores, part.lengths).tolist()
    return [module.head.tags[tag] for tag in tags]
