"""`spacy-ctxemb.copy_encoder.v1`: start from the encoder that another task trained."""

from collections.abc import Callable
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..errors import CtxembError
from ..text.languages import load_pipeline


def make_encoder_copier(
    source: str | None, component: str | None = None
) -> Callable[[Language], Language]:
    """A callback for `[initialize.before_init]`. Each layer built like the encoder copies it.

    component: the one in `source` whose `tok2vec` is copied. By default the last that has one.
    """

    def copy_encoder(nlp: Language) -> Language:
        if source is None:
            raise CtxembError("Name the pipeline of the first task, with --paths.encoder.")
        encoders = _encoders(load_pipeline(source))
        if not encoders or (component and component not in encoders):
            raise CtxembError(f"{source} has no encoder {component or ''} to copy.")
        encoder = encoders[component or list(encoders)[-1]]
        layers = [layer for own in _encoders(nlp).values() for layer in own.walk()]
        if not (twins := [layer for layer in layers if _outline(layer) == _outline(encoder)]):
            raise CtxembError(
                f"No layer is built like the encoder of {source} ({_outline(encoder)}). Write the "
                "config with the same --embeddings and --encoder as that pipeline's."
            )
        for twin in twins:
            twin.from_bytes(encoder.to_bytes())
        return nlp

    return copy_encoder


def _encoders(nlp: Language) -> dict[str, Model[Any, Any]]:
    found = {}
    for name, pipe in nlp.components:
        if isinstance(model := getattr(pipe, "model", None), Model):
            is_shared = hasattr(pipe, "listeners")
            encoder = model if is_shared else model.maybe_get_ref("tok2vec")
            if encoder is not None and "listener" not in encoder.name:
                found[name] = encoder
    return found


def _outline(layer: Model[Any, Any]) -> str:
    inner = ", ".join(map(_outline, layer.layers))
    return layer.name + (f"[{inner}]" if inner else "")
