"""A logistic regression on a frozen sentence encoder."""

import random
from pathlib import Path
from typing import Any

import joblib
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

from . import Reader, has_bfloat16

Records = list[dict[str, str]]
# The best general model of sentence-transformers.
_ENCODER = "sentence-transformers/all-mpnet-base-v2"
_INVERSE_PENALTIES = (1, 10, 100, 1000)
_DEV_TEXTS = 600
_HEAD_FILE = "head.joblib"


def train(records: Records, dev: Records, folder: Path) -> None:
    """Save the encoder, and the regression whose penalty is best on a sample of the dev data."""
    encoder = SentenceTransformer(_ENCODER, device="cpu")
    encoder.save(str(folder))
    encoder = _narrowed(encoder)
    texts, labels = _columns(_with_names(records))
    dev_texts, dev_labels = _columns(random.Random(0).sample(dev, min(len(dev), _DEV_TEXTS)))
    vectors, dev_vectors = encoder.encode(texts), encoder.encode(dev_texts)
    heads = [LogisticRegression(C=c, max_iter=300).fit(vectors, labels) for c in _INVERSE_PENALTIES]
    best = max(heads, key=lambda head: head.score(dev_vectors, dev_labels))
    joblib.dump(best, folder / _HEAD_FILE)


def score(folder: Path, records: Records) -> float:
    """The accuracy of a saved classifier."""
    encoder, head = _loaded(folder)
    texts, labels = _columns(records)
    return float(head.score(encoder.encode(texts), labels))


def load(folder: Path) -> Reader:
    """`encode` sorts the texts by length itself."""
    encoder, head = _loaded(folder)
    return lambda texts, size: head.predict(encoder.encode(texts, batch_size=size))


def _with_names(records: Records) -> Records:
    """A class's name is one more example of it, as it is for this library."""
    labels = sorted({record["label"] for record in records})
    return [*records, *({"text": label.replace("_", " "), "label": label} for label in labels)]


def _columns(records: Records) -> tuple[list[str], list[str]]:
    return [record["text"] for record in records], [record["label"] for record in records]


def _narrowed(encoder: Any) -> Any:
    return encoder.bfloat16() if has_bfloat16() else encoder


def _loaded(folder: Path) -> tuple[Any, Any]:
    encoder = SentenceTransformer(str(folder), device="cpu")
    return _narrowed(encoder), joblib.load(folder / _HEAD_FILE)
