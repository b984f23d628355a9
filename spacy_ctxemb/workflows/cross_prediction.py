"""Predicting each record of a corpus with a model that was trained on the other folds.

One model is trained for each fold, so it is a light one: the preset's pretrained vectors, which
are computed only once, under a small head. On a short run that is also the more accurate choice.
"""

from collections.abc import Sequence

from spacy.tokens import Doc
from spacy.util import minibatch
from thinc.api import Config

from ..analysis.errors import Record, predict_records
from ..tasks import get_task
from .suspicion import Decisions, decisions_of
from .train.fitting import FrozenVectors, fit, read_examples
from .train.splitting import k_folds

_BATCH_DOCS = 256


def cross_predict(
    config: Config, docs: Sequence[Doc], task: str, folds: int, gpu_id: int = -1
) -> tuple[list[Record], list[Decisions]]:
    """For each Doc, the answers and the probabilities of a model that was not trained on it.

    The sentences of a document may go to different folds: they are the best evidence on each other.
    """
    records: dict[int, Record] = {}
    decisions: dict[int, Decisions] = {}
    shared = FrozenVectors()
    for number, (kept, held) in enumerate(k_folds(docs, get_task(task), folds), start=1):
        title = f"Fold {number} of {folds}"
        training = [docs[i] for i in kept]
        fitted = fit(config, training, gpu_id=gpu_id, title=title, frozen_vectors=shared)
        if fitted.interrupted:
            raise KeyboardInterrupt
        examples = read_examples(fitted.nlp, [docs[i] for i in held])
        records |= zip(held, predict_records(fitted.nlp, examples, task), strict=True)
        batches = minibatch(examples, _BATCH_DOCS)  # type: ignore[no-untyped-call]
        found = [own for batch in batches for own in decisions_of(fitted.nlp, batch)]
        decisions |= zip(held, found, strict=True)
    return [records[i] for i in range(len(docs))], [decisions[i] for i in range(len(docs))]
