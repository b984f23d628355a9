"""Reaching the layers of a pipeline that is loaded already, to read or change their settings."""

from collections.abc import Iterator
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..errors import CtxembError
from ..io.privacy import blocks_in
from ..layers.embed.elmo import Mix, mixes_in
from ..layers.embed.pooled_flair import PooledFlairOptions
from ..layers.heads.text_pair import BiDAFOptions, TextPairOptions
from ..layers.options import (
    LayerOptions,
    PrecisionOptions,
    check_precision,
    find_options,
    layers_with,
)

_VARIABLE = "${vars.precision}"


def set_precision(nlp: Language, precision: str) -> None:
    """Switch every layer that declares `PrecisionOptions`."""
    check_precision(precision)
    _switch(nlp, PrecisionOptions, "precision", precision)
    if "precision" in nlp.config.get("vars", {}):
        nlp.config["vars"]["precision"] = precision


def freeze_memory(nlp: Language, frozen: bool) -> None:
    """Stop every `PooledFlair` layer from learning words, or have it learn at prediction too."""
    _switch(nlp, PooledFlairOptions, "frozen", frozen)
    _switch(nlp, PooledFlairOptions, "keep_learning", not frozen)


def elmo_mixes(nlp: Language) -> dict[str, list[Mix]]:
    """By component, the learned mix of each `Elmo` layer."""
    return {name: mixes for name, model in _models(nlp) if (mixes := mixes_in(model))}


def reads_pairs(component: object) -> bool:
    """Whether a component needs Docs from `spacy_ctxemb.pair`, and cannot take a plain text."""
    model = getattr(component, "model", None)
    kinds = TextPairOptions, BiDAFOptions
    return isinstance(model, Model) and any(find_options(model, kind) for kind in kinds)


def check_reads_single_texts(nlp: Language, command: str) -> None:
    """Refuse a pipeline for pairs or questions in a command that gives it raw text."""
    if names := [name for name, component in nlp.pipeline if reads_pairs(component)]:
        raise CtxembError(
            f"{names[0]} reads pairs of texts, and `{command}` has only single texts."
        )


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
    for block in blocks_in(config):
        name = str(block.get("@architectures"))
        if architecture in (name, name.rpartition(".")[0]):
            yield block
