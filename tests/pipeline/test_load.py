"""Long Docs, other processes and odd characters."""

import multiprocessing
import unicodedata

import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Doc

from spacy_ctxemb.layers.embed import flair
from spacy_ctxemb.nn.pretrained import load_char_lms
from spacy_ctxemb.predict import lattice

from ..helpers import ENTITIES, arch, entity_examples, fit, labelled, stacked, tagger_config

ODD = [
    "🙂",
    "e\u0301",
    "שלום",
    "a\0b",
    "\u200b",
    "  \n\n ",
    "İİ",
    "\U0001f468\u200d\U0001f467",
    "\r\n",
]


@pytest.fixture(scope="module")
def nlp(lm_path):
    torch.manual_seed(0)
    nlp, lm = spacy.blank("en"), arch("Flair", source=lm_path)
    embed = stacked(lm=lm, chars=arch("CharCNN", width=16), norms=arch("WordLookup", attr="NORM"))
    nlp.add_pipe("ctxemb_tagger", config=tagger_config(embed))
    nlp.add_pipe("ctxemb", config={"model": lm})
    fit(nlp, entity_examples(nlp))
    return nlp


def cut_docs_at(characters, monkeypatch):
    for module in ("text.pieces", "pipeline.batching"):
        monkeypatch.setattr(f"spacy_ctxemb.{module}.PIECE_CHARACTERS", characters)


def assert_same(doc, expected):
    assert labelled(doc.ents) == labelled(expected.ents)
    np.testing.assert_allclose(doc._.ctxemb, expected._.ctxemb, atol=1e-5)
    scores = [[t._.ctxemb_score or 0 for t in [*each, *each.ents]] for each in (doc, expected)]
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_a_long_doc_is_read_in_pieces_with_the_same_result(nlp, monkeypatch):
    texts = [
        "Short.",
        "\n\n" + " \n\nI don't. ".join(text for text, _ in ENTITIES * 20),
        "",
        "word " * 50,
    ]
    expected, seen, run = list(nlp.pipe(texts)), [], flair.run_model
    cut_docs_at(200, monkeypatch)
    monkeypatch.setattr(lattice, "_SCORES_PER_LATTICE", 300)

    def counting_run(model, sentences, *others, **settings):
        seen.append(sum(map(len, sentences)))
        return run(model, sentences, *others, **settings)

    monkeypatch.setattr(flair, "run_model", counting_run)
    for doc, other in zip(nlp.pipe(texts), expected, strict=True):
        assert_same(doc, other)
    assert max(seen) < 70 and len(expected[1].ents) > 100


def test_a_model_that_reads_whole_docs_is_not_cut(lm_path, monkeypatch):
    nlp, text = spacy.blank("en"), "One sentence ends here. The next one follows. " * 5
    nlp.add_pipe(
        "ctxemb", config={"model": stacked(lm=arch("Flair", source=lm_path, context="doc"))}
    )
    expected = nlp(text)._.ctxemb
    cut_docs_at(50, monkeypatch)
    np.testing.assert_array_equal(nlp(text)._.ctxemb, expected)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_give_the_same_result(method, nlp, monkeypatch):
    monkeypatch.setattr("spacy.language.mp", multiprocessing.get_context(method))
    texts = [text for text, _ in ENTITIES]
    for doc, text in zip(nlp.pipe(texts, n_process=2, batch_size=1), texts, strict=True):
        assert_same(doc, nlp(text))


def test_a_memory_zone_keeps_nothing_and_breaks_nothing(nlp):
    expected, strings = nlp(ENTITIES[1][0]), len(nlp.vocab.strings)
    for zone in range(3):
        with nlp.memory_zone():
            assert list(nlp.pipe(f"Bob met w{zone}x{n}" for n in range(50)))[-1].ents
    assert len(nlp.vocab.strings) == strings
    assert_same(nlp(ENTITIES[1][0]), expected)


@pytest.mark.parametrize("lower", [False, True])
def test_odd_characters_get_the_vectors_of_a_plain_loop(lower, lm_path):
    nlp = spacy.blank("en")
    nlp.add_pipe(
        "ctxemb", config={"model": arch("Flair", source=lm_path, lower=lower, context="doc")}
    )
    doc = nlp(Doc(nlp.vocab, words=[word for odd in ODD for word in (odd, "Cat")]))
    texts = [unicodedata.normalize("NFC", token.text) for token in doc if not token.is_space]
    words, columns = [text.lower() if lower else text for text in texts], []
    for direction, lm in load_char_lms(lm_path).items():
        step = 1 if direction == "forward" else -1
        state, states = lm.start(1), []
        for chunk in ["\n", *(f"{word[::step]} " for word in words[::step])]:
            for character in chunk:
                index = lm.characters.index(character) if character in lm.characters else 0
                hidden, state = lm(torch.tensor([index]), [1], state)
            states.append(hidden.detach())
        columns.append(torch.cat(states[1:][::step]))
    found = doc._.ctxemb[[not token.is_space for token in doc]]
    np.testing.assert_allclose(found, torch.cat(columns, dim=1), atol=1e-5)


@pytest.mark.parametrize("odd", ODD)
def test_entities_after_odd_characters_keep_their_place(odd, nlp):
    text = f"{odd} x{odd}\n\n{ENTITIES[1][0]}"
    found = [(entity.start_char, entity.text) for entity in nlp(text).ents]
    assert found[-2:] == [(text.index(name), name) for name in ("Bob", "Oslo")]
