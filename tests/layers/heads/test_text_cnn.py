"""Each setting of the text classifiers against a plain loop that states its formula."""

import math
import pickle

import numpy as np
import pytest
import spacy
import torch
from spacy import displacy
from spacy.tokens import Doc, Span
from spacy.training import Example

from spacy_ctxemb import CtxembError, explain
from spacy_ctxemb.layers.heads.classifier import begin_update, predict_logits
from spacy_ctxemb.layers.shim import module_of
from spacy_ctxemb.nn.convolution import ACTIVATIONS
from spacy_ctxemb.training.calibration import Calibration

from ...helpers import arch, blank_with_vectors, build, fit

TEXTS = ["Bob met the cat in Oslo . the cat lives in paris", "cat", "", "the \n cat", " "]
VECTORS = arch("WordVectors")


def pooling(name, **settings):
    return {"@misc": f"spacy-ctxemb.{name}_pooling.v1", **settings}


def make_docs(nlp):
    docs = []
    for words in ([token.text for token in nlp.make_doc(text)] for text in TEXTS):
        heads = [max(0, (i - 1) // 2) for i in range(len(words))]
        doc = Doc(nlp.vocab, words=words, heads=heads, deps=["dep"] * len(words))
        doc.spans["sections"] = [
            Span(doc, 0, min(3, len(doc)), "A"),
            Span(doc, 2 * (len(doc) > 2), len(doc), "B"),
        ]
        docs.append(doc)
    return docs


def plain_windows(doc, count, width, settings):
    """For each window, the places that it reads, with None for padding."""
    if settings.get("tree"):
        words = [token for token in doc if not token.is_space]
        chains = ([word, *word.ancestors] for word in words)
        places = ([None if t.is_space else words.index(t) for t in chain] for chain in chains)
        return [(own + [None] * width)[:width] for own in places]
    if settings.get("padding") == "narrow":
        starts = range(max(count - width + 1, 1))
    else:
        starts = range(1 - width, count)
    spans = (range(s, s + width) for s in starts[:: settings.get("stride", 1)] if count)
    return [[i if 0 <= i < count else None for i in span] for span in spans]


def plain_pool(kind, columns, centres, doc):
    """columns: a filter's value in each window. Returns what is kept of it."""
    name = kind["@misc"].split(".")[1].removesuffix("_pooling")
    if name in ("region", "section"):
        inner, count = kind.get("within", pooling("max")), len(columns)
        if name == "region":
            members = [
                [i for i in range(count) if i * kind["parts"] // count == n]
                for n in range(kind["parts"])
            ]
        else:
            members = [
                [i for i in range(count) if s.start <= centres[i] < s.end]
                for s in doc.spans["sections"]
            ]
        return [
            v for own in members for v in plain_pool(inner, [columns[i] for i in own], None, doc)
        ]
    if name == "k_max":
        kept = sorted(sorted(range(len(columns)), key=lambda i: -columns[i])[: kind["k"]])
        return ([columns[i] for i in kept] + [0.0] * kind["k"])[: kind["k"]]
    return [(max(columns) if name == "max" else sum(columns) / len(columns)) if columns else 0.0]


@torch.no_grad()
def plain_logits(module, doc, channels, settings):
    tokens, pooled = [token.i for token in doc if not token.is_space], []
    activation = ACTIVATIONS[settings.get("activation", "relu")]
    for stack, width in enumerate(module.widths):
        inputs, centres = [torch.tensor(channel)[tokens] for channel in channels], tokens
        for layer in module.convolutions[stack * module.depth : (stack + 1) * module.depth]:
            windows = plain_windows(doc, len(centres), width, settings)
            values = [
                activation(
                    layer.bias
                    + sum(
                        layer.weight[k] @ x[i]
                        for x in inputs
                        for k, i in enumerate(w)
                        if i is not None
                    )
                )
                for w in windows
            ]
            if not settings.get("tree"):
                real = [[k for k, i in enumerate(w) if i is not None] for w in windows]
                middle = (width - 1) // 2
                centres = [
                    centres[w[min(r, key=lambda k: abs(k - middle))]]
                    for w, r in zip(windows, real, strict=True)
                ]
            inputs = [values]
        kind = settings.get("pooling", pooling("max"))
        kept = [
            plain_pool(kind, [v[f].item() for v in values], centres, doc)
            for f in range(len(layer.bias))
        ]
        pooled += np.array(kept).T.ravel().tolist()
    return module.output(torch.tensor(pooled))


SETTINGS = [
    {},
    {"widths": [1, 2, 7], "filters": [2, 3, 4], "padding": "narrow", "activation": "tanh"},
    {"stride": 2, "depth": 2, "activation": "identity", "exclusive_classes": False},
    {"stride": 3, "padding": "narrow", "pooling": pooling("average")},
    {"pooling": pooling("k_max", k=3), "padding": "narrow", "activation": "identity"},
    {"pooling": pooling("k_max", k=2)},
    {"pooling": pooling("region", parts=3), "activation": "tanh"},
    {"pooling": pooling("region", parts=2, within=pooling("k_max", k=2))},
    {"pooling": pooling("section", labels=["A", "B"], within=pooling("average")), "depth": 2},
    {"tree": True, "depth": 2, "activation": "sigmoid"},
    {"tok2vec": arch("Channels", **{"*": {"a": VECTORS, "b": arch("WordLookup", width=6)}})},
]


def classifier(settings, docs):
    model = build(arch("TextCNN", **{"tok2vec": VECTORS, "filters": 3, **settings}))
    model.initialize(X=docs, Y=np.zeros((1, 4), "f"))
    for parameter in module_of(model, torch.nn.Module).parameters():
        parameter.data.normal_(0, 0.4)
    return model


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda s: ",".join(s))
def test_scores_equal_the_formula_in_any_batch(settings):
    docs = make_docs(blank_with_vectors())
    model = classifier(settings, docs)
    channels = model.layers[0].layers or model.layers
    logits = torch.stack(
        [
            plain_logits(
                module_of(model, torch.nn.Module),
                d,
                [c.predict([d])[0] for c in channels],
                settings,
            )
            for d in docs
        ]
    )
    expected = logits.softmax(1) if settings.get("exclusive_classes", True) else logits.sigmoid()
    np.testing.assert_allclose(model.predict(docs), expected, atol=1e-5)
    alone = np.concatenate([pickle.loads(pickle.dumps(model)).predict([doc]) for doc in docs])
    np.testing.assert_allclose(alone, expected, atol=1e-5)
    for batch in (docs, docs[2:3], docs[4:], []):
        scores, backprop = model.begin_update(batch)
        backprop(scores - 0.25)
    assert all(
        p.grad.isfinite().all() and p.grad.any()
        for p in module_of(model, torch.nn.Module).parameters()
    )


HEADS = [
    *(arch("TextCNN", **{"tok2vec": VECTORS, "filters": 3, **settings}) for settings in SETTINGS),
    arch("TextMean", tok2vec=VECTORS, weighting="tfidf"),
    arch("TextEnsemble", tok2vec=VECTORS, filters=3, reproject=4, buckets=50),
]


def random_head(config, docs):
    model = build(config).initialize(X=docs, Y=np.zeros((1, 4), "f"))
    for parameter in module_of(model, torch.nn.Module).parameters():
        parameter.data.normal_(0, 0.2)
    return model


def set_piece_size(monkeypatch, characters):
    for module in ("text.pieces", "layers.heads.classifier"):
        monkeypatch.setattr(f"spacy_ctxemb.{module}.PIECE_CHARACTERS", characters)


@pytest.mark.parametrize("config", HEADS, ids=lambda config: ",".join(list(config)[3:]))
def test_a_doc_read_in_pieces_scores_as_it_does_whole(config, monkeypatch):
    docs = make_docs(blank_with_vectors())
    docs.append(Doc.from_docs([docs[0], docs[4], docs[3], docs[0]]))
    model = random_head(config, docs)
    whole = model.predict(docs)
    for characters in (1, 20):
        set_piece_size(monkeypatch, characters)
        np.testing.assert_allclose(model.predict(docs), whole, atol=1e-5)


@pytest.mark.parametrize("end", [".\n\n", ""], ids=["sentences", "one sentence"])
def test_the_embedder_sees_a_long_doc_once_and_in_pieces(end, lm_path, monkeypatch):
    doc = spacy.blank("en")(f"The cat met Bob in Oslo{end} " * 40)
    model = random_head({**HEADS[-1], "tok2vec": arch("Flair", source=lm_path)}, [doc])
    whole, embed, seen = model.predict([doc]), model.layers[0]._func, []

    def watched(layer, docs, is_train):
        seen.append(sum(map(len, docs)))
        return embed(layer, docs, is_train)

    model.layers[0]._func = watched
    set_piece_size(monkeypatch, 100)
    in_pieces = model.predict([doc])
    assert sum(seen) == len(doc) and max(seen) < 30
    if end:
        np.testing.assert_allclose(in_pieces, whole, atol=1e-5)


@pytest.mark.parametrize("config", [HEADS[0], HEADS[2], *HEADS[-2:]], ids=range(4))
def test_a_new_label_leaves_the_other_logits_as_they_were(config):
    docs = make_docs(blank_with_vectors())
    model = random_head(config, docs)
    before = predict_logits(model, docs)
    model.attrs["resize_output"](model, 5)
    after = predict_logits(pickle.loads(pickle.dumps(model)), docs)
    np.testing.assert_allclose(after[:, :, :4], before, atol=1e-5)
    assert (after[:, :, 4] < -1).all()
    if config is HEADS[-1]:
        logits, backward = begin_update(model, docs)
        backward(logits[:, :, 4].sum())
        assert module_of(model, torch.nn.Module).ngrams.table.grad[:, 4].any()


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"tree": True}, "needs a parse"),
        ({"pooling": pooling("section", labels=["A"])}, "doc.spans"),
    ],
)
def test_missing_annotation_is_named(settings, cause):
    docs = [blank_with_vectors()("the cat")]
    with pytest.raises(CtxembError, match=cause):
        classifier(settings, docs).predict(docs)


REVIEWS = {
    "the cat met Bob": "A",
    "Bob lives in Oslo .": "B",
    "the cat lives": "A",
    "met in Oslo": "B",
}


def trained(model, factory="textcat", extra=None):
    nlp = blank_with_vectors()
    nlp.add_pipe(factory, config={"model": model})
    cats = [{"A": 0.0, "B": 0.0, label: 1.0, **(extra or {})} for label in REVIEWS.values()]
    fit(
        nlp,
        [
            Example.from_dict(nlp.make_doc(t), {"cats": c})
            for t, c in zip(REVIEWS, cats, strict=True)
        ],
        60,
    )
    return nlp


@pytest.mark.parametrize("weighting", ["mean", "tfidf"])
def test_order_free_baselines_equal_their_formula(weighting, tmp_path):
    trained(arch("TextMean", tok2vec=VECTORS, weighting=weighting)).to_disk(tmp_path)
    nlp = spacy.load(tmp_path)
    doc = nlp("the cat the \n paris Oslo")
    words = [token for token in doc if not token.is_space]
    counts = [sum(word.lower_ in text.lower().split() for text in REVIEWS) for word in words]
    weights = [1 if weighting == "mean" else math.log(5 / (1 + n)) + 1 for n in counts]
    mean = np.average([word.vector for word in words], axis=0, weights=weights)
    expected = module_of(nlp.get_pipe("textcat").model, torch.nn.Module)(
        torch.tensor(mean).float()
    ).softmax(0)
    assert list(doc.cats.values()) == pytest.approx(expected.tolist(), abs=1e-5)
    assert nlp("the cat").cats["A"] > 0.5


def test_several_labels_need_the_setting():
    model = arch("TextCNN", tok2vec=VECTORS, filters=4)
    with pytest.raises(CtxembError, match="exclusive_classes = false"):
        trained(model, "textcat_multilabel", {"C": 1.0})
    cats = trained({**model, "exclusive_classes": False}, "textcat_multilabel", {"C": 1.0})(
        "the cat"
    ).cats
    assert min(cats["A"], cats["C"]) > 0.8 > 0.2 > cats["B"]


def test_the_evidence_is_the_telling_words():
    nlp = trained(arch("TextCNN", tok2vec=VECTORS, widths=[1, 2], filters=8))
    doc = nlp("Bob met \n Bob in Oslo")
    evidence = explain(nlp, doc, top=2)
    assert "Oslo" in evidence[0].span.text or "in" in evidence[0].span.text
    assert evidence[0].contribution >= evidence[1].contribution > 0
    doc.spans["sc"] = [span for span, _ in evidence]
    assert evidence[0].span.label_ in displacy.render(doc, style="span")
    assert explain(nlp, nlp("")) == []
    with pytest.raises(CtxembError, match="labels A, B"):
        explain(nlp, doc, "C")


@pytest.mark.parametrize(
    "settings", [SETTINGS[i] for i in (0, 3, 7, 8, 9)], ids=lambda s: ",".join(s)
)
def test_contributions_add_up_to_the_logit(settings):
    nlp = blank_with_vectors()
    pipe, doc = nlp.add_pipe("textcat"), make_docs(nlp)[0]
    pipe.model, pipe.cfg["labels"] = classifier(settings, [doc]), list("ABCD")
    logits = (
        np.log(pipe.model.predict([doc])[0])
        - module_of(pipe.model, torch.nn.Module).output.bias.detach().numpy()
    )
    total = sum(share for _, share in explain(nlp, doc, "B", top=None))
    assert total == pytest.approx(logits[1] - logits.mean(), abs=1e-4)


def test_an_ensembles_contributions_add_up_to_its_logit_but_for_a_constant():
    nlp = blank_with_vectors()
    pipe, docs = nlp.add_pipe("ctxemb_textcat", config={"model": HEADS[-1]}), make_docs(nlp)
    pipe.model, pipe.cfg["labels"] = random_head(HEADS[-1], docs), list("ABCD")
    pipe.calibration = Calibration([0.5, 0.2, 0.1], {"B": 1.0})
    rests = []
    for doc in (docs[0], docs[1], docs[3]):
        logits = np.log(pipe.predict([doc])[0])
        total = sum(share for _, share in explain(nlp, doc, "B", top=None))
        rests.append(logits[1] - logits.mean() - total)
    assert rests == pytest.approx([rests[0]] * 3, abs=1e-4)


@pytest.mark.parametrize("depth, window", [(1, 5), (2, 2)])
def test_window_equals_its_formula(depth, window):
    doc = blank_with_vectors()("Bob met the cat\n\nin Oslo")
    model = build(arch("Window", embed=VECTORS, width=4, depth=depth, window=window)).initialize(
        X=[doc]
    )
    module = module_of(model, torch.nn.Module)
    for layer in module.layers:
        layer.padding.data.normal_()
    found = model.predict([doc])[0]
    for rows in ([0, 1, 2, 3], [5, 6]):
        x = torch.tensor(np.array([doc[i].vector for i in rows]))
        for number, layer in enumerate(module.layers):
            starts = np.arange(len(x)) - (window - 1) // 2
            terms = [
                [
                    layer.weight[k] @ x[s + k] if 0 <= s + k < len(x) else layer.padding[k]
                    for k in range(window)
                ]
                for s in starts
            ]
            change = torch.stack([sum(own) + layer.bias for own in terms]).clamp(-1, 1)
            x = x + change if number else change
        np.testing.assert_allclose(found[rows], x.detach(), atol=1e-5)
