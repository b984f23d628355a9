"""Finding the n-grams that drove a classifier's decision."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from spacy.language import Language
from spacy.pipeline import TextCategorizer
from spacy.tokens import Doc, Span
from torch import Tensor

from ..errors import CtxembError
from ..layers.heads.classifier import ClassifierOptions
from ..layers.heads.convolving import Convolver, FeatureMap, Filters
from ..layers.heads.text_cnn import TextCNNOptions
from ..layers.heads.text_ensemble import TextEnsembleOptions, hash_ngrams
from ..layers.heads.text_prototypes import TextPrototypesOptions
from ..layers.heads.word_reader import WordReader
from ..layers.options import find_options, options_of
from ..layers.shim import module_of
from ..nn.convolution import PADDING
from ..nn.heads.text_cnn import TextCNN
from ..nn.heads.text_ensemble import NgramMember, TextEnsemble
from ..nn.heads.text_prototypes import TextPrototypes
from ..pipeline.textcat import TextClassifier

# The first and the last word of an n-gram, and what it adds to a logit.
Shares = Iterator[tuple[int, int, float]]


class Evidence(NamedTuple):
    """An n-gram and what it adds to a logit. The span's label shows both, for displaCy."""

    span: Span
    contribution: float


def explain(
    nlp: Language,
    doc: Doc,
    label: str | None = None,
    *,
    top: int | None = 5,
    component: str | None = None,
) -> list[Evidence]:
    """The n-grams that add most to a label's logit, the strongest first.

    label: by default, the one with the best score.
    top: with None, all n-grams are returned, those against the label too. With a bias that is the
        same for every text, they add up to the label's logit. If the classes are exclusive, that
        logit is measured from the mean of all labels' logits.
    component: the classifier's name. By default it is the first that can be explained.
    """
    pipe = _classifier(nlp, component)
    labels = list(pipe.labels)
    if label is not None and label not in labels:
        raise CtxembError(f"{pipe.name} has the labels {', '.join(labels)}, and not {label!r}.")
    words = WordReader(pipe.model, [doc], False)
    if not len(words.rows):
        return []
    number = int(pipe.predict([doc])[0].argmax()) if label is None else labels.index(label)
    totals, rows = defaultdict[tuple[int, int], float](float), words.rows.tolist()
    for first, last, share in _shares(pipe, words, number):
        totals[rows[first], rows[last] + 1] += share
    ranked = sorted(totals.items(), key=lambda item: -item[1])
    return [
        Evidence(Span(doc, start, end, f"{labels[number]} {share:+.2f}"), share)
        for (start, end), share in ranked[:top]
        if top is None or share > 0
    ]


def _classifier(nlp: Language, name: str | None) -> TextCategorizer:
    for own_name, pipe in nlp.components:
        if isinstance(pipe, TextCategorizer) and name in (None, own_name):
            options = find_options(pipe.model, ClassifierOptions)
            if isinstance(options, TextCNNOptions | TextEnsembleOptions | TextPrototypesOptions):
                return pipe
    raise CtxembError(
        f"The pipeline has no component {name or ''} whose model is a TextCNN, a TextEnsemble or "
        "TextPrototypes."
    )


@torch.no_grad()
def _shares(pipe: TextCategorizer, words: WordReader, label: int) -> Shares:
    options, vectors = options_of(pipe.model, ClassifierOptions), words.read(words.pieces[0])
    weights = (
        pipe.calibration.weights if isinstance(pipe, TextClassifier) else options.usual_weights()
    )
    # The product of this with a member's logits is what is to be explained.
    target = vectors.new_full([len(pipe.labels)], -options.exclusive_classes / len(pipe.labels))
    target[label] += 1
    if isinstance(options, TextEnsembleOptions):
        module = module_of(pipe.model, TextEnsemble)
        narrow = module.projection(vectors)
        yield from _filter_shares(module.cnn, options.filters, words, narrow, weights[0] * target)
        yield from _mean_shares(module, vectors, weights[1] * target)
        yield from _ngram_shares(module.ngrams, words, weights[2] * target)
    elif isinstance(options, TextPrototypesOptions):
        head = module_of(pipe.model, TextPrototypes)
        yield from _prototype_shares(head, vectors, weights[0] * target)
        yield from _ngram_shares(head.ngrams, words, weights[1] * target)
    elif isinstance(options, TextCNNOptions):
        cnn = module_of(pipe.model, TextCNN)
        yield from _filter_shares(cnn, options.filters, words, vectors, weights[0] * target)


def _filter_shares(
    cnn: TextCNN, filters: Filters, words: WordReader, vectors: Tensor, target: Tensor
) -> Shares:
    with torch.enable_grad():
        convolver = Convolver(cnn, filters, words)
        maps = convolver.add(words.pieces[0], vectors, 0)
        logit = cnn.output(convolver.pooled())[0] @ target
        gradients = torch.autograd.grad(logit, [each.values for each in maps])
    # The logit is piecewise linear in the top features, so gradient times value is exact.
    for each, gradient in zip(maps, gradients, strict=True):
        for window, share in enumerate((gradient * each.values).sum(dim=1).tolist()):
            under = _words_under(each, window) if share else []
            # A window over the tree may hold several runs of words.
            for _, pairs in groupby(enumerate(under), lambda pair: pair[1] - pair[0]):
                run = [word for _, word in pairs]
                yield run[0], run[-1], share * len(run) / len(under)


def _words_under(feature_map: FeatureMap, window: int) -> list[int]:
    rows = {window}
    for windows in reversed(feature_map.layers):
        rows = set(windows.rows[list(rows)].ravel().tolist()) - {PADDING}
    return sorted(rows)


def _mean_shares(module: TextEnsemble, vectors: Tensor, target: Tensor) -> Shares:
    shares = (module.mean(vectors) - module.mean.output.bias) @ target / len(vectors)
    return ((word, word, share) for word, share in enumerate(shares.tolist()))


def _prototype_shares(head: TextPrototypes, vectors: Tensor, target: Tensor) -> Shares:
    """The text's direction is the sum of its centred words, divided by that sum's length."""
    centred = vectors - head.centre
    shares = (head(centred / centred.sum(dim=0).norm().clamp(min=1e-12)) - head.bias) @ target
    return ((word, word, share) for word, share in enumerate(shares.tolist()))


def _ngram_shares(ngrams: NgramMember, words: WordReader, target: Tensor) -> Shares:
    """A bucket counts once in a text, so the n-grams that fall into it divide its share."""
    buckets, starts, sizes = hash_ngrams(words, len(ngrams.table))
    distinct, which, repeats = np.unique(buckets, return_inverse=True, return_counts=True)
    rows = torch.as_tensor(distinct, device=target.device)
    alone = ngrams(rows, torch.arange(len(rows), device=rows.device), len(rows))
    shares = ((alone - ngrams.output.bias) @ target).cpu().numpy() / len(rows) ** 0.5
    own = (shares / repeats)[which]
    return zip(starts.tolist(), (starts + sizes - 1).tolist(), own.tolist(), strict=True)
