"""The factory of `ctxemb_intent`. spaCy imports it for every pipeline, so it must stay light."""

from collections.abc import Callable
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..errors import CtxembError
from ..io.requirements import record_requirements
from .factories import make_tagger
from .textcat_factory import make_textcat

_SHARED = {"@architectures": "spacy-ctxemb.Shared.v1"}
_ENCODER = {"@architectures": "spacy-ctxemb.BiLSTM.v1", "embed": _SHARED}


@Language.factory(
    "ctxemb_intent",
    assigns=["doc.cats", "doc._.ctxemb_label", "doc.ents", "token.ent_iob", "token.ent_type"],
    default_config={
        "embed": {
            "@architectures": "spacy-ctxemb.Flair.v1",
            "source": "en-small",
            "standardize": None,
        },
        "intent": {"model": {"@architectures": "spacy-ctxemb.TextEnsemble.v1", "tok2vec": _SHARED}},
        "slots": {"model": {"@architectures": "spacy-ctxemb.CRFTagger.v1", "tok2vec": _ENCODER}},
    },
    default_score_weights={"utterance_acc": 1.0, "cats_micro_f": 0.0, "ents_f": 0.0},
)
def make_intent(
    nlp: Language, name: str, embed: Model[Any, Any], intent: dict[str, Any], slots: dict[str, Any]
) -> Any:
    """Make an `IntentParser`. intent, slots: the settings of a classifier and of a tagger."""
    from .intent import IntentParser

    record_requirements(nlp, embed)

    def make_half(make: Callable[..., Any], factory: str, settings: dict[str, Any]) -> Any:
        defaults = nlp.get_factory_meta(factory).default_config or {}
        if unknown := sorted(settings.keys() - defaults.keys() - {"factory"}):
            raise CtxembError(f"{name}: {factory} has no setting {unknown[0]!r}.")
        return make(nlp, name, **{key: settings.get(key, value) for key, value in defaults.items()})

    classifier = make_half(make_textcat, "ctxemb_textcat", intent)
    tagger = make_half(make_tagger, "ctxemb_tagger", slots)
    return IntentParser(nlp.vocab, embed, classifier, tagger, name)
