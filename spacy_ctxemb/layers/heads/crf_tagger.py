"""`spacy-ctxemb.CRFTagger.v1`: a conditional random field (CRF) as the model of `ctxemb_tagger`.

The model's output is each token's tag scores. `CRFHead` adds the scores of moves between tags.
It is the model's options, through which the component asks for a loss or for the best tags.
The weights of both are in `nn/heads/tag_head.py`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from spacy.tokens import Doc
from thinc.api import Model
from thinc.types import Floats2d

from ...errors import CtxembError
from ...io.extras import Tensor, torch
from ...predict.lattice import Doubles, Lattice, lattices
from ...predict.packing import Floats, Indices, gather_runs, starts_of
from ...predict.posterior import Posterior
from ...predict.tag_head import TagScorer
from ...text.sentences import Context, Sequences, Splitter
from ...text.tags import OUTSIDE, SpanDecoder, numbers_of_biluo, span_labels, spans_from_tags
from ..bridge import (
    ChildVectors,
    Embedder,
    Output,
    empty_output,
    gradients,
    initialize_child,
    join_arrays,
    on_host,
    select_rows,
    to_output,
)
from ..options import declare, options_of
from ..shim import TorchShim, module_of, network_of, shim_of
from .tagger_head import UNKNOWN_TAG, BestTags, Decoding, TaggerHead, TagTargets
from .word_features import loss_and_gradient

# The table of moves has a score for each pair of tags, so its memory grows with their square.
MOST_TAGS = 5000
# A lower threshold counts as this one, which lets at most 100 spans begin at one token.
_LEAST_THRESHOLD = 0.01
_SURE = 0.501  # A half, with room for rounding.
# A label with fewer spans than this is rare.
_FEW_EXAMPLES = 20


def build_crf_tagger(
    tok2vec: Embedder,
    *,
    crf: bool = True,
    constrained: bool = True,
    context: str = "sentences",
    splitter: Splitter | None = None,
    span_decoder: SpanDecoder | None = None,
    factored: bool = False,
    margin: float = 0.0,
    lr_scale: float = 1.0,
    temperature: float = 1.0,
) -> Embedder:
    """Build a model that scores each tag for each token, as (tokens, tags) for each Doc.

    crf: false trains a softmax for each token. constrained: allow only legal BILUO sequences.
    factored: the tags of spans share weights by label and by place, which helps with few examples.
    margin: in training, a gold tag must win by this, over the fourth root of its label's count.
    lr_scale: the head's learning rate, as a multiple of the optimiser's.
    temperature: divides all scores outside training, so that a value above 1 lowers confidences.
    """
    if temperature <= 0:
        raise CtxembError(f"temperature must be above 0, not {temperature}.")
    if min(margin, lr_scale) < 0:
        raise CtxembError(f"margin and lr_scale must be at least 0, not {min(margin, lr_scale)}.")
    head = CRFHead(
        factored=factored,
        margin=margin,
        temperature=temperature,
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
        shims=[TorchShim("heads.tag_head.TagHead", predict=TagScorer, lr_scale=lr_scale)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Encode the Docs, and score each tag for each token."""
    network = network_of(model, is_train)
    if not any(map(len, docs)):
        return empty_output(model, docs)
    # `nlp.replace_listeners` swaps the layer and not the ref, so the ref may be out of date.
    encoded = ChildVectors(model, model.layers[0], docs, is_train)
    with gradients(is_train):
        return to_output(model, docs, network(encoded.vectors), [encoded])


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
        grown = network_of(model, is_train=True).with_tags(tags[len(known) :])
        shim.replace(grown, {**shim.spec, "tags": tags})
    else:
        width = initialize_child(model.layers[0], X)
        if known != tags:
            spec = {"input_size": width, "tags": tags, "tags_are_biluo": tags_are_biluo}
            if tags_are_biluo and options_of(model, CRFHead).factored:
                spec["factored"] = True
            shim.create(**spec)
    model.set_dim("nO", len(tags), force=True)


@dataclass(kw_only=True)
class CRFHead(TaggerHead):
    """The loss, decoding and probabilities of a linear-chain CRF."""

    crf: bool
    constrained: bool
    factored: bool = False
    margin: float = 0.0
    temperature: float = 1.0

    def expect_outside(self, model: Embedder, share: float) -> None:
        """Start the tag O at its frequency."""
        network_of(model, is_train=True).expect_outside(share)

    def loss(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, gold: TagTargets
    ) -> tuple[float, list[Floats2d]]:
        """The negative log likelihood. The scores of moves get their gradient here."""
        from ...nn.heads.tag_head import TagHead, soft_cross_entropy

        lengths, is_soft = sequences.lengths, np.zeros(len(sequences.lengths), bool)
        if gold.soft is not None:
            is_soft = np.logical_and.reduceat(gold.soft.any(axis=1), starts_of(lengths))
        is_soft_word = np.repeat(is_soft, lengths)

        def compute_loss(words: Tensor) -> Tensor:
            module, losses = module_of(model, TagHead), []
            chain = module.chain(learned=self.crf, constrained=self.crf and self.constrained)
            if not is_soft.all():
                emissions = select_rows(words, np.flatnonzero(~is_soft_word))
                allowed = _allowed(gold.tags[~is_soft_word], len(module.tags))
                if self.margin and gold.counts is not None:
                    margins = self._margins(module.tags, allowed, gold.counts)
                    emissions = emissions - emissions.new_tensor(margins)
                losses.append(chain.negative_log_likelihood(emissions, allowed, lengths[~is_soft]))
            if gold.soft is not None and is_soft.any():
                emissions = select_rows(words, np.flatnonzero(is_soft_word))
                soft = gold.soft[is_soft_word]
                losses.append(soft_cross_entropy(chain, emissions, soft, lengths[is_soft]))
            return torch.stack(losses).sum() / len(lengths)

        return loss_and_gradient(model, scores, sequences.rows, compute_loss)

    def _margins(self, tags: list[str], allowed: NDArray[np.bool_], counts: Indices) -> Doubles:
        """(words, tags): what training takes off each score.

        A few examples are soon fitted, and leave a rare label too little room around them. So the
        gold tag gets a handicap (Cao et al. 2019), and so does a rare label wherever it competes
        with a common one (Menon et al. 2021). Both fade as the examples grow in number.
        """
        counts = counts.clip(min=1)
        is_gold = allowed & (allowed.sum(axis=1, keepdims=True) == 1)
        rarity = np.log1p(_FEW_EXAMPLES / counts)
        is_label = np.array(tags) != OUTSIDE
        rarity = is_label * (rarity - rarity[is_label].mean())
        margins: Doubles = is_gold * self.margin / counts**0.25 + rarity
        return margins

    def decode(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, how: Decoding
    ) -> BestTags:
        """The best path by Viterbi's algorithm, or the spans above the threshold."""
        head, parts = shim_of(model).cpu_network(model), self._lattices(model, scores, sequences)
        tags, chances = zip(*(_decode(lattice, head, how) for lattice in parts), strict=True)
        return BestTags(np.concatenate(tags), *np.concatenate(chances, axis=1))

    def marginals(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences
    ) -> Floats:
        """(words, tags): each tag's probability, by the forward-backward algorithm."""
        parts = self._lattices(model, scores, sequences)
        return np.concatenate([Posterior(each).marginals.astype(np.float32) for each in parts])

    def log_likelihoods(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences, tags: Indices
    ) -> Doubles:
        """The weight of the paths that have the known tags, as a share of all paths' weight."""
        parts = []
        for lattice in self._lattices(model, scores, sequences):
            words, tag_count = lattice.emissions.shape
            allowed, tags = _allowed(tags[:words], tag_count), tags[words:]
            gold = replace(lattice, emissions=np.where(allowed, lattice.emissions, -np.inf))
            parts.append(Posterior(gold).log_partitions - Posterior(lattice).log_partitions)
        return np.concatenate(parts).clip(max=0.0)

    def _lattices(
        self, model: Embedder, scores: Sequence[Floats2d], sequences: Sequences
    ) -> Iterator[Lattice]:
        """The batch's scores, a few sentences at a time, which bounds the memory."""
        head: TagScorer = shim_of(model).cpu_network(model)
        moves = head.moves(self.crf, self.constrained, self.temperature)
        emissions = select_rows(on_host(join_arrays(model, scores)), sequences.rows)
        return lattices(emissions / self.temperature, moves, sequences.lengths)


def _allowed(tags: Indices, tag_count: int) -> NDArray[np.bool_]:
    """(words, tags): whether each tag agrees with the annotation. All do where there is none."""
    allowed: NDArray[np.bool_] = tags[:, None] == np.arange(tag_count)
    allowed[tags == UNKNOWN_TAG] = True
    return allowed


def _decode(lattice: Lattice, head: TagScorer, how: Decoding) -> tuple[Indices, Doubles]:
    """The chosen tags, (words,), and the two kinds of probability in `BestTags`, (2, words)."""
    posterior = cache(lambda: Posterior(lattice))
    if how.threshold is not None:
        tags = _tags_of_likely_spans(posterior(), tuple(head.tags), how.threshold)
    elif how.outside_penalty and head.tags_are_biluo and OUTSIDE in head.tags:
        penalised = lattice.emissions.copy()
        penalised[:, head.tags.index(OUTSIDE)] -= how.outside_penalty
        tags = replace(lattice, emissions=penalised).viterbi()
    else:
        tags = lattice.viterbi() if how.confidence == "flair" else posterior().best_path()
    if how.confidence != "flair":
        return tags, posterior().along(tags)
    # Flair takes the softmax of the best paths' scores up to a token, at its largest.
    best = lattice.best_prefixes()
    largest = 1 / np.exp(best - best.max(axis=1, keepdims=True)).sum(axis=1)
    return tags, np.stack([largest, largest])


def _tags_of_likely_spans(
    posterior: Posterior, tag_set: tuple[str, ...], threshold: float
) -> Indices:
    """(words,): the tags of the spans above the threshold. In an overlap, the likelier wins."""
    outside, kinds = _biluo_numbers(tag_set)
    spans, chances = posterior.likely_spans(kinds, max(threshold, _LEAST_THRESHOLD))
    # Two spans that overlap cannot both be likelier than not, so those need no check.
    is_kept, tags = chances > _SURE, np.full(len(posterior.marginals), outside)
    is_taken = np.zeros(len(tags), bool)
    is_taken[gather_runs(spans[is_kept, 0], spans[is_kept, 1] - spans[is_kept, 0] + 1)] = True
    for number in np.flatnonzero(~is_kept).tolist():
        words = is_taken[spans[number, 0] : spans[number, 1] + 1]
        if not words.any():
            is_kept[number] = words[:] = True
    firsts, lasts, labels = spans[is_kept].T
    begin, inside, end, unit = kinds[:, labels]
    tags[gather_runs(firsts, lasts - firsts + 1)] = inside.repeat(lasts - firsts + 1)
    tags[lasts], tags[firsts] = end, np.where(firsts == lasts, unit, begin)
    return tags


@lru_cache(maxsize=8)
def _biluo_numbers(tag_set: tuple[str, ...]) -> tuple[int, Indices]:
    """The number of the tag O, and (4, labels) numbers: each label's B, I, L and U tags."""
    numbers = numbers_of_biluo(tag_set)
    kinds = np.array([[numbers[f"{p}-{label}"] for label in span_labels(tag_set)] for p in "BILU"])
    if kinds.min() < 0 or len(np.unique(kinds)) < kinds.size:
        raise CtxembError(
            "`threshold` needs B, I, L and U tags for each label, which this imported tagger "
            "lacks. Use `outside_penalty`."
        )
    return numbers[OUTSIDE], kinds
