"""Packing each kind of pretrained network into a checkpoint, and loading it from one."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ..errors import CtxembError
from ..io.checkpoint import (
    FORMAT_VERSION,
    Checkpoint,
    assign_weights,
    check_kind,
    read_checkpoint,
    read_config,
)
from .embed.bilm import BiLM, BiLMShape
from .embed.char_lm import DIRECTIONS, CharLM, CharLMShape
from .embed.neural_lm import NeuralLM, NeuralLMShape
from .embed.word_softmax import WordSoftmax


def pack_char_lms(models: Mapping[str, CharLM], lang: str | None) -> Checkpoint:
    """The checkpoint of character language models, which are given by direction.

    lang: the code of their language, or None where that is not known.
    """
    config = {
        "kind": "flair",
        "format_version": FORMAT_VERSION,
        "lang": lang,
        "hyperparameters": {name: asdict(lm.shape) for name, lm in models.items()},
        "vocabulary": {name: lm.characters for name, lm in models.items()},
    }
    tensors = {
        f"{direction}.{name}": tensor
        for direction, lm in models.items()
        for name, tensor in lm.state_dict().items()
    }
    return Checkpoint(config, tensors)


def build_char_lms(config: Mapping[str, Any]) -> dict[str, CharLM]:
    """Models without weights, by direction, forward first. Fill them with `assign_weights`."""
    with torch.device("meta"):
        return {
            name: CharLM(config["vocabulary"][name], CharLMShape(**config["hyperparameters"][name]))
            for name in DIRECTIONS
            if name in config["hyperparameters"]
        }


@contextmanager
def _reading(source: str | Path, kind: str) -> Iterator[Checkpoint]:
    check_kind(source, read_config(source), kind)
    checkpoint = read_checkpoint(source)
    try:
        yield checkpoint
    except (KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise CtxembError(f"The config and weights in {source} do not fit: {error}") from error


def load_char_lms(source: str | Path) -> dict[str, CharLM]:
    """The character language models of a checkpoint, by direction, forward first."""
    with _reading(source, "flair") as checkpoint:
        models = build_char_lms(checkpoint.config)
        for direction, lm in models.items():
            assign_weights(lm, checkpoint.tensors, f"{direction}.")
    if not models:
        raise CtxembError(f"The checkpoint {source} holds no language model.")
    return models


def pack_bilm(bilm: BiLM, lang: str | None, softmax: WordSoftmax | None = None) -> Checkpoint:
    """The checkpoint of an ELMo model. With its softmax, it can be trained further at once."""
    config = {
        "kind": "elmo",
        "format_version": FORMAT_VERSION,
        "lang": lang,
        "hyperparameters": asdict(bilm.shape),
        "vocabulary": softmax and {"words": softmax.words, "cutoffs": softmax.cutoffs},
    }
    tensors = bilm.state_dict(prefix="bilm.")
    return Checkpoint(config, tensors | (softmax.state_dict(prefix="softmax.") if softmax else {}))


def load_bilm(source: str | Path) -> BiLM:
    """The ELMo model of a checkpoint, without its softmax."""
    with _reading(source, "elmo") as checkpoint:
        with torch.device("meta"):
            bilm = BiLM(BiLMShape(**checkpoint.config["hyperparameters"]))
        assign_weights(bilm, checkpoint.tensors, "bilm.")
    return bilm


def load_word_softmax(source: str | Path) -> WordSoftmax | None:
    """The softmax of an ELMo checkpoint, or None for an imported one, which has none."""
    with _reading(source, "elmo") as checkpoint:
        if not (vocabulary := checkpoint.config["vocabulary"]):
            return None
        with torch.device("meta"):
            softmax = WordSoftmax(checkpoint.config["hyperparameters"]["width"], **vocabulary)
        assign_weights(softmax, checkpoint.tensors, "softmax.")
    return softmax


def pack_nlm(nlm: NeuralLM, lang: str | None) -> Checkpoint:
    """The checkpoint of a feed-forward word language model."""
    config = {
        "kind": "nlm",
        "format_version": FORMAT_VERSION,
        "lang": lang,
        "hyperparameters": asdict(nlm.shape),
        "vocabulary": nlm.words,
    }
    return Checkpoint(config, nlm.state_dict())


def load_nlm(source: str | Path) -> NeuralLM:
    """The feed-forward word language model of a checkpoint."""
    with _reading(source, "nlm") as checkpoint:
        config = checkpoint.config
        with torch.device("meta"):
            nlm = NeuralLM(config["vocabulary"], NeuralLMShape(**config["hyperparameters"]))
        assign_weights(nlm, checkpoint.tensors)
    return nlm
