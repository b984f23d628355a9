"""Every training run behind the manual's figures. `{out}` is the folder that holds all runs."""

from dataclasses import dataclass, field, replace
from typing import Any

from .corpora import SQUAD_SAMPLE


@dataclass(frozen=True)
class Experiment:
    """options: of `make_config`; None is spaCy's own recommended config.
    changes: to that config, by dotted name. dev_only: a variant, whose test score is not taken.
    scored: how many random items of the test data are scored, where all would take too long.
    """

    corpus: str
    options: dict[str, Any] | None = field(default_factory=dict)
    changes: dict[str, Any] = field(default_factory=dict)
    dev_only: bool = False
    scored: int | None = None


REMOVED = "(removed)"
_ENCODER = "components.ctxemb_tagger.model.tok2vec"


def _layer(name: str, **settings: Any) -> dict[str, Any]:
    return {"@architectures": f"spacy-ctxemb.{name}.v1", **settings}


def _stack(*embeddings: str, **options: Any) -> dict[str, Any]:
    lm = ["{out}/elmo"] if "elmo" in embeddings else []
    return {"embeddings": embeddings, "lm": lm, **options}


def _steps(count: int) -> dict[str, Any]:
    return {"training.max_steps": count, "training.eval_frequency": count // 3}


def _simple(steps: int, encoder: str | None = _ENCODER) -> dict[str, Any]:
    """For the side studies: AdamW, one BiLSTM layer, and the CRF's best path."""
    return {
        "training.optimizer.@optimizers": "Adam.v1",
        "training.optimizer.L2": 0.01,
        "training.optimizer.total_steps": REMOVED,
        "components.ctxemb_tagger.threshold": None,
        **({f"{encoder}.depth": 1} if encoder else {}),
        **_steps(steps),
    }


def _trec(**changes: Any) -> Experiment:
    """Kim's static model on the word vectors alone, with one thing changed."""
    own = {f"components.textcat.model.{name}": value for name, value in changes.items()}
    parse = {f"corpora.{part}.gold_parse": True for part in ("train", "dev") if "tree" in changes}
    return Experiment("trec", _stack("vectors"), own | parse | _steps(750), dev_only=True)


def _pooling(name: str) -> Experiment:
    return _trec(pooling={"@misc": f"spacy-ctxemb.{name}_pooling.v1"})


def _mean(weighting: str) -> Experiment:
    model = _layer("TextMean", weighting=weighting, tok2vec=_layer("WordVectors"))
    changes = {
        "components.textcat.model": model,
        "training.optimizer.learn_rate.initial_rate": 0.02,
    }
    return Experiment("trec", _stack("vectors"), changes | _steps(750), dev_only=True)


_PLAIN = ("charcnn", "vectors")
_TWO_CHANNELS = {"frozen": _layer("WordVectors"), "tuned": _layer("WordVectors", fine_tune=True)}
_TOP_LAYER = {f"{_ENCODER}.embed.*.elmo.layers": "top"}
_NO_VECTORS = {"paths.vectors": None}
_ADAM_FIRST = {"training.optimizer.total_steps": 0}
_DUTCH = {
    "paths.vectors": "{out}/vectors-nl",
    f"{_ENCODER}.embed.*.flair": _layer(
        "PooledFlair",
        pooling="mean",
        only_capitalized=True,
        keep_learning=True,
        embed=_layer("Flair", source="{out}/lm-nl", standardize=True),
    ),
    f"{_ENCODER}.depth": 2,
    f"{_ENCODER}.locked_dropout": 0.4,
    **_steps(3000),
}
_AFTER_POS = {"paths.encoder": "{out}/ewt-simple/model-best"} | _simple(450)
_WITH_POS = {f"paths.pos_{part}": f"{{out}}/corpus/ewt/{part}.spacy" for part in ("train", "dev")}

# How `balanced` reads other languages, with the English twin of its model. That never saw SQuAD.
_READER = "components.ctxemb_qa.model.tok2vec"
_CROSS_ENCODER = {
    "vars.transformer": "cross-encoder/ms-marco-MiniLM-L12-v2",
    f"{_READER}.embed.*.transformer.depth": None,
    f"{_READER}.embed.*.transformer.layers": 3,
    f"{_READER}.embed.*.transformer.fine_tune": 6,
    f"{_READER}.embed.*.transformer.lr_scale": 0.1,
    f"{_READER}.locked_dropout": 0.1,
    "corpora.dev.limit": 300,
    **_steps(540),
}

_NESTED = _stack("charcnn", "lookup")
# spaCy's `spancat` over the same encoder. Nearly all of the spans have at most 8 tokens.
_SUGGESTER = {
    "components.spancat.factory": "spancat",
    "components.spancat.suggester": {
        "@misc": "spacy.ngram_range_suggester.v1",
        "min_size": 1,
        "max_size": 8,
    },
    "components.spancat.model.@architectures": "spacy.SpanCategorizer.v1",
    "components.spancat.model.reducer": {"@layers": "spacy.mean_max_reducer.v1", "hidden_size": 64},
    "components.spancat.model.scorer": {"@layers": "spacy.LinearLogistic.v1"},
}


EXPERIMENTS = {
    **{name: Experiment(name) for name in ("wnut17", "conll2000", "trec", "sst2", "sst5")},
    "ewt": Experiment("ewt", {}, _ADAM_FIRST),
    **{f"wnut17-seed{n}": Experiment("wnut17", {}, {"system.seed": n}) for n in (1, 2)},
    "wnut17-vectors": Experiment("wnut17", _stack("vectors")),
    "wnut17-no-lm": Experiment("wnut17", _stack(*_PLAIN)),
    "wnut17-elmo": Experiment("wnut17", _stack("elmo", *_PLAIN)),
    "wnut17-both": Experiment("wnut17", _stack("flair", "elmo", *_PLAIN)),
    "dutch": Experiment("dutch", {"lm": ["{out}/lm-nl"]}, _DUTCH),
    "germeval": Experiment("germeval", {"lm": ["{out}/lm-de"]}, _NO_VECTORS | _ADAM_FIRST),
    "conll2000-window": Experiment(
        "conll2000", _stack("charcnn", "lookup", "vectors", encoder="window"), _simple(3600, None)
    ),
    "chunk1000": Experiment("conll2000-1000", _stack("charcnn", "lookup"), _simple(750)),
    "chunk1000-elmo": Experiment(
        "conll2000-1000", _stack("elmo", "charcnn", "lookup"), _simple(750)
    ),
    "chunk1000-top": Experiment(
        "conll2000-1000", _stack("elmo", "charcnn", "lookup"), _simple(750) | _TOP_LAYER
    ),
    "chunk1000-both": Experiment(
        "conll2000-1000", _stack("flair", "elmo", "charcnn", "lookup"), _simple(750)
    ),
    "ewt-simple": Experiment("ewt", {}, _simple(3000), dev_only=True),
    "chunk500": Experiment("conll2000-500", {}, _simple(450)),
    "chunk500-tuned": Experiment("conll2000-500", {"transfer": "tuned"}, _AFTER_POS),
    "chunk500-frozen": Experiment("conll2000-500", {"transfer": "frozen"}, _AFTER_POS),
    "chunk500-joint": Experiment(
        "conll2000-500", {"joint": "pos"}, _WITH_POS | _simple(1200, "components.tok2vec.model")
    ),
    "trec-max": _pooling("max"),
    "trec-average": _pooling("average"),
    "trec-k-max": _pooling("k_max"),
    "trec-regions": _pooling("region"),
    "trec-tree": _trec(tree=True),
    "trec-channels": _trec(tok2vec=_layer("Channels", **{"*": _TWO_CHANNELS})),
    "trec-mean": _mean("mean"),
    "trec-tfidf": _mean("tfidf"),
    "trec-spacy-dev": Experiment("trec", None, {"training.max_steps": 600}, dev_only=True),
    "sst5-no-lm": Experiment("sst5", _stack(*_PLAIN)),
    "sst5-elmo": Experiment("sst5", _stack("elmo", *_PLAIN)),
    "up-ewt": Experiment("up-ewt"),
    "up-ewt-no-lm": Experiment("up-ewt", _stack(*_PLAIN)),
    "up-ewt-elmo": Experiment("up-ewt", _stack("elmo", *_PLAIN)),
    "snli-no-lm": Experiment("snli", _stack(*_PLAIN), _steps(750)),
    "snli-elmo": Experiment("snli", _stack("elmo", *_PLAIN), _steps(750)),
    "squad-no-lm": Experiment("squad", _stack(*_PLAIN), _steps(450), scored=SQUAD_SAMPLE),
    "squad-elmo": Experiment("squad", _stack("elmo", *_PLAIN), _steps(450), scored=SQUAD_SAMPLE),
    "squad-fine-tuned": Experiment(
        "squad", _stack("transformer", preset="balanced"), _CROSS_ENCODER, scored=SQUAD_SAMPLE
    ),
    "litbank-no-lm": Experiment("litbank", _stack(*_PLAIN), _steps(600)),
    "litbank-elmo": Experiment("litbank", _stack("elmo", *_PLAIN), _steps(600)),
    "poleval-crf": Experiment("poleval", _NESTED, _steps(600), dev_only=True),
    "poleval-suggester": Experiment("poleval", _NESTED, _SUGGESTER | _steps(600), dev_only=True),
    **{
        f"{name}-spacy": Experiment(name, None)
        for name in ("wnut17", "conll2000", "ewt", "trec", "sst2", "sst5")
    },
    **{f"{name}-spacy": Experiment(name, None, _NO_VECTORS) for name in ("dutch", "germeval")},
}

# The classifiers that name no preset are Kim's network alone, under spaCy's own component.
_KIM = {
    "components.textcat.factory": "textcat",
    "components.textcat.balance": REMOVED,
    "components.textcat.model.@architectures": "spacy-ctxemb.TextCNN.v1",
    "components.textcat.model.widths": [3, 4, 5],
    "components.textcat.model.reproject": REMOVED,
    "training.before_to_disk": None,
    "training.score_weights": {"cats_micro_f": 1.0, "cats_score": 0.0},
}
EXPERIMENTS |= {
    name: replace(each, changes=_KIM | each.changes)
    for name, each in EXPERIMENTS.items()
    if each.corpus in ("trec", "sst2", "sst5")
    and each.options is not None
    and "preset" not in each.options
}
