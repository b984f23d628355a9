"""Composed and decomposed accents give one result."""

import pickle
import unicodedata

import numpy as np
import pytest
import spacy
from hypothesis import example, given
from hypothesis import strategies as st
from spacy.tokens import Doc
from spacy.training import Example
from thinc.api import Config

from spacy_ctxemb.corpora.text import cut_passages
from spacy_ctxemb.templates import make_config
from spacy_ctxemb.text.accents import composed, tokenize_as_composed
from spacy_ctxemb.text.pieces import Pieces
from spacy_ctxemb.text.sentences import split_sentences

from ..helpers import arch, blank_with_vectors, build, fit, on_host, tagger_config
from ..tiny_transformers import save_tiny_transformer

TEXT = "José Núñez est né à São Tomé. Zoë a déjà célébré. École-été d'É. Åse, 서울 がぎ."
SPANISH = spacy.blank("es")


def decomposed(text):
    return unicodedata.normalize("NFD", text)


@given(st.text("aÉé .-'\n서がe\u0301\u0323\u212b", max_size=20))
@example(decomposed(TEXT))
def test_any_form_is_cut_where_the_composed_one_is(text):
    doc, model = tokenize_as_composed(SPANISH.make_doc, text), SPANISH.make_doc(composed(text))
    assert doc.text == text
    assert [(composed(t.text_with_ws), t.norm_) for t in doc] == [
        (t.text_with_ws, t.norm_) for t in model
    ]
    assert split_sentences(doc) == split_sentences(model)


def test_a_long_doc_is_cut_at_the_same_tokens():
    texts = TEXT * 250, decomposed(TEXT * 250)
    first, second = (Pieces(tokenize_as_composed(SPANISH.make_doc, text)).edges for text in texts)
    assert len(first) > 2 and first == second


def test_raw_text_is_learned_in_the_form_that_layers_read():
    assert list(cut_passages(decomposed(TEXT))) == [TEXT]


def transformer(folder, **settings):
    name = save_tiny_transformer(folder, "roberta")
    return {"@architectures": "spacy-ctxemb.TransformerLayers.v2", "name": name, **settings}


def gazetteer(folder):
    (folder / "names.tsv").write_text("José Núñez\tPER\nSão Tomé\tLOC\n", encoding="utf-8")
    return arch("Gazetteer", patterns=str(folder / "names.tsv"))


EMBEDDERS = {
    "transformer": transformer,
    "pieces": lambda folder: transformer(folder, depth=0, other_case=True),
    "gazetteer": gazetteer,
    "characters": lambda _: arch("CharCNN"),
    "flair": lambda _: arch("Flair", source="en-small"),
    "vectors": lambda _: arch("WordVectors", other_case=True),
    "lookup": lambda _: arch("WordLookup"),
    "suffixes": lambda _: arch("WordLookup", attr="SUFFIX"),
    "word cache": lambda _: arch("WordBiLSTM", embed=arch("CharCNN")),
}


@pytest.mark.parametrize("name", EMBEDDERS)
def test_an_embedder_reads_both_forms_alike(name, tmp_path):
    nlp = blank_with_vectors()
    nlp.vocab.set_vector("josé", np.ones(6, "f"))
    doc = nlp.make_doc(TEXT)
    other = Doc(nlp.vocab, [decomposed(t.text) for t in doc], [bool(t.whitespace_) for t in doc])
    layer = build(EMBEDDERS[name](tmp_path)).initialize(X=[doc])
    found, expected = on_host(layer.predict([other])), on_host(layer.predict([doc]))
    assert expected.any() and other.text == decomposed(TEXT)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("key", [decomposed("café"), "\u0958\u0932\u092e"])
def test_a_vector_is_found_under_a_key_that_is_not_composed(key):
    nlp = blank_with_vectors()
    nlp.vocab.set_vector(key, np.ones(6, "f"))
    doc = Doc(nlp.vocab, [key, composed(key)])
    assert (on_host(build(arch("WordVectors")).initialize(X=[doc]).predict([doc])) == 1).all()


def test_a_generated_configs_pipeline_finds_the_same_entities(tmp_path):
    config = Config().from_str(make_config(lang="es", embeddings=["charcnn"]), interpolate=False)
    config["components"]["ctxemb_tagger"] |= tagger_config(arch("CharCNN"))
    nlp = spacy.util.load_model_from_config(config, auto_fill=True)
    gold = {"entities": [(0, 10, "PER"), (20, 28, "LOC")]}
    fit(nlp, [Example.from_dict(nlp.make_doc(TEXT), gold)])
    nlp.to_disk(tmp_path)
    loaded = spacy.load(tmp_path)
    for own in (loaded, pickle.loads(pickle.dumps(loaded))):
        for form in (composed, decomposed):
            doc = own(text := form(TEXT))
            assert doc.text == text
            found = [text[entity.start_char : entity.end_char] for entity in doc.ents]
            assert found == [form("José Núñez"), form("São Tomé")]
