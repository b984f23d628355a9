"""A loaded transformer leaves its float32 weights on disk, and must never lose them."""

import pickle
import shutil

import numpy as np
import pytest
import spacy
import srsly
from hypothesis import given
from hypothesis import strategies as st

from spacy_ctxemb import CtxembError, set_precision
from spacy_ctxemb.io.model_file import Region, unpack
from spacy_ctxemb.predict import transformer

from ..helpers import entity_examples, fit, on_host, tagger_config
from ..tiny_transformers import save_tiny_transformer

RUNS = st.recursive(st.none() | st.binary() | st.just(b"x" * 70_000), st.lists, max_leaves=5)


def read_all(value):
    if isinstance(value, list):
        return list(map(read_all, value))
    return None if value is None else value.read()


@given(RUNS, st.text(), RUNS)
def test_regions_hold_what_msgpack_reads(first, text, last):
    saved = {"first": first, "text": text, "last": last}
    found = unpack(Region.of_bytes(srsly.msgpack_dumps(saved)), ["first", "last"])
    assert [read_all(found["first"]), found["text"], read_all(found["last"])] == [first, text, last]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    name = save_tiny_transformer(tmp_path_factory.mktemp("transformer"))
    embed = {"@architectures": "spacy-ctxemb.TransformerLayers.v2", "name": name}
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb_tagger", config=tagger_config(embed | {"precision": "int8"}))
    fit(nlp, entity_examples(nlp), steps=2)
    return nlp


@pytest.fixture
def folder(trained, tmp_path):
    trained.to_disk(tmp_path / "saved")
    return tmp_path / "saved"


def scores(nlp):
    return on_host(nlp.get_pipe("ctxemb_tagger").model.predict([nlp.make_doc("the cat sat")]))


def test_the_int8_form_is_loaded_and_not_derived(trained, folder, monkeypatch):
    expected = scores(trained)
    monkeypatch.delattr(transformer, "quantize")
    np.testing.assert_array_equal(scores(spacy.load(folder)), expected)


def test_the_int8_form_is_saved_only_while_it_is_used(folder):
    nlp = spacy.load(
        folder, config={"components.ctxemb_tagger.model.tok2vec.embed.precision": "float32"}
    )
    copy = nlp.get_pipe("ctxemb_tagger").model.copy()
    assert b"packed" not in nlp.to_bytes()
    set_precision(nlp, "int8")
    assert b"packed" in nlp.to_bytes() and b"packed" not in copy.to_bytes()


def test_a_pipeline_can_be_saved_over_itself_and_outlives_its_folder(trained, folder):
    before = (folder / "ctxemb_tagger" / "model").read_bytes()
    nlp = spacy.load(folder)
    nlp.to_disk(folder)
    assert (folder / "ctxemb_tagger" / "model").read_bytes() == before
    shutil.rmtree(folder)
    copy = pickle.loads(pickle.dumps(trained))
    for each in (nlp, copy):
        set_precision(each, "float32")
    np.testing.assert_array_equal(scores(nlp), scores(copy))


def test_an_overwritten_file_changes_no_prediction(trained, folder):
    nlp = spacy.load(folder)
    (folder / "ctxemb_tagger" / "model").write_bytes(b"something else")
    np.testing.assert_array_equal(scores(nlp), scores(trained))
    with pytest.raises(CtxembError, match="overwritten after it was loaded"):
        nlp.to_bytes()


@pytest.mark.parametrize("share", [0, 0.001, 0.1, 0.5, 0.999])
def test_a_file_that_is_cut_short_is_refused_at_load(folder, share):
    path = folder / "ctxemb_tagger" / "model"
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(CtxembError, match="damaged or cut short"):
        spacy.load(folder)
