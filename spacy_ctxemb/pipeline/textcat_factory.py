"""The factory of `ctxemb_textcat`. spaCy imports it for every pipeline, so it must stay light."""

from collections.abc import Callable
from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..io.requirements import record_requirements


@Language.factory(
    "ctxemb_textcat",
    assigns=["doc.cats", "doc._.ctxemb_label"],
    default_config={
        "model": {
            "@architectures": "spacy-ctxemb.TextEnsemble.v1",
            "tok2vec": {"@architectures": "spacy-ctxemb.Flair.v1", "source": "en-small"},
        },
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
    """Make a `TextClassifier`."""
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
