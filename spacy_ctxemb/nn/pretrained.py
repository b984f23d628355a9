"""Packing each kind of pretrained network into a checkpoint, and loading it from one."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..io.checkpoint import FORMAT_VERSION, Checkpoint, Tensors, assign_weights
from ..predict.pretrained import read_char_lms, reading
from .embed.bilm import BiLM, BiLMShape
from .embed.flair import CharLM, build_char_lms
from .embed.word_lm import NeuralLM, NeuralLMShape, WordSoftmax


def _pack(kind: str, lang: str | None, shape: Any, vocabulary: Any, tensors: Tensors) -> Checkpoint:
    """lang: the code of the model's language, or None where that is not known."""
    config = {"kind": kind, "format_version": FORMAT_VERSION, "lang": lang}
    return Checkpoint(config | {"hyperparameters": shape, "vocabulary": vocabulary}, tensors)


def pack_char_lms(models: Mapping[str, CharLM], lang: str | None) -> Checkpoint:
    """The checkpoint of character language models, which are given by direction."""
    shapes = {direction: asdict(lm.shape) for direction, lm in models.items()}
    characters = {direction: lm.characters for direction, lm in models.items()}
    tensors: dict[str, torch.Tensor] = {}
    for direction, lm in models.items():
        tensors |= lm.state_dict(prefix=f"{direction}.")
    return _pack("flair", lang, shapes, characters, tensors)


def load_char_lms(source: str | Path) -> dict[str, CharLM]:
    """The character language models of a checkpoint, by direction, forward first."""
    checkpoint = read_char_lms(source)
    with torch.device("meta"):
        models = build_char_lms(**checkpoint.config)
    assign_weights(models, checkpoint.tensors)
    return models.by_direction


def pack_bilm(bilm: BiLM, lang: str | None, softmax: WordSoftmax | None = None) -> Checkpoint:
    """The checkpoint of an ELMo model. With its softmax, it can be trained further at once."""
    tensors, vocabulary = bilm.state_dict(prefix="bilm."), None
    if softmax:
        tensors |= softmax.state_dict(prefix="softmax.")
        vocabulary = {"words": softmax.words, "cutoffs": softmax.cutoffs}
    return _pack("elmo", lang, asdict(bilm.shape), vocabulary, tensors)


def load_bilm(source: str | Path) -> BiLM:
    """The ELMo model of a checkpoint, without its softmax."""
    with reading(source, "elmo") as checkpoint:
        with torch.device("meta"):
            bilm = BiLM(BiLMShape(**checkpoint.config["hyperparameters"]))
        assign_weights(bilm, checkpoint.tensors, "bilm.")
    return bilm


def load_word_softmax(source: str | Path) -> WordSoftmax | None:
    """The softmax of an ELMo checkpoint, or None for an imported one, which has none."""
    with reading(source, "elmo") as checkpoint:
        if not (vocabulary := checkpoint.config["vocabulary"]):
            return None
        with torch.device("meta"):
            softmax = WordSoftmax(checkpoint.config["hyperparameters"]["width"], **vocabulary)
        assign_weights(softmax, checkpoint.tensors, "softmax.")
    return softmax


def pack_nlm(nlm: NeuralLM, lang: str | None) -> Checkpoint:
    """The checkpoint of a feed-forward word language model."""
    return _pack("nlm", lang, asdict(nlm.shape), nlm.words, nlm.state_dict())


def load_nlm(source: str | Path) -> NeuralLM:
    """The feed-forward word language model of a checkpoint."""
    with reading(source, "nlm") as checkpoint:
        config = checkpoint.config
        with torch.device("meta"):
            nlm = NeuralLM(config["vocabulary"], NeuralLMShape(**config["hyperparameters"]))
        assign_weights(nlm, checkpoint.tensors)
    return nlm
