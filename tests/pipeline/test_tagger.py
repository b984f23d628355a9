import itertools
import math
import pickle

import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Doc, Span
from spacy.training import Example
from thinc.api import Adam

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.layers.shim import module_of

from ..helpers import ENTITIES, arch, entity_examples, fit, labelled, tagger_config

TEXT = ENTITIES[0][0]
FOUND = [("Ada Byron", "PER"), ("New York City", "LOC")]


def make(model=None, **settings):
    nlp = spacy.blank("en")
    nlp.add_pipe(
        "ctxemb_tagger", config=tagger_config(arch("CharCNN", width=16), model, **settings)
    )
    return nlp


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    nlp, path = make(), tmp_path_factory.mktemp("tagger")
    fit(nlp, entity_examples(nlp))
    nlp.to_disk(path)
    return path


def load(path, **settings):
    return spacy.load(
        path, config={f"components.ctxemb_tagger.{k}": v for k, v in settings.items()}
    )


@pytest.mark.parametrize("model", [{}, {"crf": False}, {"constrained": False}], ids=str)
@pytest.mark.parametrize("target, score", [("ents", "ents_f"), ("spans", "spans_sc_f")])
def test_learns_spans(model, target, score):
    nlp = make(model, target=target)
    fit(nlp, entity_examples(nlp))
    assert nlp.evaluate(entity_examples(nlp))[score] == 1
    doc = nlp(TEXT)
    assert labelled(doc.ents if target == "ents" else doc.spans["sc"]) == FOUND
    assert doc.has_annotation("ENT_IOB") == (target == "ents")
    assert module_of(
        nlp.get_pipe("ctxemb_tagger").model, torch.nn.Module
    ).transitions.any() == model.get("crf", True)


@pytest.mark.parametrize("target", ["tag", "pos"])
@pytest.mark.parametrize("overwrite", [False, True, None])
def test_learns_tags_and_minds_existing_ones(target, overwrite):
    nlp, key = make(target=target, overwrite=overwrite), {"tag": "tags", "pos": "pos"}[target]
    examples = [Example.from_dict(nlp.make_doc("I saw it"), {key: ["PRON", "VERB", "PRON"]})]
    fit(nlp, examples)
    assert nlp.evaluate(examples)[f"{target}_acc"] == 1
    doc = nlp(Doc(nlp.vocab, words=["I", "\n", "saw", "it"], **{key: ["X", "", "", ""]}))
    overwrite = overwrite is not False
    first = "PRON" if overwrite else "X"
    assert [getattr(token, f"{target}_") for token in doc] == [first, "", "VERB", "PRON"]
    assert [token._.ctxemb_score is not None for token in doc] == [overwrite, False, True, True]
    assert not doc.has_annotation("SENT_START") and not doc.has_annotation("ENT_IOB")


@pytest.mark.parametrize("overwrite", [False, True])
def test_overwrite_decides_who_wins_an_overlap(overwrite, saved):
    nlp = load(saved, overwrite=overwrite)
    doc = nlp.make_doc(TEXT)
    doc.ents = [Span(doc, 2, 3, "VERB", kb_id="Q1", span_id="v"), Span(doc, 5, 6, "TOWN")]
    contested = ("New York City", "LOC") if overwrite else ("York", "TOWN")
    assert labelled(nlp(doc).ents) == [("Ada Byron", "PER"), ("lives", "VERB"), contested]
    assert (doc.ents[1].kb_id_, doc.ents[1].id_) == ("Q1", "v")
    assert [entity._.ctxemb_score is not None for entity in doc.ents] == [True, False, overwrite]


def test_span_groups_are_extended_or_replaced(saved):
    for overwrite, kept in ((False, [("lives", "VERB")]), (True, [])):
        nlp = load(saved, target="spans", overwrite=overwrite)
        doc = nlp.make_doc(TEXT)
        doc.spans["sc"] = [Span(doc, 2, 3, "VERB")]
        assert labelled(nlp(nlp(doc)).spans["sc"]) == kept + FOUND


def test_confidence_is_the_probability_of_the_whole_span():
    nlp = make(outside_penalty=3.0)
    fit(nlp, entity_examples(nlp), steps=6)
    doc, model = nlp("New York City"), nlp.get_pipe("ctxemb_tagger").model
    tags, emissions = model.attrs["tags"], model.predict([doc])[0]
    chain = module_of(model, torch.nn.Module).chain(learned=True, constrained=True)
    weights = {}
    for path in itertools.product(range(len(tags)), repeat=3):
        moves = (
            chain.start[path[0]]
            + chain.transitions[path[:-1], path[1:]].sum()
            + chain.end[path[-1]]
        )
        weights[tuple(tags[i] for i in path)] = math.exp(
            emissions[range(3), path].sum() + moves.item()
        )
    chosen, total = tuple(spacy.training.iob_utils.doc_to_biluo_tags(doc)), sum(weights.values())
    assert max(map(len, doc.ents)) > 1
    for item, part in [(e, slice(e.start, e.end)) for e in doc.ents] + [
        (t, slice(t.i, t.i + 1)) for t in doc
    ]:
        expected = (
            sum(weight for path, weight in weights.items() if path[part] == chosen[part]) / total
        )
        assert item._.ctxemb_score == pytest.approx(expected, abs=1e-5)


def test_confidences_are_kept_per_component_and_label(saved):
    nlp = load(saved)
    nlp.add_pipe("ctxemb_tagger", "second", source=load(saved, target="spans", score_attr="sure"))
    doc = nlp(TEXT)
    assert doc.ents[0]._.ctxemb_score == doc.spans["sc"][0]._.sure > 0.5
    assert Span(doc, 0, 2, "LOC")._.ctxemb_score is None
    restored = Doc(nlp.vocab).from_bytes(doc.to_bytes())
    assert restored.ents[1]._.ctxemb_score == doc.ents[1]._.ctxemb_score
    assert restored[2]._.sure == doc[2]._.sure


def test_outside_penalty_trades_precision_for_recall(saved):
    covered = [
        sum(map(len, load(saved, outside_penalty=p)(TEXT).ents)) for p in (-100.0, 0.0, 100.0)
    ]
    assert covered == [0, 5, 8]


def test_a_lower_threshold_only_adds_spans(tmp_path):
    nlp = make()
    fit(nlp, entity_examples(nlp), steps=8)
    nlp.to_disk(tmp_path)
    found = []
    for threshold in (0.9, 0.3, 0.01):
        entities = load(tmp_path, threshold=threshold)(TEXT).ents
        assert all(entity._.ctxemb_score > threshold for entity in entities)
        found.append({(entity.start, entity.end, entity.label_) for entity in entities})
    assert found[0] <= found[1] <= found[2] and found[0] != found[2]


def test_threshold_finds_what_the_best_path_does_when_sure(saved):
    assert labelled(load(saved, threshold=0.3)(TEXT).ents) == FOUND
    for settings in ({"threshold": 1.5}, {"threshold": 0.3, "target": "tag"}):
        with pytest.raises(CtxembError, match="threshold"):
            make(**settings)


def test_spans_keep_off_white_space_and_sentence_boundaries(saved):
    nlp = load(saved, outside_penalty=100.0)
    words = ["\n", "New", " ", "York", "\n", "City", "Ada", "Byron", "\t"]
    doc = nlp(Doc(nlp.vocab, words=words, sent_starts=[i in (0, 5, 7) for i in range(9)]))
    assert len(doc.ents) >= 3
    for entity in doc.ents:
        assert not entity[0].is_space and not entity[-1].is_space
        assert not any(token.is_sent_start for token in entity[1:])


def test_missing_annotation_is_not_read_as_outside():
    nlp = make()
    tags = [["U-LOC", "O"], *[["-", "O"]] * 5]
    examples = [Example.from_dict(nlp.make_doc("Oslo sleeps"), {"entities": t}) for t in tags]
    fit(nlp, examples)
    assert nlp("Oslo sleeps").ents[0]._.ctxemb_score > 0.95
    unannotated = Example(nlp.make_doc("a b"), nlp.make_doc("a b"))
    assert nlp.update([unannotated])["ctxemb_tagger"] == pytest.approx(0, abs=1e-9)


def test_gold_on_other_tokens_is_aligned():
    nlp = make()
    words, ents = ["New-York", "is", "big", "ish"], ["B-LOC", "O", "B-X", "O"]
    reference = Doc(nlp.vocab, words=words, spaces=[True, True, False, False], ents=ents)
    with pytest.warns(CtxembWarning, match="1 gold spans .* do not fit"):
        fit(nlp, [Example(nlp.make_doc(reference.text), reference)])
    assert labelled(nlp(reference.text).ents)[0] == ("New-York", "LOC")


def test_a_gold_span_across_a_boundary_is_missing_annotation():
    nlp = make()
    predicted = Doc(nlp.vocab, words=["New", "York"], sent_starts=[True, True])
    example = Example.from_dict(predicted, {"entities": ["B-LOC", "L-LOC"]})
    with pytest.warns(CtxembWarning, match="2 gold spans in the training data cross"):
        assert fit(nlp, [example, example], steps=1) == [pytest.approx(0, abs=1e-9)]


def test_a_nan_loss_stops_before_any_weight_changes(saved):
    nlp = load(saved)
    tagger = nlp.get_pipe("ctxemb_tagger")
    module_of(tagger.model, torch.nn.Module).linear.bias.data[0] = np.nan
    before = tagger.model.to_bytes()
    with pytest.raises(CtxembError, match="not finite"):
        nlp.update(entity_examples(nlp), sgd=Adam())
    assert tagger.model.to_bytes() == before


def test_label_errors(saved):
    nlp = load(saved)
    with pytest.raises(CtxembError, match="cannot learn 'NEW'"):
        nlp.update([Example.from_dict(nlp.make_doc("a"), {"entities": ["U-NEW"]})])
    with pytest.raises(CtxembError, match="no labels"):
        make(target="tag").initialize(lambda: entity_examples(nlp))
    with pytest.raises(ValueError, match="no weights yet"):
        make()("Untrained")


def test_another_components_entities_do_not_lower_the_score(saved):
    nlp = pickle.loads(pickle.dumps(load(saved)))
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "VERB", "pattern": "lives"}])
    assert nlp.evaluate(entity_examples(nlp))["ents_f"] == 1


def test_adds_to_an_existing_pipeline(saved, base_pipeline):
    nlp, text = spacy.load(base_pipeline), "We met Bob in Oslo. It cost $5 on Monday."
    before = nlp(text)
    nlp.add_pipe("ctxemb_tagger", source=load(saved, target="spans"), first=True)
    nlp.add_pipe("ctxemb", before="parser")
    after = nlp(text)
    assert ("Oslo", "LOC") in labelled(after.spans["sc"])
    assert {**after.to_json(), "spans": None} == {**before.to_json(), "spans": None}
    np.testing.assert_array_equal(after.tensor, before.tensor)
