import tracemalloc

import pytest
import spacy

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.annotate.shards import _as_json
from spacy_ctxemb.layers.heads import antecedent_ranker

from ..helpers import CLUSTERS, cluster_examples, fit, with_head
from ..test_contract import CountElements

FIRST, SECOND = CLUSTERS


@pytest.fixture(scope="module")
def nlp():
    nlp, examples = with_head("coref")
    fit(nlp, examples, steps=50, rate=0.01)
    return nlp


def clusters(doc):
    assert list(doc.spans) == [f"coref_clusters_{n + 1}" for n in range(len(doc.spans))]
    return [[(span.start, span.end) for span in group] for group in doc.spans.values()]


def test_it_learns_nested_mentions_and_singletons(nlp):
    docs = list(nlp.pipe(CLUSTERS))
    assert list(map(clusters, docs)) == list(CLUSTERS.values())
    assert nlp.evaluate(cluster_examples(nlp))["coref_f"] == 1
    assert all(0.5 < span._.ctxemb_score <= 1 for span in docs[0].spans["coref_clusters_1"])


def test_earlier_clusters_are_replaced_and_other_groups_stay(nlp):
    doc = nlp.make_doc(FIRST)
    doc.spans["coref_clusters_7"] = doc.spans["mine"] = [doc[:2]]
    assert set(nlp(doc).spans) == {"mine", "coref_clusters_1", "coref_clusters_2"}


def test_singletons_come_only_from_data_that_has_them(nlp):
    other = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    other.get_pipe("ctxemb_coref").cfg["labels"].remove("singleton")
    assert clusters(other(SECOND)) == CLUSTERS[SECOND][:1]
    fresh, examples = with_head("coref")
    fresh.initialize(lambda: examples[:1])
    assert fresh.get_pipe("ctxemb_coref").labels == ("cluster",)


def test_the_size_of_the_blocks_changes_nothing(nlp, monkeypatch):
    expected = clusters(nlp(text := f"{FIRST}\n\n{SECOND} " * 4))
    monkeypatch.setattr(antecedent_ranker, "_BLOCK_WORDS", 7)
    monkeypatch.setattr(antecedent_ranker, "_BLOCK_MENTIONS", 3)
    assert clusters(nlp(text)) == expected and sum(map(len, expected)) > 10


def test_work_and_memory_do_not_grow_with_the_square_of_the_doc(nlp):
    def cost(repeats):
        doc = nlp.make_doc(f"{FIRST} " * repeats)
        tracemalloc.start()
        with CountElements() as elements:
            mentions = sum(map(len, nlp(doc).spans.values()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert mentions >= 3 * repeats
        return elements.total, peak

    assert all(long < 7 * short for short, long in zip(cost(250), cost(1250), strict=True))


def test_bad_training_data_is_named():
    with pytest.raises(CtxembError, match="found no mentions"):
        with_head("coref")[0].initialize()
    with pytest.warns(CtxembWarning, match="1 of 8 mentions have over 2 tokens"):
        fit(*with_head("coref", model={"longest": 2}), steps=1)
    nlp, examples = with_head("coref")
    examples[0].predicted[4].is_sent_start = True
    with pytest.warns(CtxembWarning, match="1 mentions cross a sentence boundary"):
        nlp.initialize(lambda: examples)


def test_annotate_writes_the_confidences(nlp):
    doc = nlp(FIRST)
    doc.user_data |= {"meta": {}, "source": {}}
    mentions = _as_json(nlp, doc)["spans"]["coref_clusters_2"]
    assert [m["score"] for m in mentions] == [
        s._.ctxemb_score for s in doc.spans["coref_clusters_2"]
    ]
