import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Doc
from thinc.api import Adam, Config, set_dropout_rate

from spacy_ctxemb import CtxembError, CtxembWarning, set_precision
from spacy_ctxemb.layers.embed.sentence_cache import SentenceCache
from spacy_ctxemb.layers.shim import module_of
from spacy_ctxemb.nn.pretrained import pack_char_lms
from spacy_ctxemb.predict.flair import FlairEngine

from ...helpers import arch, blank_with_vectors, build, random_lms, stacked

NLP = blank_with_vectors()


def embed(model, text):
    return model.predict([NLP(text)])[0]


def step(model, text, optimizer):
    outputs, backprop = model.begin_update([NLP(text)])
    backprop([np.ones_like(outputs[0])])
    model.finish_update(optimizer)


def test_flair_equals_a_loop_over_characters(tmp_path):
    models = random_lms(rank=5, unknown_id=1)
    for lm in models.values():
        lm.initial_state.uniform_(-0.5, 0.5)
    pack_char_lms(models, "en").save(tmp_path / "lm")
    words, columns = ["Ab", "🙂é", "c"], []
    for lm, order in zip(models.values(), (1, -1), strict=True):
        state, states = lm.start(1)[0], []
        for character in "\n" + " ".join(words)[::order] + " ":
            index = lm.characters.index(character) if character in lm.characters else 1
            hidden, state = lm.layers[0].run_native(lm.encoder.weight[[index]], [1], state)
            states += [hidden.detach()] * (character == " ")
        columns.append(torch.cat(states[::order]))
    model = build(arch("Flair", source=str(tmp_path / "lm"))).initialize()
    vectors = model.predict([Doc(NLP.vocab, words=words)])[0]
    np.testing.assert_allclose(vectors, torch.cat(columns, dim=1), atol=1e-5)


@pytest.mark.parametrize("context, is_isolated", [("sentences", True), ("doc", False)])
def test_context(context, is_isolated, lm_path):
    flair = arch("Flair", source=lm_path, context=context)
    model = build(arch("BiLSTM", embed=flair, context=context)).initialize()
    second = embed(model, "It rained. The end")[3:]
    assert np.allclose(second, embed(model, "The end"), atol=1e-5) == is_isolated


def test_a_frozen_lm_reads_each_sentence_once_in_training(lm_path, monkeypatch):
    read, call = [], FlairEngine.__call__
    monkeypatch.setattr(FlairEngine, "__call__", lambda self, s: read.extend(s) or call(self, s))
    model, docs = (
        build(arch("Flair", source=lm_path)).initialize(),
        [NLP("a b"), NLP("c"), NLP("a b")],
    )
    model.predict(docs)
    for _ in range(3):
        model.begin_update(docs)[0][0][:] = 7
    assert read == [("a", "b"), ("c",)] * 2
    assert np.abs(model.predict(docs)[0]).max() < 1


def test_the_cache_keeps_to_its_bytes():
    cache, sentences = SentenceCache(5000), [(str(n),) for n in range(50)]

    def compute(new):
        return np.array([[float(word)] * 100 for (word,) in new], dtype="float32")

    for _ in range(2):
        assert cache.embed(sentences, compute)[:, 0].tolist() == list(range(50))
    assert 0 < sum(array.nbytes for array in cache._vectors.values()) <= cache.bytes <= 5000


def test_standardize(lm_path):
    text = "Some words to take the mean of , and then a few more"
    model = build(arch("Flair", source=lm_path, standardize=True)).initialize(X=[NLP(text)])
    vectors = embed(model, text)
    assert np.abs(vectors.mean(axis=0)).max() < 1e-5 and 0.2 < vectors.std() < 0.5
    with pytest.raises(CtxembError, match="sample text"):
        build(arch("Flair", source=lm_path, standardize=True)).initialize()


def test_precision_changes_at_load_and_in_code(lm_path, tmp_path):
    config = spacy.blank("en").config.merge(Config({"vars": {"precision": "float32"}}))
    nlp = spacy.util.load_model_from_config(config)
    nlp.add_pipe("ctxemb", config={"model": arch("Flair", source=lm_path)})
    nlp.get_pipe_config("ctxemb")["model"]["precision"] = "${vars.precision}"
    exact, weights = nlp("Some words")._.ctxemb, nlp.get_pipe("ctxemb").to_bytes()
    nlp.to_disk(tmp_path / "exact")
    rounded = spacy.load(tmp_path / "exact", config={"vars.precision": "int8"})(
        "Some words"
    )._.ctxemb
    assert 1e-5 < np.abs(rounded - exact).max() < 0.05
    added = spacy.blank("en")
    added.add_pipe("ctxemb", config={"model": arch("Flair", source=lm_path)})
    for pipeline in (nlp, added):
        set_precision(pipeline, "int8")
        pipeline.to_disk(tmp_path / "int8")
        for variant in (pipeline, spacy.load(tmp_path / "int8")):
            np.testing.assert_array_equal(variant("Some words")._.ctxemb, rounded)
        assert pipeline.get_pipe("ctxemb").to_bytes() == weights
    with pytest.raises(CtxembError, match="int4"):
        set_precision(nlp, "int4")


def test_an_lm_of_another_language_gets_a_warning(lm_path):
    with pytest.warns(CtxembWarning, match="ctxemb pretrain flair TEXT --lang de"):
        build(arch("Flair", source=lm_path)).initialize(X=[spacy.blank("de")("Hallo")])


def test_char_cnn_equals_a_loop_over_windows():
    model = build(arch("CharCNN", windows=[1, 5], filters=[3, 4], highway_layers=1)).initialize()
    cnn, pooled = module_of(model, torch.nn.Module), []
    table = cnn.embedding.weight[list(b"\xfd" + "aé".encode() + b"\xfe" + b"\xff" * 4)]
    for window, layer in zip([1, 5], cnn.convolutions, strict=True):
        pooled.append(
            torch.stack([layer(table[i : i + window].flatten()) for i in range(5)]).amax(0)
        )
    features = torch.cat(pooled).relu()
    change, gate = cnn.highways[0](features).chunk(2)
    gate = (gate - 2).sigmoid()
    mixed = gate * change.relu() + (1 - gate) * features
    normal = (mixed - mixed.mean()) / (mixed.var(correction=0) + 1e-5).sqrt()
    expected = cnn.projection(normal).detach()
    np.testing.assert_allclose(embed(model, "aé longer")[0], expected, atol=1e-5)


def test_word_vectors_fall_back_to_lower_case_then_zeros():
    vectors = embed(build(arch("WordVectors")).initialize(X=[NLP("a")]), "Oslo Paris oslo")
    expected = [NLP.vocab["Oslo"].vector, NLP.vocab["paris"].vector, np.zeros(6)]
    np.testing.assert_array_equal(vectors, expected)


def test_other_case_adds_the_vector_of_the_other_spelling():
    model = build(arch("WordVectors", other_case=True)).initialize(X=[NLP("a")])
    oslo, paris, none = NLP.vocab["Oslo"].vector, NLP.vocab["paris"].vector, np.zeros(6)
    doc = Doc(NLP.vocab, words=["oslo", "Oslo", "PARIS", "#oslo", "@Paris", "#"])
    expected = [
        (none, oslo),
        (oslo, none),
        (paris, paris),
        (none, oslo),
        (none, paris),
        (none, none),
    ]
    np.testing.assert_array_equal(model.predict([doc])[0], np.reshape(expected, (6, 12)))
    # As when an encoder is copied into another task's config.
    copied = build(arch("WordVectors")).from_bytes(model.to_bytes())
    np.testing.assert_array_equal(copied.predict([doc])[0], model.predict([doc])[0])


def test_floret_vectors():
    nlp = spacy.blank("en")
    table = np.random.normal(size=(50, 4)).astype("float32")
    nlp.vocab.vectors = spacy.vectors.Vectors(
        strings=nlp.vocab.strings, data=table, mode="floret", minn=2, maxn=3, hash_count=2
    )
    model = build(arch("WordVectors")).initialize(X=[nlp("a")])
    np.testing.assert_allclose(
        model.predict([nlp("unseen")])[0][0], nlp.vocab["unseen"].vector, 1e-5
    )


def test_fine_tuning_moves_only_the_training_words():
    model = build(arch("WordVectors", fine_tune=True)).initialize(X=[NLP("a")])
    table, before = NLP.vocab.vectors.data.copy(), embed(model, "cat new Oslo other")
    step(model, "cat new", Adam(0.1))
    moved = (embed(model, "cat new Oslo other") != before).any(axis=1)
    assert moved.tolist() == [True, True, False, False]
    np.testing.assert_array_equal(NLP.vocab.vectors.data, table)


def test_missing_or_other_vectors():
    docs = [spacy.blank("en")("a b")]
    with pytest.raises(CtxembError, match=r"--paths\.vectors"):
        build(arch("WordVectors")).initialize(X=docs)
    with pytest.warns(CtxembWarning, match="no static vectors"):
        optional = build(arch("WordVectors", optional=True)).initialize(X=docs)
    assert optional.predict(docs)[0].shape == (2, 0)
    with pytest.raises(CtxembError, match="width 6"):
        build(arch("WordVectors")).initialize(X=[NLP("a")]).predict(docs)


def test_lookup_grows_in_training_and_shares_one_unknown_row():
    model, optimizer = build(arch("WordLookup", width=4)).initialize(), Adam(0.1)
    unknown = embed(model, "x")[0]
    many = " ".join(f"w{n}" for n in range(1500))
    step(model, "a", optimizer)
    step(model, many, optimizer)
    assert len(np.unique(embed(model, many), axis=0)) == 1500
    np.testing.assert_array_equal(embed(model, "x y"), [unknown, unknown])
    step(set_dropout_rate(model, 0.5), many, optimizer)
    assert (embed(model, "x")[0] != unknown).all()
    loaded = build(arch("WordLookup", width=4)).from_bytes(model.to_bytes())
    np.testing.assert_array_equal(embed(loaded, "w1499 A"), embed(model, "W1499 a"))


def test_stack_keeps_config_order_and_takes_spacys_layers(lm_path, tmp_path):
    theirs = {"@architectures": "spacy.HashEmbedCNN.v2", "width": 8, "depth": 1, "embed_size": 50}
    theirs |= {
        "window_size": 1,
        "maxout_pieces": 2,
        "subword_features": True,
        "pretrained_vectors": None,
    }
    nlp = blank_with_vectors()
    config = stacked(z=arch("WordVectors"), m=theirs, a=arch("Flair", source=lm_path))
    model = nlp.add_pipe("ctxemb", config={"model": config}).model
    nlp.to_disk(tmp_path)
    parts = [embed(layer, "the cat") for layer in model.layers]
    assert [part.shape[1] for part in parts] == [6, 8, 24]
    docs = list(spacy.load(tmp_path).pipe(["", "the cat", ""]))
    np.testing.assert_allclose(docs[1]._.ctxemb, np.hstack(parts), atol=1e-5)


def test_averages_are_used_and_copies_train_apart():
    model = build(arch("BiLSTM", embed=arch("CharCNN"), hidden_size=4)).initialize()
    twin, optimizer = model.copy(), Adam(0.003, use_averages=True)
    untrained = embed(model, "a cat")
    for _ in range(3):
        step(model, "a cat", optimizer)
    trained = embed(model, "a cat")
    with model.use_params(optimizer.averages):
        assert not np.allclose(embed(model, "a cat"), trained)
    np.testing.assert_array_equal(embed(model, "a cat"), trained)
    np.testing.assert_array_equal(embed(twin, "a cat"), untrained)
    assert twin.shims[0].id != model.shims[0].id


def test_training_dropout_reaches_the_bilstm():
    config = arch("BiLSTM", embed=arch("CharCNN"), word_dropout=0.0, locked_dropout=0.0)
    model = build(config).initialize()
    assert model.begin_update([NLP("a cat")])[0][0].all()
    assert not set_dropout_rate(model, 0.5).begin_update([NLP("a cat")])[0][0].all()


@pytest.mark.parametrize(
    "config, cause",
    [
        (arch("Flair", source="nowhere"), "no checkpoint at 'nowhere'"),
        (arch("Flair", source=None), "neither weights nor a source"),
        (arch("Flair", precision="int4"), "precision is one of"),
        (arch("CharCNN", windows=[2], filters=[1, 2]), "for each window"),
        (arch("BiLSTM", embed=arch("CharCNN"), locked_dropout=1.0), "locked_dropout"),
    ],
)
def test_bad_settings(config, cause):
    with pytest.raises(CtxembError, match=cause):
        build(config).initialize()
