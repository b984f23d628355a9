"""`spacy-ctxemb.CRFTagger.v1`: a conditional random field (CRF) as the model of `ctxemb_tagger`.

The model's output is each token's tag scores. `CRFHead` adds the scores of moves between tags.
"""

from collections.abc import Callable, Sequence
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
from ...nn.heads.crf import (
    Chain,
    Layout,
    Posterior,
    best_prefixes,
    negative_log_likelihood,
    viterbi,
)
from ...nn.heads.tag_head import TagHead, soft_cross_entropy
from ...runtime.packing import Floats, Indices, bounded_groups, starts_of
from ...text.sentences import Context, Sequences, Splitter
from ...text.tags import OUTSIDE, SpanDecoder, numbers_of_biluo, span_labels, spans_from_tags
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    initialize_child,
    join,
    no_backprop,
    select_rows,
    split,
    to_output,
    zeros_for,
)
from ..checks import check_loss
from ..options import declare
from ..shim import TorchShim, module_of, shim_of
from .tagger_head import UNKNOWN_TAG, BestTags, Decoding, TaggerHead, TagTargets

# The table of moves has a score for each pair of tags, so its memory grows with their square.
MOST_TAGS = 5000
# The most scores that are decoded at once. The CRF keeps about ten float64 arrays of this size.
_GROUP_SCORES = 2**20


def build_crf_tagger(
    tok2vec: Embedder,
    *,
    crf: bool = True,
    constrained: bool = True,
    context: str = "sentences",
    splitter: Splitter | None = None,
    span_decoder: SpanDecoder | None = None,
) -> Embedder:
    """Build a model that scores each tag for each token, as (tokens, tags) for each Doc.

    crf: false trains a softmax for each token. constrained: allow only legal BILUO sequences.
    """
    head = CRFHead(
        crf=crf,
        constrained=constrained,
        context=Context(context, splitter),
        span_decoder=span_decoder or spans_from_tags,
    )
    return Model(
        "ctxemb_crf_tagger",
        forward,
        init=init,
        dims={"nO": None},
        attrs=declare(head, tags=[], tags_are_biluo=False),
        layers=[tok2vec],
        refs={"tok2vec": tok2vec},
        shims=[TorchShim(TagHead)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Encode the Docs, and score each tag for each token."""
    module = module_of(model, TagHead)
    if not any(map(len, docs)):
        return zeros_for(model, docs), no_backprop
    # `nlp.replace_listeners` swaps the layer and not the ref, so the ref may be out of date.
    encoded = ChildVectors(model, model.layers[0], docs, is_train)
    with torch.set_grad_enabled(is_train):
        return to_output(model, docs, module(encoded.tensor), [encoded])


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Build the head for the tags in the attrs. If tags were only added, keep what it learned."""
    tags, tags_are_biluo = list(model.attrs["tags"]), model.attrs["tags_are_biluo"]
    if not tags:
        raise CtxembError("CRFTagger has no tags. It is the model of a ctxemb_tagger component.")
    shim = shim_of(model)
    known = shim.spec.get("tags", [])
    if len(tags) > max(MOST_TAGS, len(known)):
        raise CtxembError(
            f"The tagger would have {len(tags):,} tags, and {MOST_TAGS:,} are the most (a label of "
            "spans takes four). Check that the reader's `column` holds tags, or merge rare ones."
        )
    if known and known != tags and known == tags[: len(known)]:
        grown = module_of(model, TagHead).with_tags(tags[len(known) :])
        shim.replace(grown, {**shim.spec, "tags": tags})
    else:
        width = initialize_child(model.layers[0], X)
        if known != tags:
            shim.create(input_size=width, tags=tags, tags_are_biluo=tags_are_biluo)
    model.set_dim("nO", len(tags), force=True)


@dataclass(kw_only=True)
class CRFHead(TaggerHead):
    """The loss, decoding and probabilities of a linear-chain CRF."""

    crf: bool
    constrained: bool

    def loss(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, gold: TagTargets
    ) -> tuple[float, list[Floats2d]]:
        """The negative log likelihood. The scores of moves get their gradient here."""
        whole = join(model, scores).requires_grad_()
        device, lengths = whole.device, sequences.lengths
        is_soft = np.zeros(len(lengths), bool)
        if gold.soft is not None:
            is_soft = np.logical_and.reduceat(gold.soft.any(axis=1), starts_of(lengths))
        soft_words, losses = np.repeat(is_soft, lengths), []
        with torch.enable_grad():
            module = module_of(model, TagHead)
            chain = module.chain(learned=self.crf, constrained=self.crf and self.constrained)
            if not is_soft.all():
                emissions = select_rows(whole, sequences.rows[~soft_words])
                allowed = _allowed(gold.tags[~soft_words], emissions)
                layout = Layout(lengths[~is_soft], device)
                losses.append(negative_log_likelihood(emissions, allowed, chain, layout))
            if gold.soft is not None and is_soft.any():
                emissions = select_rows(whole, sequences.rows[soft_words])
                soft = torch.as_tensor(gold.soft[soft_words], device=device)
                layout = Layout(lengths[is_soft], device)
                losses.append(soft_cross_entropy(emissions, soft, chain, layout))
            loss = torch.stack(losses).sum() / len(lengths)
        check_loss(loss)
        torch.autograd.backward(loss)
        assert whole.grad is not None
        return loss.item(), list(split(model, whole.grad, [len(array) for array in scores]))

    def decode(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, how: Decoding
    ) -> BestTags:
        """The best path by Viterbi's algorithm, or the spans above the threshold."""
        module = module_of(model, TagHead)
        penalties = module.transitions.new_zeros(len(module.tags))
        if module.tags_are_biluo and OUTSIDE in module.tags:
            penalties[module.tags.index(OUTSIDE)] = how.outside_penalty

        def decode_group(emissions: Tensor, chain: Chain, layout: Layout, _: slice) -> Tensor:
            posterior = cache(lambda: Posterior(emissions, chain, layout))
            if how.threshold is None:
                tags = viterbi(emissions - penalties, chain, layout)
            else:
                tags = _tags_of_likely_spans(posterior(), module.tags, how.threshold)
            if how.confidence == "flair":
                # Flair takes the softmax of the best paths' scores up to a token, at its largest.
                best = best_prefixes(emissions, chain, layout).softmax(dim=1).amax(dim=1)
                probabilities = best[layout.unpack[0]].expand(2, -1)
            else:
                probabilities = posterior().along(tags).clamp(max=1)
            return torch.cat([tags[None], probabilities]).t()

        tags, probabilities, conditionals = self._by_group(model, scores, sequences, decode_group).T
        return BestTags(tags.astype(np.int64), probabilities, conditionals)

    def marginals(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences
    ) -> Floats:
        """By the forward-backward algorithm."""

        def of_group(emissions: Tensor, chain: Chain, layout: Layout, _: slice) -> Tensor:
            return Posterior(emissions, chain, layout).marginals.float()

        return self._by_group(model, scores, sequences, of_group)

    def log_likelihoods(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, tags: Indices
    ) -> NDArray[np.float64]:
        """For any path that has the known tags, P(known) = P(path) / P(path | known)."""

        def of_group(emissions: Tensor, chain: Chain, layout: Layout, words: slice) -> Tensor:
            given = emissions.masked_fill(~_allowed(tags[words], emissions), -torch.inf)
            path = viterbi(given, chain, layout)
            prior, known = (Posterior(e, chain, layout).along(path)[1] for e in (emissions, given))
            return (prior / known).log()

        terms = self._by_group(model, scores, sequences, of_group)
        return np.minimum(np.add.reduceat(terms, starts_of(sequences.lengths)), 0.0)

    @torch.no_grad()
    def _by_group(
        self,
        model: Embedder,
        scores: Sequence[Floats2d],
        sequences: Sequences,
        compute: Callable[[Tensor, Chain, Layout, slice], Tensor],
    ) -> NDArray[Any]:
        """Compute a row for each word, a few sentences at a time, which bounds the memory.

        compute: takes a group's emissions, the chain, its layout and its place among the words.
        """
        module = module_of(model, TagHead)
        chain = module.chain(learned=self.crf, constrained=self.constrained)
        emissions, parts, done = select_rows(join(model, scores), sequences.rows), [], 0
        for group in bounded_groups(sequences.lengths.tolist(), _GROUP_SCORES // len(module.tags)):
            lengths = sequences.lengths[group]
            words = slice(done, done := done + int(lengths.sum()))
            parts.append(compute(emissions[words], chain, Layout(lengths, emissions.device), words))
        return torch.cat(parts).cpu().numpy()


def _allowed(tags: Indices, emissions: Tensor) -> Tensor:
    """(words, tags): whether each tag agrees with the annotation. All do where there is none."""
    gold = torch.as_tensor(tags, device=emissions.device)[:, None]
    return (gold == torch.arange(emissions.shape[1], device=gold.device)) | (gold == UNKNOWN_TAG)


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
