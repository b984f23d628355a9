"""`TransformerLayers.v2`, against Hugging Face's own classes on tiny random models."""

import shutil
from collections import Counter

import numpy as np
import pytest
import spacy
import torch
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc
from transformers import AutoConfig, AutoModel

from spacy_ctxemb import CtxembError, pair, set_precision
from spacy_ctxemb.io.hub import load_tokenizer
from spacy_ctxemb.layers.shim import module_of
from spacy_ctxemb.nn.embed.transformer import Transformer
from spacy_ctxemb.nn.embed.transformer_blocks import (
    Layout,
    SmoothedLinear,
    attend_by_length,
    attend_padded,
    drop,
)
from spacy_ctxemb.nn.embed.transformer_import import import_transformer
from spacy_ctxemb.predict import transformer as cpu
from spacy_ctxemb.predict.word_pieces import WordPieces

from ...helpers import build, entity_examples, fit, on_host, tagger_config, with_head
from ...tiny_transformers import FAMILIES, save_tiny_transformer

WORDS = ["the", "cat", "sat", "in", "Oslo", "n't", "."]
TEXTS = ["the cat sat in Oslo.", "", "Hi", "the dog sat in Rome.", "cat " * 150, "A b. The c \n d."]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformers")
    models = {family: save_tiny_transformer(folder / family, family) for family in FAMILIES}
    # Multilingual MiniLM is such a mixture.
    mixed = save_tiny_transformer(folder / "mixed", "bert", tokenizer_of="xlm-roberta")
    return models | {"mixed": mixed}


@pytest.fixture(scope="module")
def pieces(models):
    return WordPieces.of(import_transformer(models["bert"], 0, False)[1])


def config(name, **settings):
    return {"@architectures": "spacy-ctxemb.TransformerLayers.v2", "name": name, **settings}


def embed(layer, texts):
    return on_host(layer.predict(list(spacy.blank("en").pipe(texts))))


def tagger(name, **settings):
    nlp = spacy.blank("en")
    pipe = nlp.add_pipe("ctxemb_tagger", config=tagger_config(config(name, **settings)))
    return nlp, next(each for each in pipe.model.walk() if each.name == "ctxemb_transformer")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("depth, layers", [(None, 2), (2, 1), (1, 8), (0, 1)])
def test_vectors_are_those_of_hugging_face(models, family, depth, layers):
    tokenizer = load_tokenizer(models[family])
    inputs = tokenizer(WORDS, is_split_into_words=True, return_tensors="pt")
    theirs = AutoModel.from_pretrained(models[family]).requires_grad_(False)
    if depth == 0:
        pieces = theirs.get_input_embeddings()(inputs["input_ids"])[0]
    else:
        states = list(theirs(**inputs, output_hidden_states=True).hidden_states)
        if family == "modernbert":
            states[1:] = [*map(theirs.final_norm, states[1:-1]), theirs(**inputs)[0]]
        pieces = torch.cat(states[: (depth or 3) + 1][-layers:]).mean(0)
    owners = np.array(inputs.word_ids())
    expected = [pieces.numpy()[owners == number].mean(0) for number in range(len(WORDS))]

    layer = build(config(models[family], depth=depth, layers=layers)).initialize()
    found = layer.predict([Doc(spacy.blank("en").vocab, WORDS)])
    np.testing.assert_allclose(on_host(found), expected, atol=2e-5)


@pytest.mark.parametrize("family", ["roberta", "mpnet", "modernbert"])
def test_a_lower_precision_is_close_and_can_be_set_later(models, family):
    precision = "int8"
    nlp = spacy.blank("en")
    layer = nlp.add_pipe("ctxemb", config={"model": config(models[family], layers=2)}).model
    nlp.initialize()
    exact = embed(layer, TEXTS)
    set_precision(nlp, precision)
    assert 0 < np.linalg.norm(embed(layer, TEXTS) - exact) < 0.03 * np.linalg.norm(exact)
    assert nlp.get_pipe_config("ctxemb")["model"]["precision"] == precision


@pytest.mark.parametrize("family", ["roberta", "mpnet", "modernbert"])
def test_in_int8_a_doc_does_not_depend_on_its_batch(models, family, device):
    layer = build(config(models[family], precision="fastest")).initialize()
    alone = np.concatenate([embed(layer, [text]) for text in TEXTS])
    np.testing.assert_allclose(embed(layer, TEXTS), alone, atol=1e-5 if device == "cpu" else 0.02)


def test_int8_is_not_spoiled_by_an_outlying_column(tmp_path, monkeypatch, device):
    if device != "cpu":
        pytest.skip("int8 is for a CPU.")
    model = AutoModel.from_pretrained(name := save_tiny_transformer(tmp_path))
    model.embeddings.LayerNorm.bias.data[3] = 200
    model.encoder.layer[0].attention.output.LayerNorm.weight.data[3] = 0
    for part in ("query", "key", "value"):
        getattr(model.encoder.layer[0].attention.self, part).weight.data[:, 3] *= 0.01
    model.save_pretrained(name)

    def no_smoothing(layer, inputs):
        layer.centre, layer.spread = torch.zeros(16), torch.ones(16)

    def vectors(precision):
        return embed(
            build(config(name, depth=1, layers=1, precision=precision)).initialize(), TEXTS
        )

    exact, smoothed = vectors("float32"), vectors("int8")
    monkeypatch.setattr(SmoothedLinear, "measure", no_smoothing)
    assert np.linalg.norm(smoothed - exact) < np.linalg.norm(vectors("int8") - exact) / 2


@pytest.mark.parametrize("has_bias", [False, True])
def test_attention_is_the_same_padded_and_in_bfloat16(has_bias):
    lengths = np.array([70, 5, 5, 3, 5, 2])
    projected = torch.randn(lengths.sum(), 24, requires_grad=True)
    bias = torch.randn(2, 70, 70) if has_bias else None
    exact = attend_by_length(projected, lengths, 2, bias)
    padded = attend_padded(projected, Layout(lengths, projected.device), 2, bias)
    torch.testing.assert_close(padded, exact)
    with torch.autocast("cpu"):
        narrow = attend_by_length(projected.bfloat16(), lengths, 2, bias).float()
    torch.testing.assert_close(narrow, exact, atol=0.05, rtol=0)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = drop(torch.ones(999, 101), 0.2)
    assert dropped.unique().tolist() == [0, 1.25]
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("family", ["bert", "mpnet", "modernbert"])
def test_gradients_are_those_of_hugging_face(models, family):
    ours = import_transformer(models[family], None, False)[0].requires_grad_()
    theirs, ids = AutoModel.from_pretrained(models[family]), np.arange(5, 25)
    lengths, direction = np.array([len(ids)]), torch.randn(len(ids), 16)
    ours.run(ours.embed(ids, lengths), lengths, range(3), range(2, 3))[1].backward(direction)
    theirs(torch.tensor(ids)[None])[0][0].backward(direction)
    own = "layers.0.mlp.Wi" if family == "modernbert" else "encoder.layer.0.intermediate.dense"
    expected = theirs.get_submodule(own).weight.grad
    torch.testing.assert_close(ours.block(0).expansion.weight.grad, expected, atol=1e-4, rtol=1e-4)


@given(
    st.lists(st.lists(st.text("ab\u200b", min_size=1, max_size=9), min_size=1), min_size=1),
    st.integers(3, 30),
)
def test_windows_cover_every_piece_and_keep_sequences_apart(pieces, sequences, size):
    words, lengths = [w for own in sequences for w in own], np.array(list(map(len, sequences)))
    windows = pieces.windows(words, np.arange(len(words)), lengths, size)
    _, counts = pieces.split(words)
    assert windows.lengths.max() <= size and counts.min() >= 1
    assert (np.bincount(windows.owners[windows.owners >= 0]) >= counts).all()
    sequence_of = np.repeat(np.arange(len(lengths)), lengths)
    for number in range(len(windows.lengths)):
        window = windows.select(np.array([number]))
        assert window.ids[[0, -1]].tolist() == [2, 3] and (window.owners[[0, -1]] == -1).all()
        assert len(set(sequence_of[window.owners[1:-1]])) == 1


def test_a_marker_in_the_text_is_only_text(pieces):
    assert 3 not in pieces.split(["[SEP]"])[0]


def test_only_with_context_doc_does_a_sentence_see_its_neighbours(models):
    def change(context):
        layer = build(config(models["bert"], context=context)).initialize()
        first, second = (embed(layer, [f"The cat sat. The {word} sat."]) for word in ("a", "b"))
        return np.abs(first[:4] - second[:4]).max()

    assert change("sentences") < 1e-5 < 1e-3 < change("doc")


@pytest.mark.parametrize("precision", ["float32", "fastest"])
@pytest.mark.parametrize(
    "family, fine_tune", [("bert", 0), ("bert", 1), ("bert", 3), ("mpnet", 2), ("modernbert", 2)]
)
def test_only_the_top_layers_are_trained_and_the_rest_read_a_text_once(
    models, family, fine_tune, precision, monkeypatch, device
):
    before = import_transformer(models[family], None, False)[0].state_dict()
    nlp, layer = tagger(models[family], fine_tune=fine_tune, layers=2, precision=precision)
    examples, read = entity_examples(nlp), Counter()
    layer.initialize()
    network = module_of(layer, Transformer)
    kind = cpu.Transformer if device == "cpu" else Transformer
    own = kind.embed
    monkeypatch.setattr(kind, "embed", lambda s, i, n: read.update(n.tolist()) or own(s, i, n))
    losses = fit(nlp, examples, steps=4)
    assert losses[-1] < losses[0]
    assert read.total() == len(examples) * (4 if fine_tune == 3 else 1)
    after = network.state_dict()
    moved = {name.split(".")[1] for name in before if not before[name].equal(after[name].cpu())}
    assert moved == set(map(str, range(3 - fine_tune, 3)))

    # The cache of the frozen layers changes nothing.
    fresh, fresh_layer = tagger(models[family], layers=2, precision=precision)
    fresh.from_bytes(nlp.to_bytes())
    np.testing.assert_allclose(embed(layer, TEXTS), embed(fresh_layer, TEXTS), atol=1e-5)


def test_the_trained_layers_have_their_own_learning_rate(models):
    nlp, layer = tagger(models["bert"], fine_tune=1, lr_scale=0.01)
    layer.initialize()
    weight = module_of(layer, Transformer).blocks[2].expansion.weight
    before = weight.detach().clone()
    fit(nlp, entity_examples(nlp), steps=1, rate=0.1)
    # Adam's first step is as large as the learning rate.
    assert (weight.detach() - before).abs().max().item() == pytest.approx(0.001, rel=0.05)


def test_a_saved_pipeline_holds_only_the_kept_layers_and_needs_no_source(models, tmp_path):
    source, sizes = shutil.copytree(models["roberta"], tmp_path / "source"), []
    for settings in ({}, {"depth": 1}, {"depth": 1, "compress_table": True}):
        nlp, layer = tagger(str(source), **settings)
        fit(nlp, entity_examples(nlp), steps=1)
        sizes.append(len(layer.to_bytes()))
    assert sizes[0] - sizes[1] > 2 * 4 * 2000 and sizes[1] - sizes[2] > 2 * 264 * 16
    nlp.to_disk(tmp_path / "pipeline")
    shutil.rmtree(source)
    loaded = spacy.load(tmp_path / "pipeline").get_pipe("ctxemb_tagger").model
    np.testing.assert_array_equal(
        embed(loaded, TEXTS), embed(nlp.get_pipe("ctxemb_tagger").model, TEXTS)
    )


@pytest.mark.parametrize("depth", [1, 3])
def test_a_saved_layer_refuses_another_depth(models, depth):
    saved = build(config(models["bert"], depth=2)).initialize().to_bytes()
    with pytest.raises(CtxembError, match=f"depth is {depth}, but the saved .* has 2 layers"):
        embed(build(config(models["bert"], depth=depth)).from_bytes(saved), ["Hi"])


def test_the_table_can_add_a_words_other_case(models):
    layer = build(config(models["roberta"], depth=0, other_case=True)).initialize()
    lower, title = embed(layer, ["cat Cat"]).reshape(2, 2, -1)
    assert np.array_equal(lower, title[::-1]) and not np.array_equal(*lower)


def test_a_compressed_table_is_close(models):
    exact, rounded = (
        embed(build(config(models["bert"], depth=0, compress_table=c)).initialize(), TEXTS)
        for c in (False, True)
    )
    assert 0 < np.abs(rounded - exact).max() < np.abs(exact).max() / 127


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"depth": 4}, "depth is 4, but .* has 3 layers"),
        ({"depth": 1, "fine_tune": 2}, "fine_tune is 2, but only 1 layers are kept"),
        ({"depth": -1}, "depth must be at least 0"),
    ],
)
def test_impossible_settings_are_refused(models, settings, message):
    with pytest.raises(CtxembError, match=message):
        build(config(models["bert"], **settings)).initialize()


@pytest.mark.parametrize(
    "family, settings, cause",
    [
        ("albert", {}, "of the family 'albert'.*TransformerLayers.v1"),
        ("bert", {"hidden_act": "relu"}, "has relu.*TransformerLayers.v1"),
        ("roberta", {"is_decoder": True}, "is a decoder"),
        ("bert", {"num_hidden_layers": 2}, "depth is 3, but .* has 2 layers"),
    ],
)
def test_an_unsuitable_model_is_refused_by_its_config_alone(tmp_path, family, settings, cause):
    AutoConfig.for_model(family, **settings).save_pretrained(tmp_path)
    with pytest.raises(CtxembError, match=cause):
        build(config(str(tmp_path), depth=3)).initialize()


@pytest.mark.parametrize("family", [*FAMILIES, "mixed"])
def test_a_pair_is_read_together_as_hugging_face_reads_it(models, family):
    tokenizer = load_tokenizer(models[family])
    inputs = tokenizer(WORDS[:3], WORDS[3:], is_split_into_words=True, return_tensors="pt")
    pieces = AutoModel.from_pretrained(models[family]).requires_grad_(False)(**inputs)[0][0]
    places = zip(inputs.sequence_ids(), inputs.word_ids(), strict=True)
    owners = np.array([-1 if word is None else 3 * text + word for text, word in places])
    expected = [pieces.numpy()[owners == number].mean(0) for number in range(len(WORDS))]

    # The head asks for it, whatever `context` says.
    nlp, _ = with_head("pair", config(models[family], layers=1))
    layer = next(n for n in nlp.pipeline[0][1].model.walk() if n.name == "ctxemb_transformer")
    doc = pair(nlp, Doc(nlp.vocab, WORDS[:3]), Doc(nlp.vocab, WORDS[3:]))
    found = layer.initialize().predict([nlp.make_doc("the cat"), nlp.make_doc(" "), doc])[-1]
    np.testing.assert_allclose(on_host([found]), expected, atol=2e-5)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 60)), min_size=1, max_size=4))
def test_every_window_of_a_pair_holds_both_texts(pieces, texts):
    firsts, lengths = np.array(texts)[:, 0], np.sum(texts, axis=1)
    which = np.zeros(lengths.sum(), np.int64)
    windows = pieces.windows(["cat"], which, lengths, 20, firsts)
    assert windows.lengths.max() <= 20
    assert set(windows.owners) == {-1, *range(len(which))}
    text_of = np.repeat(np.arange(2 * len(texts)), np.ravel(texts))
    for owners in np.split(windows.owners, windows.lengths.cumsum()[:-1]):
        *first, second = sorted(set(text_of[owners[owners >= 0]]))
        assert second % 2 and first == [second - 1] * int(firsts[second // 2] > 0)
