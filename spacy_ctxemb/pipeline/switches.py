"""Reaching the layers of a pipeline that is loaded already, to read or change their settings."""

from collections.abc import Iterator
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..layers.checks import check_precision
from ..layers.embed.elmo import Mix, mixes_in
from ..layers.embed.pooled_flair import PooledFlairOptions
from ..layers.options import LayerOptions, PrecisionOptions, layers_with

_VARIABLE = "${vars.precision}"


def set_precision(nlp: Language, precision: str) -> None:
    """Switch every layer that declares `PrecisionOptions`."""
    check_precision(precision)
    _switch(nlp, PrecisionOptions, "precision", precision)
    if "precision" in nlp.config.get("vars", {}):
        nlp.config["vars"]["precision"] = precision


def freeze_memory(nlp: Language, frozen: bool) -> None:
    """Stop every `PooledFlair` layer from learning words, or let it go on."""
    _switch(nlp, PooledFlairOptions, "frozen", frozen)


def elmo_mixes(nlp: Language) -> dict[str, list[Mix]]:
    """By component, the learned mix of each `Elmo` layer."""
    return {name: mixes for name, model in _models(nlp) if (mixes := mixes_in(model))}


def _models(nlp: Language) -> Iterator[tuple[str, Model[Any, Any]]]:
    for name, component in nlp.components:
        if isinstance(model := getattr(component, "model", None), Model):
            yield name, model


def _switch(nlp: Language, kind: type[LayerOptions], setting: str, value: object) -> None:
    """Change a setting in the layers and in the config, so the pipeline is saved as it runs."""
    for name, model in _models(nlp):
        for _, options in layers_with(model, kind):
            setattr(options, setting, value)
            for block in _blocks_of(nlp.get_pipe_config(name), options.architecture):
                if block.get(setting) != _VARIABLE:
                    block[setting] = value


def _blocks_of(config: dict[str, Any], architecture: str) -> Iterator[dict[str, Any]]:
    """The blocks of a config that name any version of an architecture."""
    name = str(config.get("@architectures"))
    if architecture in (name, name.rpartition(".")[0]):
        yield config
    for inner in config.values():
        if isinstance(inner, dict):
            yield from _blocks_of(inner, architecture)
