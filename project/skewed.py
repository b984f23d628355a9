"""Compare a preset's classifier with class-weighted logistic regression, on skewed classes.

    python -m project.skewed sst2 --data DATA --preset balanced

The training and dev parts keep all negative reviews, and one positive review for every 15 of them.
The test part keeps more positive ones and weighs them down to that ratio, which lessens its noise.
The regressions read tf-idf, or the mean of the pretrained vectors that the classifier reads. Their
penalty is chosen on the dev part.
"""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
import spacy
import typer
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import StandardScaler
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch
from thinc.api import Config

from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.pipeline.textcat import calibrate_classifiers
from spacy_ctxemb.templates import make_config
from spacy_ctxemb.workflows.fitting import fit, read_examples

from . import RESULTS
from .provenance import write_result

# For each corpus: its train, dev and test files, and the label that is made rare.
CORPORA = {
    "sst2": ([f"sst/stsa.binary.{part}" for part in ("train", "dev", "test")], "1"),
    "imdb": (["imdb/train.jsonl.xz", "imdb/dev.jsonl", "imdb/test.jsonl.xz"], "pos"),
}
_RARE_TEST_TEXTS = 300
_PRETRAINED_LAYERS = ("ctxemb_transformer", "ctxemb_flair", "ctxemb_word_vectors")
_INVERSE_PENALTIES = [10.0**power for power in range(-4, 4)]
Flags = NDArray[np.bool_]


def sample(path: Path, rare: str, ratio: int, least: int, seed: int) -> list[Doc]:
    """All texts of the common class, and one rare text for `ratio` of them, or at least `least`."""
    docs = list(read_docs(path, spacy.blank("en"), ReadOptions("textcat")))
    common, others = ([doc for doc in docs if doc.cats[rare] == value] for value in (0, 1))
    count = len(others) if ratio == 1 else max(len(common) // ratio, least)
    return common + random.Random(seed).sample(others, count)


def train_classifier(
    train: list[Doc], dev: list[Doc], preset: str, vectors: str | None
) -> Language:
    """Train and calibrate the preset's config, as `ctxemb train` does."""
    text = make_config("textcat", preset=preset, words=sum(map(len, train)))
    config = Config().from_str(text, interpolate=False, overrides={"paths.vectors": vectors})
    nlp = fit(config, train, dev).nlp
    calibrate_classifiers(nlp, read_examples(nlp, dev))
    return nlp


def mean_vectors(nlp: Language, docs: list[Doc]) -> NDArray[np.float32]:
    """The mean of each Doc's pretrained vectors, as (Docs, width)."""
    model = nlp.get_pipe("textcat").model  # type: ignore[attr-defined]
    layers = [layer for layer in model.walk() if layer.name in _PRETRAINED_LAYERS]
    return np.array(
        [
            np.concatenate([vectors.mean(axis=0) for vectors in of_doc])
            for batch in minibatch(docs, 32)  # type: ignore[no-untyped-call]
            for of_doc in zip(*(layer.predict(batch) for layer in layers), strict=True)
        ]
    )


def regress(features: list[Any], is_rare: list[Flags]) -> Flags:
    """Fit on the first part, choose the penalty on the second, and predict the last."""
    models = [
        LogisticRegression(C=value, class_weight="balanced", max_iter=300).fit(
            features[0], is_rare[0]
        )
        for value in _INVERSE_PENALTIES
    ]
    best = max(models, key=lambda m: f1_score(is_rare[1], m.predict(features[1]), average="macro"))
    return np.asarray(best.predict(features[-1]))


def score(gold: Flags, found: Flags, ratio: int) -> dict[str, float]:
    """The macro-F1 and the accuracy, with the rare class weighed to its share."""
    weights = np.where(gold, (~gold).sum() / ratio / gold.sum(), 1.0)
    return {
        "macro_f1": round(100 * f1_score(gold, found, average="macro", sample_weight=weights), 2),
        "accuracy": round(100 * accuracy_score(gold, found, sample_weight=weights), 2),
    }


def main(
    corpus: str,
    data: Path = typer.Option(help="The folder of the corpora."),
    preset: str = "balanced",
    vectors: str | None = typer.Option(None, help="A pipeline with static vectors."),
    ratio: int = typer.Option(15, help="Common texts for each rare one. 1 keeps all texts."),
    seed: int = typer.Option(0, help="It chooses the rare texts."),
    dev_only: bool = typer.Option(False, help="Score the dev part, and record nothing."),
    results: Path = typer.Option(RESULTS),
) -> None:
    """Print the scores of the three models, and record them in `project/results/`."""
    files, rare = CORPORA[corpus]
    parts = [sample(data / file, rare, ratio, 0, seed) for file in files[:2]]
    nlp = train_classifier(parts[0], parts[1], preset, vectors)
    if not dev_only:
        parts.append(sample(data / files[2], rare, ratio, _RARE_TEST_TEXTS, seed))
    is_rare = [np.array([doc.cats[rare] == 1 for doc in part]) for part in parts]
    texts = [[doc.text for doc in part] for part in parts]
    docs = [list(map(nlp.make_doc, part)) for part in texts]
    found = {"ours": np.array([doc.cats[rare] > 0.5 for doc in nlp.pipe(docs[-1])])}

    tfidf = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(texts[0])
    found["tfidf"] = regress(list(map(tfidf.transform, texts)), is_rare)
    means = [mean_vectors(nlp, part) for part in docs]
    found["mean"] = regress(list(map(StandardScaler().fit(means[0]).transform, means)), is_rare)

    scores = {name: score(is_rare[-1], each, ratio) for name, each in found.items()}
    print(json.dumps(scores, indent=1))
    if not dev_only:
        path = results / f"skewed-{ratio}-{corpus}-{preset}-seed{seed}.json"
        write_result(path, scores, f"--preset {preset}", seed)


if __name__ == "__main__":
    typer.run(main)
