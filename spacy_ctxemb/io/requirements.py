"""Recording in a pipeline's meta which extra it needs, so that `spacy package` requires that too.

spaCy finds this library in the config by itself, but it cannot know of extras. It has no hook for
the meta either. So a component records its needs when it is made, which includes the load that
`spacy package` does, and again when it is saved, since one that is sourced is not made anew.
"""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import srsly
from spacy.language import Language
from thinc.api import Model

from .atomic import write_atomically
from .saved_pipelines import read_meta

# `TransformerLayers.v1` runs through spacy-transformers, which the config does not show.
_LAYER_OF_SPACY_TRANSFORMERS = "ctxemb_transformer_layers"


def record_requirements(nlp: Language, *new_models: Model[Any, Any] | None) -> None:
    """Add to `nlp.meta` what its components need, and the models of one that is about to join."""
    models = [getattr(component, "model", None) for _, component in nlp.components]
    if needed := _requirements_of([*models, *new_models]):
        _add(nlp.meta, needed)


def record_saved_requirements(folder: Path, model: Model[Any, Any]) -> None:
    """Add what a model needs to the `meta.json` of a pipeline that is being saved in the folder."""
    if (needed := _requirements_of([model])) and (meta := read_meta(folder)) and _add(meta, needed):
        write_atomically(folder / "meta.json", srsly.json_dumps(meta, indent=2).encode())


def _requirements_of(models: Iterable[object]) -> list[str]:
    """They have no upper bound, because later releases open every stored pipeline."""
    extras = set()
    for layer in (layer for model in models if isinstance(model, Model) for layer in model.walk()):
        if layer.name == _LAYER_OF_SPACY_TRANSFORMERS:
            extras.add("transformers")
        elif any(getattr(shim, "needs_torch", False) for shim in layer.shims):
            extras.add("train")
    return [f"spacy-ctxemb[{extra}]>={version('spacy-ctxemb')}" for extra in sorted(extras)]


def _add(meta: dict[str, Any], needed: list[str]) -> bool:
    """Return whether any was new. The old list is not changed, as another meta may share it."""
    known = meta.get("requirements") or []
    meta["requirements"] = [*known, *(each for each in needed if each not in known)]
    return len(meta["requirements"]) > len(known)
