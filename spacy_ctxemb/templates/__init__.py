"""`ctxemb init-config` as a function."""

import json
from collections.abc import Sequence
from pathlib import Path

import jinja2

from ..checkpoint import bundled_names, find_source, read_config
from ..corpora.columns import check_task
from ..errors import CtxembError
from ..languages import blank_pipeline, warn_of_other_language
from .base import Base

EMBEDDINGS = ("flair", "charcnn", "vectors", "lookup")
DEFAULT_EMBEDDINGS = ("flair", "charcnn", "vectors")
DEFAULT_LM = "en-small"

# The scores that the factory announces. A config hides those that its target does not have.
_FACTORY_SCORES = ("ents_f", "spans_sc_f", "tag_acc", "pos_acc")


def make_config(
    task: str = "ner",
    *,
    lang: str | None = None,
    embeddings: Sequence[str] = DEFAULT_EMBEDDINGS,
    base: str | None = None,
    lm: str = DEFAULT_LM,
) -> str:
    """The text of a config for `spacy train`. lang: by default that of `base`, or en."""
    check_task(task)
    if not embeddings or set(embeddings) - set(EMBEDDINGS):
        raise CtxembError(
            f"--embeddings takes some of {', '.join(EMBEDDINGS)}, not {','.join(embeddings)!r}."
        )
    existing = None if base is None else Base.load(base)
    if existing and lang not in (None, existing.lang):
        raise CtxembError(f"--lang is {lang}, but {base} is a pipeline for {existing.lang}.")
    lang = existing.lang if existing else lang or "en"
    blank_pipeline(lang)
    if "flair" in embeddings:
        warn_of_other_language(lm, read_config(lm).get("lang"), lang)
        lm = lm if lm in bundled_names() else str(find_source(lm).resolve())

    # Chunks must not displace the entities of an existing pipeline.
    target = "tag" if task == "pos" else "spans" if task == "chunk" and existing else "ents"
    name = "ctxemb_tagger"
    while existing and name in existing.components:
        name += f"_{task}"
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["json"] = lambda value: json.dumps(value).replace("$", "$$")
    template = Path(__file__).with_name("tagger.cfg.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        task=task,
        lang=lang,
        embeddings=list(dict.fromkeys(embeddings)),
        base=existing,
        lm=lm,
        name=name,
        target=target,
        score_weights=_score_weights(target, existing.scores if existing else ()),
    )


def _score_weights(target: str, others: Sequence[str]) -> dict[str, float | None]:
    """Only the new component's score chooses the best model."""
    prefix = "spans_chunks" if target == "spans" else target
    own = {f"{prefix}_f": 1.0, f"{prefix}_p": 0.0, f"{prefix}_r": 0.0}
    own = {"tag_acc": 1.0} if target == "tag" else own
    return {**own, **{score: None for score in (*_FACTORY_SCORES, *others) if score not in own}}
