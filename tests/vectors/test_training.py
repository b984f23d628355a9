import random

import numpy as np
import pytest
import spacy
import torch
from gensim.models import Word2Vec
from sklearn.datasets import load_digits

from spacy_ctxemb.analysis.neighbors import nearest_words
from spacy_ctxemb.nn.pretrained import load_nlm
from spacy_ctxemb.pretraining.nlm import pretrain_nlm
from spacy_ctxemb.vectors.contexts import window_source
from spacy_ctxemb.vectors.multimodal import WordProjection
from spacy_ctxemb.vectors.settings import VectorSettings
from spacy_ctxemb.vectors.training import train_vectors
from spacy_ctxemb.word_space import WordSpace, load_space, save_space

from ..helpers import arch, build, ctxemb

TOPICS = {
    "purrs": ["cat", "kitten", "tomcat", "lynx"],
    "honks": ["car", "truck", "bus", "lorry"],
    "ripens": ["plum", "pear", "fig", "apple"],
}
SMALL = {"width": 12, "epochs": 8, "sample": 0, "workers": 1, "buckets": 500}


def sentences():
    generator = random.Random(0)
    for verb in generator.choices(list(TOPICS), k=3000):
        yield ["The", generator.choice(TOPICS[verb]), verb, f"{verb}ly"]


@pytest.fixture
def text(tmp_path):
    (path := tmp_path / "text.txt").write_text("".join(" ".join(s) + ".\n" for s in sentences()))
    return path


def assert_knows_the_topics(folder):
    space = load_space(folder)
    for first, *others in TOPICS.values():
        nouns = [
            w for w, _ in nearest_words(space, first, 30) if any(w in t for t in TOPICS.values())
        ]
        assert set(nouns[:3]) == set(others)


@pytest.mark.parametrize("method", ["skipgram", "cbow", "subword", "tfidf-cbow", "window"])
def test_methods_give_vectors_that_spacy_finds(method, text, tmp_path):
    space = train_vectors([text], tmp_path / "v", method=method, **SMALL)
    assert_knows_the_topics(tmp_path / "v")
    nlp = spacy.load(tmp_path / "v")
    docs = [nlp("cat purrsly. kittens")]
    found = build(arch("WordVectors")).initialize(X=docs).predict(docs)[0]
    np.testing.assert_allclose(found[:3], space.vectors(["cat", "purrsly", "."]), atol=1e-5)
    assert found[3].any() == (method == "subword")


def test_the_pipelines_tokenizer_and_lower_case_carry_over(text, tmp_path):
    (base := spacy.blank("en")).tokenizer.add_special_case(
        "tomcat", [{"ORTH": "tom"}, {"ORTH": "cat"}]
    )
    base.add_pipe("sentencizer")
    base.to_disk(tmp_path / "base")
    assert not ctxemb(
        "vectors", "train", text, "-o", tmp_path / "v", "--pipeline", tmp_path / "base", "--lower"
    )
    nlp = spacy.load(tmp_path / "v")
    assert [token.has_vector for token in nlp("THE tomcat")] == [True] * 3 and not nlp.pipe_names
    assert "--force" in ctxemb("vectors", "train", text, "-o", tmp_path / "v")
    same = ["-o", tmp_path / "base", "--pipeline", tmp_path / "base", "--force"]
    assert "would delete" in ctxemb("vectors", "train", text, *same)


def test_dependency_contexts(text, tmp_path):
    syntax = [(2, "det"), (3, "nsubj"), (0, "root"), (3, "advmod")]
    rows = (
        "".join(
            f"{i + 1}\t{w}\t_\tX\tX\t_\t{syntax[i][0]}\t{syntax[i][1]}\t_\t_\n"
            for i, w in enumerate(s)
        )
        for s in sentences()
    )
    (parsed := tmp_path / "a.conllu").write_text("\n".join(rows))
    train_vectors([parsed], tmp_path / "v", method="dependency", **SMALL)
    assert_knows_the_topics(tmp_path / "v")
    assert "--pipeline" in ctxemb(
        "vectors", "train", text, "--method=dependency", "-o", tmp_path / "w"
    )


def test_dependency_contexts_from_a_parser(base_pipeline, text, tmp_path):
    text.write_text("".join(text.read_text().splitlines(True)[:300]))
    space = train_vectors(
        [text], tmp_path / "v", method="dependency", pipeline=base_pipeline, **SMALL
    )
    assert "cat" in space.words and "." not in space.words


@pytest.mark.parametrize("gap", ["\n", " ||| "])
def test_aligned_words_become_neighbours(gap, tmp_path):
    records = (
        [" ".join(s), " ".join(f"x{w}" for w in s[::-1]), "0-3 1-2 2-1 3-0"] for s in sentences()
    )
    (path := tmp_path / "a.txt").write_text("\n".join(map(gap.join, records)))
    space = train_vectors([path], tmp_path / "v", method="bilingual", **SMALL)
    assert all(nearest_words(space, verb, 1)[0][0] == f"x{verb}" for verb in TOPICS)
    path.write_text(gap.join(["a b", "c", "1-1"]))
    assert "past the end" in ctxemb(
        "vectors", "train", path, "--method=bilingual", "-o", tmp_path / "w"
    )


def test_window_pairs_and_tfidf_weights_equal_their_formula(tmp_path):
    lines, generator = [list("aba"), list("ac"), list("b"), list("ac")], np.random.default_rng(0)
    settings = VectorSettings(window=1, min_count=1, sample=0)
    source = window_source([(line, (), ()) for line in lines], tmp_path, settings)
    (pairs,), names = source.read(generator), np.array(source.words)
    found = map("".join, zip(names[pairs.words[:, 0]], names[pairs.contexts], strict=True))
    assert sorted(found) == sorted(["ab", "ba", "ac", "ca"] * 2)
    lines[0] = list("abc")
    (pairs,) = window_source(
        [(line, (), ()) for line in lines], tmp_path, settings, tfidf=True
    ).read(generator)
    assert pairs.weights[1] == pytest.approx([0.5, 0.5])
    lines[3] = list("ad")
    (pairs,) = window_source(
        [(line, (), ()) for line in lines], tmp_path, settings, tfidf=True
    ).read(generator)
    idf = np.log(5 / np.array([4, 3])) + 1
    assert pairs.weights[1] == pytest.approx(idf / idf.sum())


@pytest.mark.parametrize("method", ["skipgram", "subword", "window"])
def test_too_little_text(method, tmp_path):
    (path := tmp_path / "a.txt").write_text("Just this.")
    assert "--min-count" in ctxemb(
        "vectors", "train", path, "--method", method, "-o", tmp_path / "v"
    )
    assert not (tmp_path / "v").exists()


def test_the_neural_lm_follows_its_formula_resumes_and_exports(text, tmp_path):
    (valid := tmp_path / "valid.txt").write_text("The cat purrs oddly.\n")
    settings = {
        "context": 2,
        "width": 6,
        "hidden_size": 5,
        "epochs": 2,
        "valid": valid,
        "learning_rate": 0.03,
    }
    scores = pretrain_nlm([text], tmp_path / "lm", **settings)
    nlm, losses = load_nlm(tmp_path / "lm").requires_grad_(False), []
    ids = nlm.ids(["<S>", "<S>", "The", "cat", "purrs", "oddly", ".", "</S>"])
    (u, w), b = nlm.output.weight.split([5, 12], dim=1), nlm.output.bias
    for first, second, target in zip(ids, ids[1:], ids[2:], strict=False):
        x = torch.cat([nlm.table.weight[first], nlm.table.weight[second]])
        y = b + w @ x + u @ torch.tanh(nlm.hidden.bias + nlm.hidden.weight @ x)
        losses.append(-y.log_softmax(0)[target])
    assert scores["forward"]["perplexity"] == pytest.approx(np.exp(np.mean(losses)), 1e-4)
    assert losses[2] < 0.2
    pretrain_nlm([text], tmp_path / "parts", max_steps=7, **settings)
    assert not ctxemb("pretrain", "nlm", text, "-o", tmp_path / "parts", "--resume")
    assert torch.equal(load_nlm(tmp_path / "parts").table.weight, nlm.table.weight)
    assert not ctxemb("vectors", "import", tmp_path / "lm", "-o", tmp_path / "v")
    assert (
        spacy.load(tmp_path / "v").vocab["cat"].vector.tolist() == nlm.table.weight[ids[3]].tolist()
    )


def test_images_of_known_classes_are_named_and_others_flagged(tmp_path, capsys):
    images, digits = load_digits(return_X_y=True)
    names = ["zero", "one", "two", "three", "four"]
    space = WordSpace(names, np.random.default_rng(0).normal(size=(5, 8)).astype("f"))
    save_space(space, spacy.blank("en"), tmp_path / "v")
    rows = [
        f"{names[n]},{','.join(map(str, x))}\n"
        for x, n in zip(images[:900], digits, strict=False)
        if n < 4
    ]
    (table := tmp_path / "train.csv").write_text(
        f"label,{','.join(map(str, range(64)))}\n" + "".join(rows)
    )
    assert not ctxemb("vectors", "map", tmp_path / "v", table, "-o", tmp_path / "m.safetensors")
    fitted = WordProjection.load(tmp_path / "m.safetensors")
    known, other = (fitted.name(images[900:][digits[900:] == n], space) for n in (0, 4))
    assert np.mean([naming.words[0] == "zero" for naming in known]) > 0.6
    assert np.mean([naming.is_novel and naming.words == ["four"] for naming in other]) > 0.8
    assert not ctxemb("vectors", "name", tmp_path / "v", table, "--map", tmp_path / "m.safetensors")
    assert capsys.readouterr().out.count("\tknown\t") > 300


def test_skipgram_with_gensims_seed_is_gensims(text, tmp_path):
    space = train_vectors([text], tmp_path / "v", tokenize=False, seed=1, workers=1, width=12)
    theirs = Word2Vec(corpus_file=str(text), sg=1, sample=1e-4, workers=1, vector_size=12).wv
    np.testing.assert_allclose(space.vectors(theirs.index_to_key), theirs.vectors, atol=1e-6)
