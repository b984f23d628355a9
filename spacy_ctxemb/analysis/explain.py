"""The n-grams that drove a `TextCNN`'s decision."""

from collections import defaultdict
from itertools import groupby
from typing import Any, NamedTuple

import torch
from spacy.language import Language
from spacy.tokens import Doc, Span
from thinc.api import Model

from ..errors import CtxembError
from ..layers.heads.classifier import embed_tokens
from ..layers.heads.text_cnn import FeatureMap, TextCNNOptions, feature_maps, pool_maps
from ..layers.options import find_options, options_of
from ..layers.shim import module_of
from ..nn.convolution import PADDING
from ..nn.heads.text_cnn import TextCNN
from ..text.sentences import word_rows


class Evidence(NamedTuple):
    """The span's label shows the class and the contribution, for displaCy."""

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

    label: by default the best. top: None gives all, those against the label too; with the bias,
    they add up to its logit, less the mean logit if the classes are exclusive.
    """
    pipe = _classifier(nlp, component)
    model, labels = pipe.model, list(pipe.labels)
    if label is not None and label not in labels:
        raise CtxembError(f"{pipe.name} has the labels {', '.join(labels)}, and not {label!r}.")
    with torch.no_grad():
        maps = feature_maps(model, [doc], embed_tokens(model, [doc], False)[0])
    with torch.enable_grad():
        values = [each.values.requires_grad_() for each in maps]
        logits = module_of(model, TextCNN).output(pool_maps(model, [doc], maps))[0]
        number = int(logits.argmax()) if label is None else labels.index(label)
        target = (
            logits[number] - logits.mean() * options_of(model, TextCNNOptions).exclusive_classes
        )
        gradients = torch.autograd.grad(target, values)
    rows, totals = word_rows([doc]).tolist(), defaultdict[tuple[int, int], float](float)
    # The logit is piecewise linear in the top features, so gradient times value is exact.
    for each, gradient in zip(maps, gradients, strict=True):
        for window, share in enumerate((gradient * each.values).sum(dim=1).tolist()):
            words = _words_under(each, window) if share else []
            for _, pairs in groupby(enumerate(words), lambda pair: pair[1] - pair[0]):
                run = [word for _, word in pairs]
                totals[rows[run[0]], rows[run[-1]] + 1] += share * len(run) / len(words)
    ranked = sorted(totals.items(), key=lambda item: -item[1])
    return [
        Evidence(Span(doc, start, end, f"{labels[number]} {share:+.2f}"), share)
        for (start, end), share in ranked[:top]
        if top is None or share > 0
    ]


def _words_under(feature_map: FeatureMap, window: int) -> list[int]:
    rows = {window}
    for windows in reversed(feature_map.layers):
        rows = set(windows.rows[list(rows)].ravel().tolist()) - {PADDING}
    return sorted(rows)


def _classifier(nlp: Language, name: str | None) -> Any:
    for own_name, pipe in nlp.components:
        model = getattr(pipe, "model", None)
        is_cnn = isinstance(model, Model) and find_options(model, TextCNNOptions)
        if is_cnn and name in (None, own_name):
            return pipe
    raise CtxembError(f"The pipeline has no component {name or ''} whose model is a TextCNN.")
