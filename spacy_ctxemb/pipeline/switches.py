"""Reaching the layers of a pipeline that is loaded already, to read or change their settings."""

from collections.abc import Iterator
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..layers.bridge import is_ours
from ..layers.checks import check_precision
from ..layers.embed.elmo import Mix, mixes_in

_VARIABLE = "${vars.precision}"


def set_precision(nlp: Language, precision: str) -> None:
    check_precision(precision)
    layers = tuple(f"spacy-ctxemb.{name}." for name in ("Flair", "Elmo", "TransformerLayers"))
    _switch(nlp, layers, "precision", precision)
    if "precision" in nlp.config.get("vars", {}):
        nlp.config["vars"]["precision"] = precision


def freeze_memory(nlp: Language, frozen: bool) -> None:
    _switch(nlp, ("spacy-ctxemb.PooledFlair.",), "frozen", frozen)


def elmo_mixes(nlp: Language) -> dict[str, list[Mix]]:
    return {name: mixes for name, model in _models(nlp) if (mixes := mixes_in(model))}


def _models(nlp: Language) -> Iterator[tuple[str, Model[Any, Any]]]:
    for name, component in nlp.components:
        if isinstance(model := getattr(component, "model", None), Model):
            yield name, model


def _switch(nlp: Language, architectures: tuple[str, ...], setting: str, value: Any) -> None:
    """The config changes too, so that the pipeline is saved as it runs."""

    def set_in_config(block: dict[str, Any]) -> None:
        has_it = str(block.get("@architectures")).startswith(architectures)
        if has_it and block.get(setting) != _VARIABLE:
            block[setting] = value
        for inner in block.values():
            if isinstance(inner, dict):
                set_in_config(inner)

    for name, model in _models(nlp):
        for layer in filter(is_ours, model.walk()):
            if hasattr(layer.attrs.get("options"), setting):
                setattr(layer.attrs["options"], setting, value)
        set_in_config(nlp.get_pipe_config(name))
