"""Imported taggers against the real Flair that trained and saved them."""

import json
from pathlib import Path

import pytest
import spacy
import torch
from flair.data import Dictionary, Sentence
from flair.embeddings import OneHotEmbeddings
from flair.models import SequenceTagger
from hypothesis import given
from hypothesis import strategies as st
from spacy.cli.train import train
from spacy.tokens import Doc
from spacy.vocab import Vocab

from spacy_ctxemb import freeze_memory
from spacy_ctxemb.interop.flair_tagger import read_flair_tagger
from spacy_ctxemb.nn.pretrained import load_char_lms
from spacy_ctxemb.pipeline.segtok_tokenizer import SegtokTokenizer

from ..helpers import DEMO, ctxemb, refusals_of_mutations, sentences_of
from .flair_models import embedding, flair_labels, our_labels, trained_tagger

WORDS = [[row[0] for row in rows] for rows in sentences_of(DEMO / "dev.conll", 20)]
TEXTS = [
    *map(" ".join, WORDS),
    "Maria's e-mail (see http://x.org/a?b=1) didn't reach Acme Inc. in 1999.  Then Oslo did, 42x.",
    "the cat saw the Hamburg cat and THE Hamburg Zoë",
]
FULL = ("words", "forward", "backward")
TAGGERS = {
    "published": (FULL, {}),
    "other-order": (("backward", "chars", "stable", "forward"), {"reproject_embeddings": False}),
    "softmax": (FULL, {"use_crf": False, "rnn_layers": 2, "reproject_embeddings": 9}),
    "no-lstm": (FULL, {"use_rnn": False}),
    "linear": (("forward",), {"use_rnn": False, "use_crf": False, "reproject_embeddings": False}),
    "gru-bio": (("forward", "words"), {"rnn_type": "GRU", "tag_format": "BIO"}),
    "tokens": (FULL, {"spans": False}),
    "eleven": (("words", "forward") * 5 + ("backward",), {}),
}


def imported(tagger, folder):
    tagger.save(folder / "tagger.pt")
    assert not ctxemb("import", "flair-tagger", folder / "tagger.pt", "-o", folder / "nlp")
    return spacy.load(folder / "nlp")


def assert_same_labels(docs, expected):
    assert any(expected)
    for doc, theirs in zip(docs, expected, strict=True):
        assert our_labels(doc) == pytest.approx(theirs, abs=1e-4)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    torch.manual_seed(0)
    folder, tagger = tmp_path_factory.mktemp("published"), trained_tagger(FULL, steps=60)
    imported(tagger, folder)
    return folder, tagger


@pytest.mark.parametrize("name", TAGGERS)
def test_labels_and_confidences_equal_flairs(name, tmp_path):
    kinds, settings = TAGGERS[name]
    nlp = imported(trained_tagger(kinds, **settings), tmp_path)
    tagger = SequenceTagger.load(tmp_path / "tagger.pt")
    assert_same_labels(nlp.pipe(TEXTS), flair_labels(tagger, TEXTS))
    docs = [Doc(nlp.vocab, words=words) for words in WORDS]
    assert_same_labels(nlp.pipe(docs), flair_labels(tagger, WORDS))


def test_same_spans_on_two_thousand_real_sentences(published, data):
    (folder, tagger), lines = published, (data / "ewt" / "en_ewt-ud-dev.conllu").read_text()
    texts = [line[9:] for line in lines.splitlines() if line.startswith("# text = ")][:2000]
    words = [[r[0] for r in rows] for rows in sentences_of(data / "conll2000" / "test.txt", 2000)]
    nlp = spacy.load(folder / "nlp")
    for ours, theirs in ((texts, texts), ([Doc(nlp.vocab, words=w) for w in words], words)):
        expected = flair_labels(tagger, theirs, 128)
        pairs = zip(nlp.pipe(ours), expected, strict=True)
        assert sum(map(len, expected)) > 1000
        assert sum(our_labels(doc).keys() == other.keys() for doc, other in pairs) >= 1998


@pytest.mark.parametrize(
    "release",
    ["0.8.0", "0.11.3", "0.12.2", "0.13.1", "0.8.0-saved-by-0.10.0", "0.8.0-saved-by-0.11.3"],
)
def test_files_of_older_releases(release):
    folder = Path(__file__).with_name("older_flair")
    expected = json.loads((folder / f"{release}.json").read_bytes())
    nlp = read_flair_tagger(folder / f"{release}.pt")
    assert sum(map(len, expected.values())) > 10
    for text, spans in expected.items():
        assert [[e.start, e.end, e.label_] for e in nlp(text).ents] == spans


@pytest.mark.parametrize("pooling", ["min", "max", "mean", "fade"])
def test_pooled_memory_follows_flairs(pooling, tmp_path):
    kinds = (f"{pooling}-forward", "words", f"{pooling}-backward")
    nlp = imported(trained_tagger(kinds), tmp_path)
    tagger = SequenceTagger.load(tmp_path / "tagger.pt")
    # Loading renames the pooled halves, which changes the order that they were trained in.
    for saved, loaded in zip(trained_names(kinds), tagger.embeddings.embeddings, strict=True):
        for part, name in zip((loaded, getattr(loaded, "context_embeddings", loaded)), saved):  # noqa: B905
            part.name = name
    tagger.embeddings._StackedEmbeddings__names = None
    freeze_memory(nlp, False)
    assert_same_labels(map(nlp, TEXTS), [flair_labels(tagger, [text])[0] for text in TEXTS])


def trained_names(kinds):
    parts = trained_tagger(kinds, steps=0).embeddings.embeddings
    return [(part.name, getattr(part, "context_embeddings", part).name) for part in parts]


def test_training_further_and_checking_int8(published, tmp_path, capsys):
    folder, data = published[0], str(DEMO / "dev.conll")
    assert not ctxemb("init-config", tmp_path / "a.cfg", "--base", folder / "nlp", "--continue")
    settings = {
        "paths.train": data,
        "paths.dev": data,
        "training.optimizer.learn_rate.initial_rate": 0.02,
    }
    settings |= {"training.max_steps": 200, "training.eval_frequency": 100}
    train(tmp_path / "a.cfg", tmp_path / "out", overrides=settings)
    nlp = spacy.load(tmp_path / "out" / "model-last")
    examples = list(spacy.registry.readers.get("spacy-ctxemb.Corpus.v1")(data)(nlp))
    before = spacy.load(folder / "nlp").evaluate(examples)["ents_f"]
    assert before + 0.05 < nlp.evaluate(examples)["ents_f"]
    assert [token.text for token in nlp("e-mail")] == ["e-mail"]

    (text := tmp_path / "text.txt").write_text("\n".join(TEXTS))
    assert not ctxemb(
        "import", "flair-tagger", folder / "tagger.pt", "-o", tmp_path / "b", "--check", text
    )
    assert f"of {len(TEXTS)} lines" in capsys.readouterr().out


def test_language_models_are_lifted_out(published, tmp_path):
    folder, tagger = published
    assert not ctxemb("import", "flair", folder / "tagger.pt", "-o", tmp_path / "lm")
    theirs = tagger.embeddings.embeddings[2].lm.rnn.weight_hh_l0
    assert torch.equal(load_char_lms(tmp_path / "lm")["backward"].layers[0].weight_hh, theirs)


@pytest.mark.parametrize("tags, has_pos", [(("PROPN", "NOUN"), True), (("SYM", "NN"), False)])
def test_universal_tags_set_pos_too(tags, has_pos, tmp_path):
    labels = Dictionary()
    for tag in tags:
        labels.add_item(tag)
    tagger = SequenceTagger(embedding("forward"), labels, "pos", hidden_size=2)
    tagger.linear.bias.data[0] = -100
    nlp = imported(tagger, tmp_path)
    assert nlp.pipe_labels["ctxemb_tagger"] == list(tags)
    doc = nlp(TEXTS[0])
    assert_same_labels([doc], flair_labels(tagger.eval(), TEXTS[:1]))
    assert [token.pos_ for token in doc] == [token.tag_ * has_pos for token in doc]


def test_an_unsupported_embedding_is_named(tmp_path):
    (labels := Dictionary()).add_item("X")
    SequenceTagger(OneHotEmbeddings(labels), labels, "tag", hidden_size=2).save(tmp_path / "t.pt")
    assert "OneHotEmbeddings" in ctxemb(
        "import", "flair-tagger", tmp_path / "t.pt", "-o", tmp_path / "o"
    )
    assert not (tmp_path / "o").exists()


def test_damaged_files_give_our_error_or_a_pipeline(tmp_path):
    trained_tagger(("words", "chars", "forward"), steps=0, hidden_size=2).save(
        path := tmp_path / "t.pt"
    )
    torch.save(torch.load(path, weights_only=False), path, _use_new_zipfile_serialization=False)
    assert refusals_of_mutations(path, lambda file: read_flair_tagger(file)("A cat."), 60) > 15


@given(
    st.text(st.sampled_from("ab A.,'-/:(\n\u200b\x85\xa0\u2019é1") | st.characters(codec="utf-8"))
)
def test_the_tokenizer_keeps_any_text(text):
    assert SegtokTokenizer(Vocab())(text).text == text


PARTS = [*"Ab.,-()/?3%  ", "U.S.", " it's ", " don't ", "e-mail"]


@given(st.lists(st.sampled_from(PARTS)))
def test_the_tokens_are_flairs(parts):
    text = "a" + "".join(parts)
    ours = [word for token in SegtokTokenizer(Vocab())(text) for word in token.text.split()]
    assert ours == [token.text for token in Sentence(text)]
