"""The tagger on few examples, and on text as people write it."""

import random

import numpy as np
import pytest
import spacy
import torch
from spacy.training import Example

from spacy_ctxemb import CtxembError
from spacy_ctxemb.nn.heads.tag_head import TagHead
from spacy_ctxemb.pipeline.text_styles import with_commas, with_varied_case
from spacy_ctxemb.text.lines import item_starts
from spacy_ctxemb.text.tags import biluo_tags

from ..helpers import arch, build, entity_examples, fit, tagger_config


def make(model=None, **settings):
    nlp = spacy.blank("en")
    config = tagger_config(arch("CharCNN", width=16), model, **settings)
    nlp.add_pipe("ctxemb_tagger", config=config)
    return nlp


def example(nlp, text, name, label):
    start = text.index(name)
    return Example.from_dict(nlp.make_doc(text), {"entities": [(start, start + len(name), label)]})


def names(doc):
    return [entity.text for entity in doc.ents]


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_a_name_ends_with_its_item_and_survives_wrapping(threshold):
    nlp = make(split_lines=True, threshold=threshold)
    texts = ["Ada , Byron", "Ada Byron", "We spoke to Ada Byron today ."]
    fit(nlp, [example(nlp, text, text[text.index("A") :].split(" to")[0], "PER") for text in texts])
    assert names(nlp("We spoke to Ada\nByron today .")) == ["Ada\nByron"]
    assert not any("\n" in name for name in names(nlp("Ada\nByron")))
    nlp.get_pipe("ctxemb_tagger").split_lines = False
    assert names(nlp("Ada\nByron")) == ["Ada\nByron"]


def test_a_label_that_the_data_has_across_lines_keeps_them():
    nlp, address = make(split_lines=True), "12 Main Street\nSpringfield"
    fit(nlp, [example(nlp, f"To:\n{address}", address, "ADDRESS")])
    loaded = make(split_lines=True).from_bytes(nlp.to_bytes())
    assert names(loaded(f"To:\n{address}")) == [address]


def test_the_model_reads_a_comma_between_items():
    doc = spacy.blank("en")("Regards,\nAda Byron\n  Acme\n\nOslo")
    [read] = with_commas(build(arch("CharCNN")), [doc], [item_starts(doc)])
    assert [t.text for t in read] == [
        "Regards",
        ",",
        "\n",
        "Ada",
        "Byron",
        ",",
        "Acme",
        "\n\n",
        "Oslo",
    ]


def test_a_share_of_the_docs_is_read_in_another_case():
    random.seed(0)
    doc = spacy.blank("en")("We met Ada.")
    seen = [copy.text for copy in with_varied_case(build(arch("CharCNN")), [doc] * 300, 0.3)]
    assert set(seen) == {"We met Ada.", "we met ada.", "WE MET ADA.", "We Met Ada."}
    assert seen.count(doc.text) == pytest.approx(210, abs=30)


def test_varied_case_teaches_the_other_cases():
    random.seed(0)
    nlp = make(vary_case=0.6)
    examples = [example(nlp, "We met Ada Byron there", "Ada Byron", "PER") for _ in range(8)]
    fit(nlp, examples)
    for style in (str, str.lower, str.upper, str.title):
        assert names(nlp(style("We met Ada Byron there"))) == [style("Ada Byron")]
    assert {each.predicted.text for each in examples} == {"We met Ada Byron there"}


def test_a_factored_head_shares_what_one_tag_learns():
    tags = biluo_tags(["A", "B"])
    head, vector = TagHead(4, tags, True, factored=True), torch.ones(1, 4)
    before = head(vector).detach()
    head(vector)[0, tags.index("B-A")].backward()
    head.factors.data += head.factors.grad
    moved = {
        tag for tag, change in zip(tags, (head(vector) - before)[0], strict=True) if change > 1
    }
    assert moved == {"B-A", "I-A", "L-A", "U-A", "B-B"}


def test_a_factored_tagger_takes_a_new_label_and_predicts_as_before():
    nlp = make({"factored": True, "margin": 2.0, "lr_scale": 2.0})
    fit(nlp, examples := entity_examples(nlp))
    assert nlp.evaluate(examples)["ents_f"] == 1
    tagger, docs = nlp.get_pipe("ctxemb_tagger"), [nlp.make_doc(each.text) for each in examples]
    before = np.concatenate(tagger.model.predict(docs))
    tagger.add_label("ANIMAL")
    after = np.concatenate(tagger.model.predict(docs))
    np.testing.assert_allclose(after[:, : before.shape[1]], before, atol=1e-4)
    assert make().from_bytes(nlp.to_bytes()).evaluate(examples)["ents_f"] == 1


def test_a_rare_label_must_win_by_more():
    def extra_loss(label):
        nlp = make({"margin": 8.0})
        examples = [example(nlp, "Ada", "Ada", each) for each in ["RARE", *["COMMON"] * 16]]
        nlp.initialize(lambda: examples)
        tagger = nlp.get_pipe("ctxemb_tagger")
        # The gold tag is far behind, so the loss grows by just its margin.
        scores = np.where(np.array([tagger.tags]) == "O", 30, 0).astype("float32")
        return tagger.get_loss([example(nlp, "Ada", "Ada", label)], [scores])[0] - 30

    rarity = (np.log(1 + 20 / 1) - np.log(1 + 20 / 16)) / 2
    assert extra_loss("RARE") == pytest.approx(8 + rarity, abs=1e-3)
    assert extra_loss("COMMON") == pytest.approx(4 - rarity, abs=1e-3)


def test_a_temperature_lowers_confidences_and_keeps_the_best_path():
    nlp = make()
    fit(nlp, examples := entity_examples(nlp))
    sure = nlp(examples[0].text)
    doubtful = make({"temperature": 2.5}).from_bytes(nlp.to_bytes())(examples[0].text)
    assert names(doubtful) == names(sure) != []
    for lower, higher in zip(doubtful.ents, sure.ents, strict=True):
        assert 0 < lower._.ctxemb_score < higher._.ctxemb_score


def test_an_encoder_can_keep_its_input():
    config = {
        "model": arch("BiLSTM", embed=arch("CharCNN", width=6), hidden_size=4, keep_input=True)
    }
    nlp = spacy.blank("en")
    model = nlp.add_pipe("tok2vec", config=config).model
    nlp.initialize()
    docs = [nlp.make_doc("Ada met Bo")]
    assert model.get_dim("nO") == 14
    np.testing.assert_array_equal(model.predict(docs)[0][:, 8:], model.layers[0].predict(docs)[0])


@pytest.mark.parametrize("model, settings", [({"margin": -1}, {}), ({}, {"vary_case": 2})])
def test_settings_out_of_range_are_refused(model, settings):
    with pytest.raises(CtxembError, match=r"margin|vary_case"):
        make(model, **settings)
