"""The factories. spaCy imports them for every pipeline, so each imports its component late."""

from collections.abc import Callable
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..errors import CtxembError
from ..io.saved_pipelines import record_requirements

_FLAIR = {"@architectures": "spacy-ctxemb.Flair.v1", "source": "en-small"}
# Dropout drowns the raw columns in noise. None standardises them whenever there are examples.
_FLAIR_TO_LEARN_FROM = {**_FLAIR, "standardize": None}
_ENCODER = {"@architectures": "spacy-ctxemb.BiLSTM.v1", "embed": _FLAIR_TO_LEARN_FROM}
_SHARED = {"@architectures": "spacy-ctxemb.Shared.v1"}
_TAGGER = {"@architectures": "spacy-ctxemb.CRFTagger.v1", "tok2vec": _ENCODER}
_ENSEMBLE = {"@architectures": "spacy-ctxemb.TextEnsemble.v1", "tok2vec": _FLAIR}


@Language.factory(
    "ctxemb",
    assigns=["doc._.ctxemb", "span._.ctxemb", "token._.ctxemb"],
    default_config={"model": _FLAIR, "attr": "ctxemb"},
)
def make_embedder(nlp: Language, name: str, model: Model[Any, Any], attr: str) -> Any:
    """Make the `ctxemb` component, which stores token vectors on each Doc."""
    from .embedder import ContextualEmbedder

    record_requirements(nlp, model)
    return ContextualEmbedder(nlp.vocab, model, name, attr=attr)


@Language.factory(
    "ctxemb_tagger",
    # spaCy takes one list for a factory, so this one covers every `target`.
    assigns=["doc.ents", "token.ent_iob", "token.ent_type", "doc.spans", "token.tag", "token.pos"],
    default_config={
        "model": _TAGGER,
        "target": "ents",
        "spans_key": "sc",
        "overwrite": None,
        "outside_penalty": 0.0,
        "score_attr": "ctxemb_score",
        "scorer": None,
        "confidence": "marginal",
        "threshold": None,
        "vary_case": 0.0,
        "split_lines": False,
    },
    # The target decides which of these exist. spaCy counts one that does not as 0.
    default_score_weights={"ents_f": 0.25, "spans_sc_f": 0.25, "tag_acc": 0.25, "pos_acc": 0.25},
)
def make_tagger(
    nlp: Language,
    name: str,
    model: Model[Any, Any],
    target: str,
    spans_key: str,
    overwrite: bool | None,
    outside_penalty: float,
    score_attr: str,
    scorer: Callable[..., Any] | None,
    confidence: str,
    threshold: float | None,
    vary_case: float,
    split_lines: bool,
) -> Any:
    """Make the `ctxemb_tagger` component, which labels spans or tokens."""
    from .tagger import SequenceTagger

    record_requirements(nlp, model)
    return SequenceTagger(
        nlp.vocab,
        model,
        name,
        target=target,
        spans_key=spans_key,
        overwrite=overwrite,
        outside_penalty=outside_penalty,
        score_attr=score_attr,
        scorer=scorer,
        confidence=confidence,
        threshold=threshold,
        vary_case=vary_case,
        split_lines=split_lines,
    )


@Language.factory(
    "ctxemb_textcat",
    assigns=["doc.cats", "doc._.ctxemb_label"],
    default_config={
        "model": _ENSEMBLE,
        "alternative": None,
        "balance": True,
        "coverage": 0.95,
        "threshold": 0.5,
        "scorer": None,
    },
    default_score_weights={
        "cats_score": 1.0,
        "cats_micro_f": 0.0,
        "cats_ece": 0.0,
        **dict.fromkeys(("cats_score_desc", "cats_micro_p", "cats_micro_r", "cats_macro_p")),
        **dict.fromkeys(("cats_macro_r", "cats_macro_f", "cats_macro_auc", "cats_f_per_type")),
    },
)
def make_textcat(
    nlp: Language,
    name: str,
    model: Model[Any, Any],
    alternative: Model[Any, Any] | None,
    balance: bool,
    coverage: float,
    threshold: float,
    scorer: Callable[..., dict[str, Any]] | None,
) -> Any:
    """Make the `ctxemb_textcat` component, which classifies texts."""
    from .textcat import TextClassifier

    record_requirements(nlp, model, alternative)
    return TextClassifier(
        nlp.vocab,
        model,
        name,
        alternative=alternative,
        balance=balance,
        coverage=coverage,
        threshold=threshold,
        scorer=scorer,
    )


@Language.factory(
    "ctxemb_intent",
    assigns=["doc.cats", "doc._.ctxemb_label", "doc.ents", "token.ent_iob", "token.ent_type"],
    default_config={
        "embed": _FLAIR_TO_LEARN_FROM,
        "intent": {"model": {**_ENSEMBLE, "tok2vec": _SHARED}},
        "slots": {"model": {**_TAGGER, "tok2vec": {**_ENCODER, "embed": _SHARED}}},
    },
    default_score_weights={"utterance_acc": 1.0, "cats_micro_f": 0.0, "ents_f": 0.0},
)
def make_intent(
    nlp: Language, name: str, embed: Model[Any, Any], intent: dict[str, Any], slots: dict[str, Any]
) -> Any:
    """Make the `ctxemb_intent` component. intent, slots: a classifier's and a tagger's settings."""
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


@Language.factory(
    "ctxemb_srl",
    assigns=["doc.spans"],
    default_config={
        "model": {"@architectures": "spacy-ctxemb.SentenceNetwork.v1", "tok2vec": _ENCODER},
        "predicate_pos": ["VERB"],
        "scorer": None,
    },
    default_score_weights={"srl_f": 1.0, "srl_p": 0.0, "srl_r": 0.0, "srl_per_type": None},
)
def make_srl(
    nlp: Language,
    name: str,
    model: Model[Any, Any],
    predicate_pos: list[str],
    scorer: Callable[..., Any] | None,
) -> Any:
    """Make the `ctxemb_srl` component, which labels semantic roles."""
    from .srl import RoleLabeller

    record_requirements(nlp, model)
    return RoleLabeller(nlp.vocab, model, name, predicate_pos=predicate_pos, scorer=scorer)


@Language.factory(
    "ctxemb_spancat",
    assigns=["doc.spans"],
    default_config={
        "model": {"@architectures": "spacy-ctxemb.NestedCRF.v1", "tok2vec": _ENCODER},
        "spans_key": "sc",
        "threshold": 0.4,
        "score_attr": "ctxemb_score",
        "scorer": None,
    },
    default_score_weights={"spans_sc_f": 1.0, "spans_sc_p": 0.0, "spans_sc_r": 0.0},
)
def make_spancat(
    nlp: Language,
    name: str,
    model: Model[Any, Any],
    spans_key: str,
    threshold: float,
    score_attr: str,
    scorer: Callable[..., Any] | None,
) -> Any:
    """Make the `ctxemb_spancat` component, which finds nested spans."""
    from .spancat import NestedSpanTagger

    record_requirements(nlp, model)
    return NestedSpanTagger(
        nlp.vocab,
        model,
        name,
        spans_key=spans_key,
        threshold=threshold,
        score_attr=score_attr,
        scorer=scorer,
    )


@Language.factory(
    "ctxemb_qa",
    assigns=["doc.spans"],
    default_config={
        "model": {"@architectures": "spacy-ctxemb.BiDAF.v1", "tok2vec": _ENCODER},
        "top": 3,
        "score_attr": "ctxemb_score",
        "scorer": None,
    },
    default_score_weights={"qa_f": 1.0, "qa_em": 0.0},
)
def make_qa(
    nlp: Language,
    name: str,
    model: Model[Any, Any],
    top: int,
    score_attr: str,
    scorer: Callable[..., Any] | None,
) -> Any:
    """Make the `ctxemb_qa` component, which answers a question from its context."""
    from .qa import QuestionAnswerer

    record_requirements(nlp, model)
    return QuestionAnswerer(nlp.vocab, model, name, top=top, score_attr=score_attr, scorer=scorer)


@Language.factory(
    "ctxemb_coref",
    assigns=["doc.spans"],
    default_config={
        "model": {"@architectures": "spacy-ctxemb.AntecedentRanker.v1", "tok2vec": _ENCODER},
        "threshold": 0.4,
        "score_attr": "ctxemb_score",
        "scorer": None,
    },
    default_score_weights={
        "coref_f": 1.0,
        **dict.fromkeys(("coref_muc_f", "coref_b3_f", "coref_ceafe_f"), 0.0),
    },
)
def make_coref(
    nlp: Language,
    name: str,
    model: Model[Any, Any],
    threshold: float,
    score_attr: str,
    scorer: Callable[..., Any] | None,
) -> Any:
    """Make the `ctxemb_coref` component, which resolves coreference."""
    from .coref import CoreferenceResolver

    record_requirements(nlp, model)
    return CoreferenceResolver(
        nlp.vocab, model, name, threshold=threshold, score_attr=score_attr, scorer=scorer
    )
