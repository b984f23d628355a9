import numpy as np
import pytest
import spacy

from spacy_ctxemb import freeze_memory
from spacy_ctxemb.predict.word_table import word_key

from ...helpers import arch, build, on_host


@pytest.mark.parametrize("pooling", ["min", "mean", "fade"])
def test_a_doc_is_pooled_as_if_it_came_first_and_is_then_forgotten(pooling, lm_path):
    config = arch("PooledFlair", embed=arch("Flair", source=lm_path), pooling=pooling)
    nlp, layer = spacy.blank("xx"), build(config).initialize()
    layer([nlp("Zyqwoxel met Bob")], is_train=True)
    trained = layer.to_bytes()
    assert b"Zyqwoxel" not in trained and len(layer.attrs["memory"].contents()["words"]) == 3
    docs = list(map(nlp, ["Bob saw Eve \n and Eve saw Bob", "", "Eve left"]))
    found = layer.predict(docs)
    assert layer.to_bytes() == trained
    for doc, vectors in zip(docs, found, strict=True):
        learner = build(config | {"keep_learning": True}).from_bytes(trained)
        np.testing.assert_allclose(on_host([vectors]), on_host(learner.predict([doc])), atol=1e-5)
    assert learner.to_bytes() != trained


def test_the_memory_is_bounded_saved_and_frozen(tmp_path):
    nlp, model = spacy.blank("xx"), arch("PooledFlair", embed=arch("CharCNN"), memory_mb=1)
    memory = nlp.add_pipe("ctxemb", config={"model": model}).model.attrs["memory"]
    freeze_memory(nlp, False)
    nlp(" ".join(f"w{n}" for n in range(3000)))
    assert 0.9e6 < memory.bytes <= 1e6 and memory.contents()["words"][-1] == word_key("w2999")
    freeze_memory(nlp)
    nlp.to_disk(tmp_path)
    (loaded := spacy.load(tmp_path))("new words")
    kept = loaded.get_pipe("ctxemb").model.attrs["memory"].contents()
    np.testing.assert_equal(kept, memory.contents())
