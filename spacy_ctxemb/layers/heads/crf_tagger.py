"""`spacy-ctxemb.CRFTagger.v1`: the model of `ctxemb_tagger`.

Its output is each token's tag scores. `tag_loss` and `best_tags` add the CRF to them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from spacy.tokens import Doc
from thinc.api import Model
from thinc.types import Floats2d
from torch import Tensor

from ...errors import CtxembError
from ...nn.heads.crf import Layout, Posterior, best_prefixes, negative_log_likelihood, viterbi
from ...nn.heads.tag_head import TagHead
from ...runtime.packing import Indices, bounded_groups
from ...text.sentences import Context, Sequences, Splitter
from ...text.tags import OUTSIDE, SpanDecoder, numbers_of_biluo, span_labels, spans_from_tags
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    hand_over,
    initialize_child,
    join,
    no_backprop,
    select_rows,
    split,
    zeros_for,
)
from ..checks import check_loss
from ..shim import TorchShim, module_of, shim_of

# The CRF keeps about ten float64 arrays of this size.
_GROUP_SCORES = 2**20


@dataclass(frozen=True)
class CRFOptions:
    crf: bool
    constrained: bool
    context: Context
    span_decoder: SpanDecoder


@dataclass(frozen=True)
class BestTags:
    """For each word of a batch: its tag's number, that tag's probability, and the same given
    the tag before it."""

    tags: Indices
    probabilities: NDArray[np.float64]
    conditionals: NDArray[np.float64]


def build_crf_tagger(
    tok2vec: Embedder,
    *,
    crf: bool = True,
    constrained: bool = True,
    context: str = "sentences",
    splitter: Splitter | None = None,
    span_decoder: SpanDecoder | None = None,
) -> Embedder:
    """crf: false trains a softmax for each token. constrained: allow only legal BILUO sequences."""
    return Model(
        "ctxemb_crf_tagger",
        forward,
        init=init,
        dims={"nO": None},
        attrs={
            "options": CRFOptions(
                crf, constrained, Context(context, splitter), span_decoder or spans_from_tags
            ),
            "tags": [],
            "tags_are_biluo": False,
        },
        layers=[tok2vec],
        refs={"tok2vec": tok2vec},
        shims=[TorchShim(TagHead)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    head = module_of(model)
    if not any(map(len, docs)):
        return zeros_for(model, docs), no_backprop
    # Not the ref: `replace_listeners` swaps the layer.
    encoded = ChildVectors(model, model.layers[0], docs, is_train)
    with torch.set_grad_enabled(is_train):
        return hand_over(model, docs, head(encoded.tensor), [encoded])


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """The component has put the tag set in the attrs."""
    width, shim = initialize_child(model.layers[0], X), shim_of(model)
    tags, tags_are_biluo = list(model.attrs["tags"]), model.attrs["tags_are_biluo"]
    if not tags:
        raise CtxembError("CRFTagger has no tags. It is the model of a ctxemb_tagger component.")
    if not shim.is_built or shim.spec["tags"] != tags:
        shim.create(input_size=width, tags=tags, tags_are_biluo=tags_are_biluo)
    model.set_dim("nO", len(tags), force=True)


def tag_loss(
    model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, allowed: NDArray[np.bool_]
) -> tuple[float, list[Floats2d]]:
    """The mean negative log likelihood of a sequence, and its gradient for `scores`.

    allowed: (words, tags), the tags that agree with the annotation.
    The transitions get their gradient here.
    """
    options = model.attrs["options"]
    whole = join(model, scores).requires_grad_()
    with torch.enable_grad():
        chain = module_of(model).chain(
            learned=options.crf, constrained=options.crf and options.constrained
        )
        loss = negative_log_likelihood(
            select_rows(whole, sequences.rows),
            torch.as_tensor(allowed, device=whole.device),
            chain,
            Layout(sequences.lengths, whole.device),
        ) / len(sequences.lengths)
    check_loss(loss)
    loss.backward()
    assert whole.grad is not None
    return loss.item(), list(split(model, whole.grad, [len(array) for array in scores]))


@torch.no_grad()
def best_tags(
    model: Embedder,
    scores: Sequence[Floats2d],
    sequences: Sequences,
    outside_penalty: float,
    confidence: str = "marginal",
    threshold: float | None = None,
) -> BestTags:
    """The penalty steers the choice of tags. Their probabilities stay as the model has them.

    threshold: in place of the best path, take each span that is likelier than this.
    confidence: "flair" is the softmax of the best paths' scores up to a token, at its largest.
    """
    head, options = module_of(model), model.attrs["options"]
    chain = head.chain(learned=options.crf, constrained=options.constrained)
    penalties = torch.zeros_like(chain.start)
    if head.tags_are_biluo and OUTSIDE in head.tags:
        penalties[head.tags.index(OUTSIDE)] = outside_penalty

    def decode(emissions: Tensor, lengths: Indices) -> Tensor:
        layout = Layout(lengths, emissions.device)
        posterior = cache(lambda: Posterior(emissions, chain, layout))
        if threshold is None:
            tags = viterbi(emissions - penalties, chain, layout)
        else:
            tags = _tags_of_likely_spans(posterior(), head.tags, threshold)
        if confidence == "flair":
            best = best_prefixes(emissions, chain, layout).softmax(dim=1).amax(dim=1)
            probabilities = best[layout.unpack[0]].expand(2, -1)
        else:
            probabilities = posterior().along(tags).clamp(max=1)
        return torch.cat([tags[None], probabilities])

    groups = bounded_groups(sequences.lengths.tolist(), _GROUP_SCORES // len(head.tags))
    lengths = [sequences.lengths[group] for group in groups]
    parts = select_rows(join(model, scores), sequences.rows).split([own.sum() for own in lengths])
    found = torch.cat(list(map(decode, parts, lengths)), dim=1).cpu().numpy()
    return BestTags(found[0].astype(np.int64), found[1], found[2])


def _tags_of_likely_spans(posterior: Posterior, tag_set: list[str], threshold: float) -> Tensor:
    """Of spans that overlap, the likelier one wins."""
    numbers, device = numbers_of_biluo(tag_set), posterior.marginals.device
    kinds = np.array([[numbers[f"{p}-{label}"] for label in span_labels(tag_set)] for p in "BILU"])
    if kinds.min() < 0 or len(np.unique(kinds)) < kinds.size:
        raise CtxembError(
            "`threshold` needs B, I, L and U tags for each label, which this imported tagger "
            "lacks. Use `outside_penalty`."
        )
    spans, _ = posterior.likely_spans(torch.as_tensor(kinds, device=device), threshold)
    tags = np.full(len(posterior.marginals), outside := numbers[OUTSIDE])
    for first, last, label in spans.tolist():
        if (tags[first : last + 1] == outside).all():
            begin, inside, end, unit = kinds[:, label]
            tags[first:last], tags[last] = inside, end
            tags[first] = unit if first == last else begin
    return torch.as_tensor(tags, device=device)
