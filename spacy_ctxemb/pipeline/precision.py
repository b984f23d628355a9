"""Changing the precision of a pipeline that is loaded already."""

from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..layers.checks import check_precision

_ARCHITECTURES = ("spacy-ctxemb.Flair.",)
_VARIABLE = "${vars.precision}"


def set_precision(nlp: Language, precision: str) -> None:
    """The config changes too, so that the pipeline is saved as it runs."""
    check_precision(precision)
    for name, component in nlp.components:
        model = getattr(component, "model", None)
        for layer in model.walk() if isinstance(model, Model) else ():
            if layer.name.startswith("ctxemb_") and hasattr(
                layer.attrs.get("options"), "precision"
            ):
                layer.attrs["options"].precision = precision
        _set_in_config(nlp.get_pipe_config(name), precision)
    if "precision" in nlp.config.get("vars", {}):
        nlp.config["vars"]["precision"] = precision


def _set_in_config(block: dict[str, Any], precision: str) -> None:
    is_ours = str(block.get("@architectures")).startswith(_ARCHITECTURES)
    if is_ours and block.get("precision") != _VARIABLE:
        block["precision"] = precision
    for value in block.values():
        if isinstance(value, dict):
            _set_in_config(value, precision)
