"""A copy from a GPU waits for it, so a component makes as few for many Docs as for one."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from ..helpers import arch, blank_with_vectors, fit, frame_examples, intent_examples, with_head


class CountCopies(TorchFunctionMode):
    """Counts the reads of tensors that would be on a GPU: those that no copy has led to."""

    def __init__(self):
        super().__init__()
        self.copies = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result, name = function(*args, **(kwargs or {})), function.__name__
        is_on_host = any(getattr(each, "is_on_host", False) for each in args)
        is_read = name in ("cpu", "numpy", "item", "tolist", "__float__", "__int__", "__bool__")
        self.copies += (is_read or name in ("bincount", "nonzero")) and not is_on_host
        if is_on_host or name == "cpu":
            for each in result if isinstance(result, tuple | list) else [result]:
                if torch.is_tensor(each):
                    each.is_on_host = True
        return result


def make_pipeline(task):
    nlp, embed = blank_with_vectors(), arch("WordLookup", width=8)
    if task == "srl":
        nlp.add_pipe("ctxemb_srl", config={"model": arch("SentenceNetwork", tok2vec=embed)})
        return nlp, frame_examples(nlp)
    if task.startswith("Text"):
        nlp.add_pipe("ctxemb_textcat", config={"model": arch(task, tok2vec=embed)})
        return nlp, intent_examples(nlp)
    return with_head(task, embed, **({"threshold": 0.0} if task == "coref" else {}))


@pytest.mark.parametrize("task", ["coref", "qa", "pair", "srl", "TextEnsemble", "TextPrototypes"])
def test_the_copies_do_not_grow_with_the_batch(task):
    nlp, examples = make_pipeline(task)
    fit(nlp, examples, steps=1)
    pipe, counts = nlp.pipeline[0][1], []
    pipe.model.shims[0]._predict = None  # Then torch predicts, as it does on a GPU.
    for repeats in (1, 1, 5):  # The first call also reads the embedder's weights.
        docs = [example.predicted.copy() for example in examples * repeats]
        with CountCopies() as counter:
            pipe.predict(docs)
        counts.append(counter.copies)
    assert 0 < counts[1] == counts[2] <= 5
