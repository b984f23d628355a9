"""Imported ELMo models against AllenNLP's reference outputs, and against a plain loop."""

import json

import h5py
import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Doc
from thinc.api import Adam, to_numpy

from spacy_ctxemb import elmo_mixes, set_precision
from spacy_ctxemb.interop.elmo import import_elmo, read_elmo
from spacy_ctxemb.nn.pretrained import load_bilm

from ..helpers import arch, build, ctxemb, refusals_of_mutations
from ..plain_elmo import PUBLISHED_FILTERS, PlainElmo, write_random_elmo

SENTENCES = [["The", "cat", "saw", "the", "cat", "."], ["a"], ["Zoë", "🙂", "x" * 47, "é" * 40]]
TINY = (8, 4, [[1, 2], [3, 4]], 1)


def embed(source, sentences, train=False, **settings):
    layer, vocab = build(arch("Elmo", source=str(source), **settings)), spacy.blank("en").vocab
    docs = [Doc(vocab, words=list(words)) for words in sentences]
    return list(map(to_numpy, layer.initialize()(docs, train)[0]))


@pytest.fixture(scope="module")
def reference(data, tmp_path_factory):
    source, folder = tmp_path_factory.mktemp("elmo") / "lm", data / "elmo"
    assert not ctxemb(
        "import", "elmo", folder / "options.json", folder / "lm_weights.hdf5", "-o", source
    )
    return source, folder


def test_token_layer_equals_the_reference(reference):
    source, folder = reference
    words = (folder / "vocab_test.txt").read_text().split()
    with h5py.File(folder / "elmo_token_embeddings.hdf5") as file:
        found = embed(source, [words], layers="all", context="doc")[0]
        np.testing.assert_allclose(found[:, :16], file["embedding"], atol=1e-5)


@pytest.mark.parametrize("number", range(3))
def test_top_layer_equals_the_reference(number, reference):
    source, folder = reference
    lines = json.loads((folder / "sentences.json").read_bytes())[number]
    sentences, bilm = [tuple(line.split()) for line in lines], load_bilm(source)
    with h5py.File(folder / f"lm_embeddings_{number}.hdf5") as file:
        expected = [np.concatenate(file[str(i)], axis=1) for i in range(len(sentences))]
    found = embed(source, sentences, layers="top", context="doc")[0]
    np.testing.assert_allclose(found, expected[0], atol=1e-5)
    # The reference carries its state on, as warming up does.
    for earlier, sentence, top in zip(sentences, sentences[1:], expected[1:], strict=False):
        bilm.warm_up([earlier])
        np.testing.assert_allclose(bilm.engine("float32")([sentence])[:, -32:], top, atol=1e-5)


@pytest.mark.parametrize(
    "shape, lstm",
    [
        ((1024, 128, PUBLISHED_FILTERS, 1), {}),
        ((256, 32, PUBLISHED_FILTERS[:4], 2), {}),
        ((6, 6, [[2, 6]], 0), {"use_skip_connections": False}),
        (TINY, {"n_layers": 3, "cell_clip": 0.2, "proj_clip": 0.1}),
    ],
    ids=["small", "two-highways", "unprojected", "clipped"],
)
def test_every_shape_equals_a_plain_loop(shape, lstm, tmp_path):
    files = write_random_elmo(tmp_path, *shape, **lstm)
    import_elmo(*files, tmp_path / "lm")
    expected = torch.cat(PlainElmo(*files)(SENTENCES)).flatten(1)
    for train in (False, True):
        found = embed(tmp_path / "lm", SENTENCES, train, layers="all", fine_tune=True)
        np.testing.assert_allclose(np.concatenate(found), expected, atol=2e-5, rtol=1e-5)


def test_int8_is_close_and_ignores_the_batch(tmp_path):
    import_elmo(*write_random_elmo(tmp_path, 128, 32, [[1, 16], [3, 48]], 1), tmp_path / "lm")
    nlp, text = spacy.blank("en"), "The cat saw the other cat."
    nlp.add_pipe("ctxemb", config={"model": arch("Elmo", source=str(tmp_path / "lm"))})
    exact = torch.tensor(nlp(text)._.ctxemb)
    set_precision(nlp, "int8")
    alone, *_, crowded = (
        torch.tensor(d._.ctxemb) for d in [nlp(text), *nlp.pipe(["x y"] * 20 + [text])]
    )
    assert not torch.equal(alone, exact) and torch.cosine_similarity(alone, exact).min() > 0.995
    assert torch.cosine_similarity(alone, crowded).min() > 0.9999


def test_the_mix_trains_and_can_be_read(elmo_path):
    nlp = spacy.blank("en")
    model = nlp.add_pipe(
        "ctxemb", config={"model": arch("Elmo", source=elmo_path)}
    ).model.initialize()
    docs, optimizer = [Doc(nlp.vocab, words=SENTENCES[0])], Adam(0.2)
    layers = embed(elmo_path, SENTENCES[:1], layers="all")[0].reshape(6, 3, -1)
    for _ in range(60):
        (vectors,), backprop = model.begin_update(docs)
        backprop([vectors - 2 * model.ops.asarray(layers[:, 1])])
        model.finish_update(optimizer)
    (mix,) = elmo_mixes(nlp)["ctxemb"]
    assert mix.weights[1] > 0.9 and mix.gamma == pytest.approx(2, abs=0.3)
    expected = mix.gamma * np.einsum("l,tlw->tw", mix.weights, layers)
    np.testing.assert_allclose(to_numpy(model.predict(docs)[0]), expected, atol=1e-5)
    model.attrs["options"].l2 = 1.0
    for _ in range(60):
        (vectors,), backprop = model.begin_update(docs)
        backprop([0 * vectors])
        model.finish_update(optimizer)
    assert elmo_mixes(nlp)["ctxemb"][0].weights == pytest.approx([1 / 3] * 3, abs=0.1)


def test_warm_up_is_saved(tmp_path):
    files = write_random_elmo(tmp_path, *TINY)
    (text := tmp_path / "text.txt").write_text("Some text.\nAnd more.\n")
    assert not ctxemb("import", "elmo", *files, "-o", tmp_path / "warm", "--warm-up", text)
    import_elmo(*files, tmp_path / "cold")
    warm, cold = (embed(tmp_path / name, [["a"], ["b"], ["a"]]) for name in ("warm", "cold"))
    assert np.allclose(warm[0], warm[2]) and not np.allclose(warm[0], cold[0], atol=1e-3)


@pytest.mark.parametrize("which", [0, 1], ids=["options", "weights"])
def test_damaged_files_give_our_error_or_a_model(which, tmp_path):
    files = write_random_elmo(tmp_path, *TINY)
    assert refusals_of_mutations(files[which], lambda _: read_elmo(*files), 80) > 15


def test_swapped_files_are_named(tmp_path):
    options, weights = write_random_elmo(tmp_path, *TINY)
    assert "options.json first" in ctxemb("import", "elmo", weights, options, "-o", tmp_path / "lm")


def test_sizes_and_links_are_checked_before_reading(tmp_path):
    options, weights = write_random_elmo(tmp_path, *TINY)
    command = ["import", "elmo", options, weights, "-o", tmp_path / "lm"]
    options.write_text(options.read_text().replace('"dim": 16', '"dim": 1000000000'))
    assert "belong together" in ctxemb(*command)
    with h5py.File(weights, "a") as file:
        del file["char_embed"]
        file.create_dataset("char_embed", (261, 10**9), "f4", chunks=(1, 1000))
    assert "declares more than it holds" in ctxemb(*command)
    with h5py.File(weights, "a") as file:
        del file["char_embed"]
        file["char_embed"] = h5py.ExternalLink(str(tmp_path / "other.hdf5"), "x")
    assert "has no 'char_embed'" in ctxemb(*command)
    assert not (tmp_path / "lm").exists()
