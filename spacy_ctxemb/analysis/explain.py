"""Finding the n-grams that drove a classifier's decision."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from spacy.language import Language
from spacy.pipeline import TextCategorizer
from spacy.tokens import Doc, Span

from ..errors import CtxembError
from ..layers.bridge import gradients, on_host
from ..layers.heads.classifier import ClassifierOptions
from ..layers.heads.convolving import Convolver, Stack
from ..layers.heads.pooling import Pool
from ..layers.heads.text_classifiers import (
    EnsembleOptions,
    PrototypesOptions,
    TextCNNOptions,
    hash_ngrams,
)
from ..layers.heads.word_reader import WordReader
from ..layers.options import find_options, options_of
from ..layers.shim import shim_of
from ..pipeline.textcat import TextClassifier
from ..predict.convolution import PADDING
from ..predict.packing import Floats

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
            if isinstance(options, TextCNNOptions | PrototypesOptions):
                return pipe
    raise CtxembError(
        f"The pipeline has no component {name or ''} whose model is a TextCNN, a TextEnsemble or "
        "TextPrototypes."
    )


def _shares(pipe: TextCategorizer, words: WordReader, label: int) -> Shares:
    """They come from the CPU's network, also if the embedder runs on a GPU."""
    options, shim = options_of(pipe.model, ClassifierOptions), shim_of(pipe.model)
    with gradients(False):
        network, vectors = shim.cpu_network(pipe.model), on_host(words.read(words.pieces[0]))
    target = np.full(len(pipe.labels), -options.exclusive_classes / len(pipe.labels))
    target[label] += 1
    # The product of a member's target with its logits is what is to be explained.
    is_calibrated = isinstance(pipe, TextClassifier)
    targets = np.outer(pipe.calibration.weights if is_calibrated else options.usual_weights, target)
    if isinstance(options, EnsembleOptions):
        slopes = targets[0] @ shim.weights["cnn.output.weight"]
        convolver = Convolver(network.cnn, options.filters, words)
        yield from _filter_shares(convolver, network.projection(vectors), slopes)
        terms = network.mean.standardize(vectors) / len(vectors)
        yield from _word_shares(network.mean.output, terms, targets[1])
        yield from _ngram_shares(network.ngrams, words, targets[2])
    elif isinstance(options, TextCNNOptions):
        slopes = targets[0] @ shim.weights["output.weight"]
        yield from _filter_shares(Convolver(network, options.filters, words), vectors, slopes)
    else:
        # The text's direction is the sum of its centred words, divided by that sum's length.
        centred = vectors - network.centre
        terms = centred / max(float(np.linalg.norm(centred.sum(axis=0))), 1e-12)
        yield from _word_shares(network.nearness, terms, targets[0])
        yield from _ngram_shares(network.ngrams, words, targets[1])


def _filter_shares(convolver: Convolver, vectors: Floats, slopes: Floats) -> Shares:
    """slopes: what each pooled value adds to the logit, for each unit."""
    found = convolver.add(range(len(vectors)), vectors, 0)
    for stack, values in zip(convolver.stacks, found, strict=True):
        own, slopes = np.split(slopes, [stack.pool.pooling.slots * values.shape[1]])
        for window, share in enumerate(_window_shares(stack.pool, values, own).tolist()):
            under = _words_under(stack, window) if share else []
            # A window over the tree may hold several runs of words.
            for _, pairs in groupby(enumerate(under), lambda pair: pair[1] - pair[0]):
                run = [word for _, word in pairs]
                yield run[0], run[-1], share * len(run) / len(under)


def _window_shares(pool: Pool, values: Floats, slopes: Floats) -> Any:
    """(windows,): a mean is divided among all its windows, a maximum among those that reach it."""
    shares, filters = np.zeros(len(values)), values.shape[1]
    for slot, pooled in enumerate(pool.result().reshape(-1, filters)):
        windows = pool.windows[pool.segments == slot // pool.pooling.kept]
        counts = (values[windows] == pooled) | (pool.pooling.reduction == "sum")
        terms = values[windows] * counts / counts.sum(axis=0).clip(min=1)
        shares[windows] += terms @ slopes.reshape(-1, filters)[slot]
    return shares


def _words_under(stack: Stack, window: int) -> list[int]:
    rows = {window}
    for windows in reversed(stack.layers):
        rows = set(windows.rows[list(rows)].ravel().tolist()) - {PADDING}
    return sorted(rows)


def _word_shares(linear: Any, terms: Floats, target: Floats) -> Shares:
    """terms: (words, width), whose sum a linear layer reads."""
    shares = (linear(terms) - linear(np.zeros_like(terms[:1]))) @ target
    return ((word, word, share) for word, share in enumerate(shares.tolist()))


def _ngram_shares(ngrams: Any, words: WordReader, target: Floats) -> Shares:
    """A bucket counts once in a text, so the n-grams that fall into it divide its share."""
    buckets, starts, sizes = hash_ngrams(words, len(ngrams.table))
    distinct, which, repeats = np.unique(buckets, return_inverse=True, return_counts=True)
    # Each bucket is scored as a text of its own. One more text has none, and so gives the bias.
    alone = ngrams(distinct, np.arange(len(distinct)), len(distinct) + 1) @ target
    shares = ((alone[:-1] - alone[-1]) / len(distinct) ** 0.5 / repeats)[which]
    return zip(starts.tolist(), (starts + sizes - 1).tolist(), shares.tolist(), strict=True)
