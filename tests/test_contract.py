"""Every embedder and component, held to the six guarantees of docs/architecture.md.

To add an embedder, give it a row in `embedder_configs`, and name it in `FROZEN` if it has nothing
to train. A model that it reads from disk goes into the fixture `source`. Then run this file with
`-k ITS_NAME`, which builds no other pipeline.
"""

import copy
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import spacy
import srsly
import torch
from spacy.cli.package import package
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Example
from thinc.api import Adam, fix_random_seed, get_current_ops, set_dropout_rate
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from spacy_ctxemb import pair
from spacy_ctxemb.layers.shim import TorchShim, shim_of
from spacy_ctxemb.predict import engine

from .helpers import (
    DEMO,
    HEADS,
    arch,
    blank_with_vectors,
    build,
    entity_examples,
    fit,
    frame_examples,
    intent_config,
    on_host,
    stacked,
    tagger_config,
    with_head,
)
from .layers.embed.test_transformer import save_tiny_bert
from .plain import run_without_torch
from .tiny_transformers import save_tiny_transformer

TEXTS = [
    "Bob met the cat in Oslo.",
    "Hi",
    "One sentence ends here. The next one\n\nhas  gaps and a long word: electroencephalography.",
    "Ünïcödé 🙂 שלום a\0b e\u0301 \u200b İ",
    " \n ",
    "Bob met the cat in Oslo.",
]


def embedder_configs(lm):
    flair = arch("Flair", source=lm)
    layers = {"@architectures": "spacy-ctxemb.TransformerLayers.v2", "name": f"{lm}-roberta"}
    table = {**layers, "depth": 0, "compress_table": True, "other_case": True}
    words = arch("WordBiLSTM", embed=table, mlp_size=8, reproject=6, hidden_size=4, depth=2)
    return {
        "flair": flair,
        "flair-int8": {**flair, "precision": "int8"},
        "flair-float16": {**flair, "precision": "float16"},
        "flair-tuned": {**flair, "fine_tune": True, "context": "doc", "standardize": True},
        "elmo": arch("Elmo", source=f"{lm}-elmo", layer_norm=True, l2=0.1),
        "elmo-top": arch("Elmo", source=f"{lm}-elmo", layers="top", precision="float16"),
        "elmo-tuned": arch(
            "Elmo", source=f"{lm}-elmo", layers="all", fine_tune=True, context="doc"
        ),
        "pooled": arch("PooledFlair", embed=arch("CharCNN"), pooling="mean"),
        "char-cnn": arch(
            "CharCNN",
            width=7,
            char_width=5,
            windows=[1, 6],
            filters=[3, 4],
            highway_layers=2,
            max_bytes=9,
        ),
        "gazetteer": arch("Gazetteer", patterns=str(DEMO / "names.tsv"), width=5, dropout=0.0),
        "vectors": arch("WordVectors"),
        "vectors-tuned": arch(
            "WordVectors", fine_tune=True, max_words=12, optional=True, other_case=True
        ),
        "lookup": arch("WordLookup", width=5, attr="ORTH", max_words=15),
        "stacked": stacked(z=flair, a=arch("CharCNN", width=4), m=arch("WordVectors")),
        "projected": stacked(width=9, z=flair, a=arch("WordLookup", width=3)),
        "channels": arch(
            "Channels", **{"*": {"a": arch("WordVectors"), "b": arch("CharCNN", width=6)}}
        ),
        "frozen": arch(
            "Frozen", embed=arch("BiLSTM", embed=arch("CharCNN"), hidden_size=3), standardize=True
        ),
        "window": arch(
            "Window", embed=flair, width=5, window=3, depth=2, reproject=4, activation="tanh"
        ),
        "flair-words": arch("FlairWords", fine_tune=True),
        "flair-chars": arch("FlairChars"),
        "transformer": arch("TransformerLayers", name=f"{lm}-bert", layers=2),
        "layers": {**layers, "layers": 4, "standardize": True},
        "layers-int8": {**layers, "precision": "int8", "restore_case": True},
        "layers-tuned": {**layers, "fine_tune": 2, "context": "doc", "precision": "fastest"},
        "table": table,
        "word-bilstm": words,
        "word-bilstm-int8": {**words, "precision": "int8"},
        "bilstm": arch("BiLSTM", embed=flair, hidden_size=6),
        "bilstm-deep": arch(
            "BiLSTM",
            embed=arch("CharCNN"),
            hidden_size=5,
            depth=2,
            reproject=3,
            dropout=0.2,
            context="doc",
        ),
    }


EMBEDDERS = list(embedder_configs(""))
FROZEN = ["flair", "flair-int8", "flair-float16", "elmo-top", "vectors", "frozen", "transformer"]
FROZEN += ["gazetteer", "layers", "layers-int8", "table"]
if not find_spec("spacy_transformers"):  # `make test-gpu` does without that extra.
    EMBEDDERS.remove("transformer")
    FROZEN.remove("transformer")
# These layers get their weights only from an importer. The values build their modules.
IMPORTED = {
    "flair-words": {"words": ["Bob", "the", "cat"], "width": 5, "norm": "affine"},
    "flair-chars": {"characters": ["<unk>", *"abcdehot"], "char_width": 3, "hidden_size": 4},
}
TAGGERS = {
    "ents": {},
    "spans": {"target": "spans", "spans_key": "found", "overwrite": True, "outside_penalty": 1.5},
    "tag": {"target": "tag", "model": {"crf": False, "constrained": False, "context": "doc"}},
    "pos": {"target": "pos"},
}
CLASSIFIERS = {
    "textcat": arch("TextEnsemble", filters=4, reproject=8, buckets=64, dropout=0.0),
    "prototypes": arch("TextPrototypes", buckets=64),
}
COMPONENTS = [*EMBEDDERS, *TAGGERS, "srl", *CLASSIFIERS, "intent", *HEADS]
FLOAT16_ON_A_GPU = ["flair-int8", "flair-float16", "elmo-top", "layers-int8", "layers-tuned"]
FLOAT16_ON_A_GPU += ["word-bilstm-int8"]
READ_PAIRS = ("pair", "qa")
NEED_TORCH = {"elmo", "elmo-top", "elmo-tuned", "transformer", "srl", "pair", "qa", "coref"}


def inputs(name, nlp, texts):
    """For a component that reads pairs, each text that has words becomes the second of one."""
    if name not in READ_PAIRS:
        return list(map(nlp.make_doc, texts))
    return [pair(nlp, "Who is it?", text) if text.strip() else nlp.make_doc("") for text in texts]


def run(name, nlp, texts=TEXTS):
    return list(nlp.pipe(inputs(name, nlp, texts)))


def train_steps(model, docs, steps=2):
    optimizer = Adam(0.05)
    for _ in range(steps):
        outputs, backprop = model.begin_update(docs)
        backprop([output + 1 for output in outputs])
        model.finish_update(optimizer)


def make_pipeline(name, lm):
    """A pipeline whose weights have moved from their initial values."""
    fix_random_seed(0)
    nlp = blank_with_vectors()
    if name in EMBEDDERS:
        model = nlp.add_pipe("ctxemb", config={"model": embedder_configs(lm)[name]}).model
        if name in IMPORTED:
            shim_of(model).create(**IMPORTED[name])
        model.initialize(X=[nlp.make_doc(text) for text in TEXTS])
        train_steps(model, [nlp.make_doc(text) for text in TEXTS[:2]])
        return nlp
    embed = stacked(flair=arch("Flair", source=lm), chars=arch("CharCNN", width=8))
    if name == "srl":
        model = arch(
            "SentenceNetwork", tok2vec=embed, filters=16, hidden_size=8, reach=9, word_clip=2
        )
        nlp.add_pipe("ctxemb_srl", config={"model": model, "predicate_pos": []})
        fit(nlp, frame_examples(nlp), steps=30)
        return nlp
    if name in HEADS:
        fit(*with_head(name, embed, nlp), steps=25)
        return nlp
    if name in CLASSIFIERS:
        nlp.add_pipe("ctxemb_textcat", config={"model": {**CLASSIFIERS[name], "tok2vec": embed}})
    elif name == "intent":
        nlp.add_pipe("ctxemb_intent", config=intent_config(embed))
    else:
        nlp.add_pipe("ctxemb_tagger", config=tagger_config(embed, **TAGGERS[name]))
    fit(nlp, labelled_examples(nlp), steps=12)
    return nlp


def labelled_examples(nlp):
    """Examples with entities, tags and classes."""
    examples = entity_examples(nlp)
    for gold in (example.reference for example in examples):
        gold.cats = {"NAMES": float(bool(gold.ents)), "NONE": float(not gold.ents)}
        for token in gold:
            token.tag_ = token.pos_ = "PROPN" if token.is_title else "X"
    return examples


@pytest.fixture(scope="module")
def source(lm_path, tmp_path_factory):
    """The path of a character LM. The same with -elmo, -bert or -roberta leads to those."""
    path = tmp_path_factory.mktemp("sources") / "tiny"
    shutil.copytree(lm_path, path)
    shutil.copytree(f"{lm_path}-elmo", f"{path}-elmo")
    save_tiny_bert(Path(f"{path}-bert"))
    save_tiny_transformer(Path(f"{path}-roberta"), "roberta")
    return str(path)


@pytest.fixture(scope="module")
def pipelines(source):
    class OnDemand(dict):
        def __missing__(self, name):
            return self.setdefault(name, make_pipeline(name, source))

    return OnDemand()


def result(doc):
    """All that any of our components wrote: labels, and numbers."""
    spans = [*doc.ents, *(span for key in sorted(doc.spans) for span in doc.spans[key])]
    labels = [(s.start, s.end, s.label_) for s in spans] + [(t.tag_, t.pos_) for t in doc]
    if doc.cats:
        answer = getattr(doc._, "ctxemb_label", None)
        return [*doc.cats, answer, *labels], np.array(list(doc.cats.values()))
    if Doc.has_extension("ctxemb") and doc._.ctxemb is not None:
        return labels, doc._.ctxemb
    scored = [*doc, *spans] if Span.has_extension("ctxemb_score") else []
    return labels, np.array([item._.ctxemb_score or 0.0 for item in scored])


def tolerance(name):
    """On a GPU, the rounding depends on the shape of the batch."""
    if get_current_ops().device_type == "cpu":
        return 1e-5
    return 0.03 if name in FLOAT16_ON_A_GPU else 1e-4


def assert_same(docs, expected, error=1e-5):
    for doc, other in zip(docs, expected, strict=True):
        (labels, numbers), (other_labels, other_numbers) = result(doc), result(other)
        assert labels == other_labels
        np.testing.assert_allclose(numbers, other_numbers, atol=error, rtol=0)


def weights(model):
    shims = [shim for node in model.walk() for shim in node.shims if isinstance(shim, TorchShim)]
    return [p for shim in shims if shim.is_built for p in shim.module.parameters()]


@pytest.mark.parametrize("name", COMPONENTS)
class TestEveryComponent:
    def test_1_result_ignores_batch_history_and_threads(self, name, pipelines):
        nlp = pipelines[name]
        alone = list(map(nlp, inputs(name, nlp, TEXTS)))
        assert_same(run(name, nlp), alone, tolerance(name))
        crowd = [f"Filler {'x' * n} number {n}." for n in range(40)]
        assert_same(run(name, nlp, crowd + TEXTS[::-1])[40:], alone[::-1], tolerance(name))
        with ThreadPoolExecutor(8) as pool:
            assert_same(pool.map(nlp, inputs(name, nlp, TEXTS * 4)), alone * 4, tolerance(name))

    def test_2_empty_docs_disturb_no_output(self, name, pipelines):
        nlp = pipelines[name]
        docs = run(name, nlp, ["", TEXTS[0], "", TEXTS[2], ""])
        assert_same(docs[1::2], map(nlp, inputs(name, nlp, [TEXTS[0], TEXTS[2]])), tolerance(name))
        model = nlp.pipeline[0][1].model
        if name in (*CLASSIFIERS, "pair"):
            model = model.get_ref("tok2vec")
        for batch in ([nlp.make_doc("")], [nlp.make_doc(""), nlp.make_doc("a")]):
            assert model.predict(batch)[0].shape == (0, model.get_dim("nO"))
        assert model.predict([]) == []

    def test_3_bytes_and_pickle_round_trip(self, name, pipelines):
        nlp = pipelines[name]
        expected = run(name, nlp)
        rebuilt = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
        assert_same(run(name, rebuilt), expected, tolerance(name))
        assert_same(run(name, pickle.loads(pickle.dumps(nlp))), expected, tolerance(name))

    def test_4_text_is_untouched_and_numbers_are_finite(self, name, pipelines):
        nlp = pipelines[name]
        for given, doc in zip(inputs(name, nlp, TEXTS), run(name, nlp), strict=True):
            assert doc.text == given.text
            assert [t.idx for t in doc] == [t.idx for t in given]
            assert np.isfinite(result(doc)[1]).all()
            assert doc.tensor.size == 0

    def test_5_one_long_doc_does_not_pad_the_others(self, name, pipelines, monkeypatch):
        nlp = pipelines[name]
        short = [f"a {n}" for n in range(100)]
        long = "word " * 400 + "x" * 2000
        apart = work(name, nlp, short, monkeypatch) + work(name, nlp, [long], monkeypatch)
        assert (work(name, nlp, [*short, long], monkeypatch) <= 1.5 * apart).all()

    def test_5_a_doc_owns_its_arrays(self, name, pipelines):
        for doc in run(name, pipelines[name]):
            arrays = list(arrays_in(doc.user_data))
            assert arrays or name in ("srl", *CLASSIFIERS, *HEADS)
            assert all(a.base is None or a.base.nbytes == a.nbytes for a in arrays)


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from arrays_in(item)


class CountElements(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        output = function(*args, **(kwargs or {}))
        if not function.is_view:
            self.total += sum(x.numel() for x in tree_leaves(output) if torch.is_tensor(x))
        return output


def work(name, nlp, texts, monkeypatch):
    """The elements that torch computes, the positions that the engine steps, and peak bytes."""
    docs, component, stepped = inputs(name, nlp, texts), nlp.pipeline[0][1], []
    engine_run = engine.RecurrentEngine.run

    def counting_run(self, *args, **kwargs):
        counted, steps = copy.copy(self), self._steps
        counted._steps = lambda *inputs: stepped.append(inputs[1].size) or steps(*inputs)
        return engine_run(counted, *args, **kwargs)

    component(*inputs(name, nlp, ["warm up"]))
    with monkeypatch.context() as patch, CountElements() as elements:
        # oneDNN would take over an LSTM for a single sequence, and hide its steps from the count.
        patch.setattr(torch.backends.mkldnn, "enabled", False)
        patch.setattr(engine.RecurrentEngine, "run", counting_run)
        tracemalloc.start()
        list(component.pipe(docs))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return np.array([elements.total, sum(stepped), peak])


@pytest.mark.parametrize("name", EMBEDDERS)
def test_white_space_gets_zeros_and_is_not_read(name, pipelines):
    nlp = pipelines[name]
    plain = nlp(Doc(nlp.vocab, words=["the", "cat"]))._.ctxemb
    spaced = nlp(Doc(nlp.vocab, words=["\n", "the", "  ", "cat", "\t"]))._.ctxemb
    np.testing.assert_allclose(spaced[1::2], plain, atol=tolerance(name))
    assert plain.any()
    assert not spaced[::2].any()


@pytest.mark.parametrize("name", [name for name in COMPONENTS if name not in FROZEN])
def test_2_empty_docs_disturb_no_gradient(name, pipelines):
    def gradients(with_empty):
        nlp = pickle.loads(pickle.dumps(pipelines[name]))
        makers = {"srl": frame_examples, **{task: row[-1] for task, row in HEADS.items()}}
        component, examples = nlp.pipeline[0][1], makers.get(name, labelled_examples)(nlp)[:2]
        if with_empty:
            empty = Example(nlp.make_doc(""), nlp.make_doc(""))
            examples = [empty, examples[0], empty, examples[1], empty]
        fix_random_seed(0)
        if name not in EMBEDDERS:
            component.update(examples)
        else:
            outputs, backprop = component.model.begin_update([eg.predicted for eg in examples])
            backprop([output + 1 for output in outputs])
        return [p.grad for p in weights(component.model) if p.grad is not None]

    expected = gradients(with_empty=False)
    assert any(gradient.any() for gradient in expected)
    torch.testing.assert_close(gradients(with_empty=True), expected)


@pytest.mark.parametrize("name", EMBEDDERS)
@pytest.mark.parametrize("texts", [[""], ["\n"], []])
def test_2_training_on_nothing_works(name, texts, pipelines):
    nlp = pipelines[name]
    train_steps(nlp.get_pipe("ctxemb").model.copy(), [nlp.make_doc(text) for text in texts])


FRESH_PROCESS = """
import sys, pathlib, spacy, torch
from spacy.tokens import DocBin
torch.set_num_threads(2)
root = pathlib.Path(sys.argv[1])
texts = spacy.util.srsly.read_json(root / "texts.json")
for folder in sorted((root / "saved").iterdir()):
    nlp = spacy.load(folder)
    pairs = DocBin().from_disk(root / "pairs.spacy")
    is_pair = folder.name in ("pair", "qa")
    docs = list(nlp.pipe(pairs.get_docs(nlp.vocab) if is_pair else texts))
    if folder.name in ("flair", "ents"):
        docs += nlp.pipe(texts, n_process=2, batch_size=2)
    DocBin(docs=docs, store_user_data=True).to_disk(root / f"{folder.name}.spacy")
sys.path.insert(0, str(root / "packages" / "en_tiny-0.0.0"))
import en_tiny
DocBin(docs=en_tiny.load().pipe(texts), store_user_data=True).to_disk(root / "package.spacy")
"""
WITHOUT_TORCH = """
import sys, pathlib, spacy, spacy_ctxemb
from spacy.tokens import DocBin
root = pathlib.Path(sys.argv[1])
texts = spacy.util.srsly.read_json(root / "texts.json")
for folder in root.glob("saved/*"):
    try:
        nlp = spacy.load(folder)
    except spacy_ctxemb.CtxembError as error:
        assert "comes with the extra" in str(error), error
        continue
    nlp.to_disk(root / "again" / folder.name)
    nlp = spacy.load(root / "again" / folder.name)
    docs = nlp.pipe(texts, n_process=2 if folder.name == "ents" else 1)
    DocBin(docs=docs, store_user_data=True).to_disk(root / "again" / f"{folder.name}.spacy")
"""


def test_3_without_torch_the_answers_are_the_same(pipelines, tmp_path, device):
    if device != "cpu":
        pytest.skip("This compares two runs on a CPU.")
    for folder in ("saved", "again"):
        (tmp_path / folder).mkdir()
    for name in COMPONENTS:
        pipelines[name].to_disk(tmp_path / "saved" / name)
    srsly.write_json(tmp_path / "texts.json", TEXTS)
    run_without_torch(WITHOUT_TORCH, tmp_path)
    found = {path.stem: path for path in tmp_path.glob("again/*.spacy")}
    assert set(COMPONENTS) - set(found) == NEED_TORCH
    for name, path in found.items():
        docs = DocBin(store_user_data=True).from_disk(path).get_docs(pipelines[name].vocab)
        assert_same(docs, run(name, pipelines[name]))


def test_3_disk_and_package_in_a_fresh_process_without_the_source(pipelines, source, tmp_path):
    """That process is on the CPU, whichever device saved the pipeline."""
    (tmp_path / "saved").mkdir()
    for name in COMPONENTS:
        pipelines[name].to_disk(tmp_path / "saved" / name)
    (tmp_path / "packages").mkdir()
    package(tmp_path / "saved" / "ents", tmp_path / "packages", name="tiny", create_sdist=False)
    folder = tmp_path / "packages" / "en_tiny-0.0.0"
    meta = srsly.read_json(
        shutil.copy(folder / "meta.json", folder / "en_tiny")
    )  # As setup.py does.
    assert any(line.replace("_", "-").startswith("spacy-ctxemb") for line in meta["requirements"])

    srsly.write_json(tmp_path / "texts.json", TEXTS)
    DocBin(docs=inputs("pair", pipelines["pair"], TEXTS)).to_disk(tmp_path / "pairs.spacy")
    hidden = Path(source).parent.rename(tmp_path / "hidden")
    try:
        subprocess.run([sys.executable, "-c", FRESH_PROCESS, tmp_path], check=True, timeout=600)
    finally:
        hidden.rename(Path(source).parent)
    for name, nlp in {**pipelines, "package": pipelines["ents"]}.items():
        docs = list(
            DocBin(store_user_data=True).from_disk(tmp_path / f"{name}.spacy").get_docs(nlp.vocab)
        )
        expected = run(name, nlp) * (2 if name in ("flair", "ents") else 1)
        assert_same(docs, expected, tolerance(name))


def test_3_saving_and_loading_use_no_pickle(pipelines, tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise AssertionError("a pickle")

    for module, name in [(torch, "save"), (torch, "load"), (pickle, "loads"), (pickle, "load")]:
        monkeypatch.setattr(module, name, refuse)
    pipelines["ents"].to_disk(tmp_path)
    assert_same(spacy.load(tmp_path).pipe(TEXTS), pipelines["ents"].pipe(TEXTS))


@pytest.mark.parametrize("name", FROZEN)
def test_6_frozen_models_never_change(name, source):
    nlp = blank_with_vectors()
    docs = [nlp.make_doc(text) for text in TEXTS]
    frozen = build(embedder_configs(source)[name])
    model = spacy.registry.architectures.get("spacy-ctxemb.BiLSTM.v1")(frozen).initialize(X=docs)
    # A transformer's tokenizer notes its settings at its first call, and saves them.
    expected, before = on_host(frozen.predict(docs)), frozen.to_bytes()
    train_steps(model, docs)
    assert frozen.to_bytes() == before
    set_dropout_rate(model, 0.5)
    np.testing.assert_allclose(
        on_host(frozen.begin_update(docs)[0]), expected, atol=tolerance(name)
    )
    np.testing.assert_allclose(on_host(frozen.predict(docs)), expected, atol=tolerance(name))
