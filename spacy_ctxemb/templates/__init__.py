"""`ctxemb init-config` as a function."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from ..corpora.options import SPANCAT_KEY
from ..errors import CtxembError, check_choice, check_sizes, warn
from ..nn.embed.transformer_import import supported_config
from ..tasks import TAGGING_TASKS, Recipe, get_task
from ..text.languages import blank_pipeline
from .base import Base, tokenizer_section
from .presets import Transformer, get_preset
from .sources import choose_embeddings

_CONTINUED = Recipe(600, words=20_000, dropout=0.0, rate=0.0005)
_MANY_WORDS = 60_000
_ADD_ADVICE = " To add a new component to it, give it only as --base."
# The scores that the factory announces. A config hides those that its target does not have.
_TAGGER_SCORES = ("ents_f", "spans_sc_f", "tag_acc", "pos_acc")


def make_config(
    task: str = "ner",
    *,
    lang: str | None = None,
    embeddings: Sequence[str] | None = None,
    base: str | None = None,
    lm: str | Sequence[str] = (),
    encoder: str = "bilstm",
    multilabel: bool = False,
    continue_training: bool = False,
    transfer: str | None = None,
    joint: str | None = None,
    preset: str | None = None,
    words: int | None = None,
    gazetteer: bool = False,
    transformer: str | None = None,
    gpu: bool = False,
) -> str:
    """The text of a config for `spacy train`. The arguments are the command's options.

    lang: by default that of `base`, or en. lm: a Flair source, an ELMo source, or one of each.
    words: the size of the training data, which the number of steps then follows.
    gazetteer: add a layer that consults a word list, whose file is `paths.patterns`.
    transformer: takes the place of the preset's. The preset is then `balanced` by default.
    gpu: the config is for a GPU, on which a preset may train more.
    """
    row = get_task(task)
    _check_combination(task, base, multilabel, continue_training, transfer, joint)
    if transformer and not continue_training:
        preset = preset or "balanced"
    has_stack = bool(lm or embeddings or preset or gazetteer or transformer)
    _check_model_options(task, encoder, has_stack, continue_training)
    check_sizes(words=words)
    chosen = get_preset(preset or "small").for_corpus(words)
    if gpu:
        chosen = chosen.on_gpu()
    recipe = _CONTINUED if continue_training else chosen.recipe_for(row)
    existing = None if base is None else Base.load(base)
    if existing and lang not in (None, existing.lang):
        raise CtxembError(f"--lang is {lang}, but {base} is a pipeline for {existing.lang}.")
    if existing and existing.reads_pairs and row.texts == 1:
        raise CtxembError(f"{base} reads pairs of texts, and --task {task} has only single texts.")
    if existing and task == "spancat" and SPANCAT_KEY in existing.span_groups:
        warn(f'The new spans will replace those that {base} writes to doc.spans["{SPANCAT_KEY}"].')
    lang = existing.lang if existing else lang or "en"
    values: dict[str, Any] = {
        "task": task,
        "lang": lang,
        "base": existing,
        "recipe": recipe.for_corpus(words) if words else recipe,
        "precision": chosen.precision,
        "transformer": chosen.transformer_for(row, lang),
    }
    values["tokenizer"] = (
        existing.tokenizer if existing else tokenizer_section(blank_pipeline(lang))
    )
    if existing and continue_training and task == "textcat":
        return _render("textcat", values | _continued_classifier(existing))
    if existing and continue_training:
        return _render("frame", values | _continued(existing, task))

    usual = chosen.embeddings_for(lang, row) if preset else chosen.embeddings
    stack, sources = choose_embeddings(embeddings, [lm] if isinstance(lm, str) else lm, lang, usual)
    # The encoder of `fast` takes only embedders that read no further than the word.
    if encoder == "bilstm" and not (gazetteer or sources):
        encoder = chosen.encoder
    stack += ["gazetteer"] if gazetteer else []
    if transformer:
        if not (values["transformer"] and "transformer" in stack):
            raise CtxembError(
                "--transformer takes the place of the preset's, and this model has none. Choose "
                "--preset balanced, accurate or fast."
            )
        values["transformer"] = _replaced(values["transformer"], transformer)
    # A stack of the user's own must not be passed over for a sentence encoder.
    if task == "textcat" and "transformer" in stack and set(stack) <= set(usual) and not lm:
        values["sentence_encoder"] = _sentence_encoder(chosen.sentence_encoder, transformer, words)
        values["has_own_transformer"] = bool(transformer)
    values |= {"embeddings": stack, "sources": sources, "encoder": encoder}
    if row.is_tagging and "transformer" in stack and values["transformer"]:
        values["reads_passages"] = values["transformer"].context == "doc"
    if joint:
        return _render("joint", values | _joint(task, joint))
    name = "textcat_multilabel" if multilabel else row.component
    while existing and name in existing.components:
        name += f"_{task}"
    target = _target(task, beside_entities=existing is not None)
    hidden = [
        *(_TAGGER_SCORES if task in TAGGING_TASKS else ()),
        *(existing.scores if existing else ()),
    ]
    own = _tagger_scores(target) if row.is_tagging else {row.score: 1.0}
    if task == "intent":
        own |= {"cats_micro_f": 0.0, "ents_f": 0.0}
    values |= {
        "name": name,
        "pipeline": [*(existing.components if existing else ()), name],
        "target": target,
        "score_weights": _weights(own, hidden),
        "multilabel": multilabel,
        "transfer": transfer,
    }
    return _render(row.template, values)


def _sentence_encoder(
    usual: Transformer | None, name: str | None, words: int | None
) -> Transformer | None:
    """A classifier's encoder. On much data fewer layers are trained, or it would take too long."""
    if usual and words and words > _MANY_WORDS:
        usual = replace(usual, fine_tune=2)
    return _replaced(usual, name) if usual and name else usual


def _replaced(usual: Transformer, name: str) -> Transformer:
    """Another model with the preset's settings, which are cut down if it has too few layers."""
    if Path(name).is_dir():
        name = str(Path(name).absolute())
    available = supported_config(name).num_hidden_layers
    depth = available if usual.depth is None else min(usual.depth, available)
    return replace(
        usual,
        english=name,
        multilingual=name,
        depth=None if usual.depth is None else depth,
        layers=min(usual.layers, max(depth, 1)),
        fine_tune=min(usual.fine_tune, depth),
    )


def _check_combination(
    task: str,
    base: str | None,
    multilabel: bool,
    continue_training: bool,
    transfer: str | None,
    joint: str | None,
) -> None:
    if multilabel and get_task(task).annotation != "categories":
        raise CtxembError("--multilabel is for --task textcat and --task pair.")
    if continue_training and base is None:
        raise CtxembError("--continue needs the pipeline to train further, as --base.")
    if continue_training and task not in (*TAGGING_TASKS, "textcat"):
        raise CtxembError(f"--continue and --from are for {', '.join(TAGGING_TASKS)} and textcat.")
    if (transfer or joint) and task not in TAGGING_TASKS:
        raise CtxembError(f"--transfer and --joint are for {', '.join(TAGGING_TASKS)}.")
    if sum(map(bool, (base, transfer, joint))) > 1:
        raise CtxembError("Give only one of --base, --transfer and --joint.")
    if transfer:
        check_choice("--transfer", transfer, ("tuned", "frozen"))
    if joint:
        check_choice("--joint", joint, [other for other in TAGGING_TASKS if other != task])


def _check_model_options(task: str, encoder: str, has_stack: bool, continue_training: bool) -> None:
    check_choice("--encoder", encoder, ("bilstm", "window"))
    if continue_training and (has_stack or encoder != "bilstm"):
        raise CtxembError(
            "--continue keeps the model, so leave out --preset, --lm, --embeddings and --encoder, "
            "and --gazetteer and --transformer."
        )
    if task == "textcat" and encoder != "bilstm":
        raise CtxembError("--task textcat has no encoder, so leave out --encoder.")


def _target(task: str, *, beside_entities: bool) -> str:
    """Chunks must not displace entities."""
    return "tag" if task == "pos" else "spans" if task == "chunk" and beside_entities else "ents"


def _continued(base: Base, task: str) -> dict[str, Any]:
    def fitness(name: str) -> tuple[bool, bool]:
        target, spans_key = base.taggers[name]
        return (task == "chunk") == (spans_key == "chunks"), target == "ents"

    fitting = [
        n
        for n, (target, _) in base.taggers.items()
        if (task == "pos") == (target in ("tag", "pos"))
    ]
    if not (names := sorted(fitting, key=fitness)):
        advice = " For its classifier, pass --task textcat." if base.classifiers else _ADD_ADVICE
        raise CtxembError(
            f"{base.name} has no ctxemb_tagger for --task {task} to train further.{advice}"
        )
    own = _tagger_scores(*base.taggers[names[-1]])
    return {
        "name": names[-1],
        "pipeline": base.components,
        "embeddings": [],
        "sources": {},
        "is_listening": names[-1] in base.listeners,
        "reads_passages": base.reads_passages,
        "score_weights": _weights(own, base.scores),
    }


def _continued_classifier(base: Base) -> dict[str, Any]:
    if not base.classifiers:
        raise CtxembError(f"{base.name} has no ctxemb_textcat to train further.{_ADD_ADVICE}")
    name = list(base.classifiers)[-1]
    return {
        "name": name,
        "pipeline": base.components,
        "embeddings": [],
        "sources": {},
        "is_listening": name in base.listeners,
        "multilabel": base.classifiers[name],
        "score_weights": _weights({"cats_score": 1.0}, base.scores),
    }


def _joint(task: str, other: str) -> dict[str, Any]:
    """Only the first task's score chooses the best model."""
    targets = [_target(each, beside_entities="ner" in (task, other)) for each in (task, other)]
    names = ["ctxemb_tagger", f"ctxemb_tagger_{other}"]
    own = _tagger_scores(targets[0]) | dict.fromkeys(_tagger_scores(targets[1]), 0.0)
    return {
        "joint": other,
        "pipeline": ["tok2vec", *names],
        "taggers": list(zip(names, targets, (task, other), strict=True)),
        "score_weights": _weights(own, _TAGGER_SCORES),
    }


def _tagger_scores(target: str, spans_key: str = "chunks") -> dict[str, float]:
    if target in ("tag", "pos"):
        return {f"{target}_acc": 1.0}
    prefix = f"spans_{spans_key}" if target == "spans" else target
    return {f"{prefix}_f": 1.0, f"{prefix}_p": 0.0, f"{prefix}_r": 0.0}


def _weights(own: dict[str, float], hidden: Sequence[str]) -> dict[str, float | None]:
    """Only the trained component's score chooses the best model."""
    return {**own, **{score: None for score in hidden if score not in own}}


def _render(template: str, values: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["json"] = _as_json
    return environment.get_template(f"{template}.cfg.jinja").render(values)


def _as_json(value: object) -> str:
    """A `$` is written as JSON's escape, since `spacy train` would leave `$$` doubled."""
    if "${" in (text := json.dumps(value)):
        raise CtxembError(
            f"A config cannot hold {text}, because spaCy takes ${{ for the start of a variable. "
            "Rename the folder, or name a link to it."
        )
    return text.replace("$", "\\u0024")
