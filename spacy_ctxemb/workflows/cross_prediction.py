"""Predicting each record of a corpus with a model that was trained on the other folds.

One model is trained for each fold, so it is a light one: the preset's pretrained vectors, which
are computed only once, under a small head. On a short run that is also the more accurate choice.
"""

from collections.abc import Sequence
from math import sqrt
from typing import Any

from spacy.tokens import Doc
from spacy.util import minibatch
from thinc.api import Config

from ..analysis.errors import Record, predict_records
from ..corpora.summary import labels_of
from ..tasks import get_task
from ..templates import make_config
from ..templates.presets import get_preset
from .fitting import fit, read_examples
from .frozen_vectors import FrozenVectors
from .model_choice import ModelChoice
from .splitting import k_folds
from .suspicion import Decisions, decisions_of
from .training_data import LabelledData

# The steps for a corpus of that many words. A longer run would begin to learn the mistakes.
_STEPS, _WORDS, _LEAST_STEPS = 130, 20_000, 100
_TAGGER_RATE, _CLASSIFIER_RATE, _WARMUP_STEPS = 0.004, 0.003, 10
_ENCODER = {"reproject": 96, "window": 3, "width": 128}
_BATCH_DOCS = 256


def fold_config(data: LabelledData, choice: ModelChoice) -> Config:
    """The config of each fold's model."""
    preset, lang, vectors = choice.preset, choice.lang or "en", choice.vectors
    task = get_task(data.task)
    stack = list(get_preset(preset).embeddings_for(lang, task, has_vectors=bool(vectors)))
    if {"flair", "transformer"}.intersection(stack):
        stack = [name for name in stack if name != "charcnn"]  # It would take most of the time.
    is_tagger = data.task != "textcat"
    text = make_config(
        data.task,
        lang=lang,
        preset=preset,
        embeddings=stack,
        encoder="window" if is_tagger else "bilstm",
        multilabel=data.is_multilabel,
        words=data.words,
        transformer=choice.transformer,
    )
    config = Config().from_str(text, interpolate=False)
    config["paths"]["vectors"] = vectors
    training, (name,) = config["training"], config["nlp"]["pipeline"]
    usual_steps = max(_LEAST_STEPS, int(_STEPS * sqrt(data.words / _WORDS)))
    training["max_steps"] = choice.max_steps or usual_steps
    rate = {"initial_rate": _TAGGER_RATE if is_tagger else _CLASSIFIER_RATE}
    training["optimizer"] = {
        "@optimizers": "Adam.v1",
        "L2": 0.01,
        "grad_clip": 5.0,
        "use_averages": True,
        "learn_rate": training["optimizer"]["learn_rate"] | rate | {"warmup_steps": _WARMUP_STEPS},
    }
    # A threshold and balanced classes both trade plain probabilities for a better score.
    component = config["components"][name]
    component |= {"threshold": None} if is_tagger else {"balance": False}
    if is_tagger:
        component["model"]["tok2vec"] |= _ENCODER
    _freeze_transformers(component)
    # A misspelt label is in only one fold, and must get a probability there too.
    labels = {label for doc in data.docs for label in (*labels_of(doc, data.task), *doc.cats)}
    config["initialize"]["components"] = {name: {"labels": sorted(labels)}}
    return config


def _freeze_transformers(block: dict[str, Any]) -> None:
    if "TransformerLayers.v2" in str(block.get("@architectures")):
        block["fine_tune"] = 0
    for inner in block.values():
        if isinstance(inner, dict):
            _freeze_transformers(inner)


def with_plain_probabilities(config: Config) -> Config:
    """A fold's config without what a tagger does to find rare labels, and names in any case."""
    (component,) = config["components"].values()
    if "vary_case" in component:
        component["vary_case"] = 0.0
    for setting in ("margin", "temperature"):
        component["model"].pop(setting, None)
    return config


def cross_predict(
    config: Config, docs: Sequence[Doc], task: str, folds: int, gpu_id: int = -1
) -> tuple[list[Record], list[Decisions]]:
    """For each Doc, the answers and the probabilities of a model that was not trained on it.

    The sentences of a document may go to different folds: they are the best evidence on each other.
    """
    records: dict[int, Record] = {}
    decisions: dict[int, Decisions] = {}
    shared = FrozenVectors()
    for number, (kept, held) in enumerate(k_folds(docs, task, folds), start=1):
        title = f"Fold {number} of {folds}"
        training = [docs[i] for i in kept]
        fitted = fit(config, training, gpu_id=gpu_id, title=title, frozen_vectors=shared)
        if fitted.interrupted:
            raise KeyboardInterrupt
        examples = read_examples(fitted.nlp, [docs[i] for i in held])
        records |= zip(held, predict_records(fitted.nlp, examples, task), strict=True)
        batches = minibatch(examples, _BATCH_DOCS)  # type: ignore[no-untyped-call]
        found = [own for batch in batches for own in decisions_of(fitted.nlp, batch)]
        decisions |= zip(held, found, strict=True)
    return [records[i] for i in range(len(docs))], [decisions[i] for i in range(len(docs))]
