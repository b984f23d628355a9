"""A rare name is planted in the data, and a rare folder holds all inputs. Neither may be saved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import spacy
import srsly
from spacy.cli.package import package
from spacy.cli.train import train as spacy_train
from spacy.kb import InMemoryLookupKB
from spacy.language import Language
from thinc.api import Config

import spacy_ctxemb
from spacy_ctxemb.io.privacy import save_without_private_data, without_paths, without_private_data
from spacy_ctxemb.templates import make_config, presets

from .. import helpers
from ..tiny_transformers import save_tiny_transformer

NAME, FOLDER = "Zyqwoxel", "vrakmuth"
pytestmark = pytest.mark.filterwarnings("ignore::spacy_ctxemb.errors.CtxembWarning")


def leaks(folder):
    """The files that hold the name or the folder's name, in any letter case."""
    files = [file for file in Path(folder).rglob("*") if file.is_file()]
    assert files
    secrets = NAME[1:].encode(), FOLDER.encode()
    contents = {str(file.relative_to(folder)): file.read_bytes().lower() for file in files}
    return [name for name, content in contents.items() if any(s in content for s in secrets)]


@pytest.fixture(scope="module")
def private(tmp_path_factory, lm_path):
    folder = tmp_path_factory.mktemp(FOLDER)
    save_tiny_transformer(folder / "bert", num_hidden_layers=20)
    shutil.copytree(lm_path, folder / "lm")
    vectors = helpers.blank_with_vectors()
    vectors(f"{NAME} has no vector.")
    vectors.to_disk(folder / "vectors")
    (folder / "names.jsonl").write_text('{"label": "LOC", "pattern": "Oslo"}\n')
    rows = f"{NAME} B-PER\nmet O\nBob B-PER\nin O\nOslo B-LOC\n\nNothing O\nhappened O\n\n"
    (folder / "ner.conll").write_text(rows * 3)
    return folder


@pytest.fixture(autouse=True)
def local_transformer(private, monkeypatch):
    monkeypatch.setattr(presets.Transformer, "name_for", lambda self, lang: str(private / "bert"))


def planted_data(task, private):
    if task in ("ner", "chunk"):
        return private / "ner.conll"
    nlp = spacy.blank("en")
    if task == "textcat":
        return [(f"{NAME} {word}", word) for word in ("sings", "runs")]
    if task == "intent":
        slots = {"entities": [{"start": 5, "end": 13, "entity": "who"}]}
        return [{"text": f"{verb} {NAME}", "intent": verb, **slots} for verb in ("call", "text")]
    if task == "pair":
        return [(f"{NAME} {first}", second, label) for first, second, label in helpers.PAIRS]
    if task == "pos":
        return [spacy.tokens.Doc(nlp.vocab, [NAME, "sings"], tags=["NNP", "VBZ"])]
    make = helpers.frame_examples if task == "srl" else helpers.HEADS[task][-1]
    docs = []
    for example in make(nlp):
        gold = example.reference
        words = [NAME if token.text == "Ada" else token.text for token in gold]
        docs.append(doc := spacy.tokens.Doc(nlp.vocab, words))
        for key, spans in gold.spans.items():
            doc.spans[key] = [spacy.tokens.Span(doc, s.start, s.end, s.label_) for s in spans]
    assert any(NAME in doc.text for doc in docs)
    return docs


def train(data, **settings):
    return spacy_ctxemb.train(data, dev=data, max_steps=1, quiet=True, **settings)


@pytest.mark.parametrize(
    "task, preset, lang",
    [
        *[("ner", preset, "en") for preset in presets.PRESETS],
        *[("textcat", preset, "xx") for preset in presets.PRESETS],
        *[
            (task, "small", "xx")
            for task in ("ner", "pos", "srl", "spancat", "pair", "qa", "coref")
        ],
        *[(task, "balanced", "xx") for task in ("chunk", "intent", "pair", "qa", "coref")],
    ],
)
def test_every_task_and_preset(task, preset, lang, private, tmp_path):
    data = planted_data(task, private)
    nlp = train(data, task=task, preset=preset, lang=lang, output=tmp_path / "out")
    nlp.to_disk(tmp_path / "saved-by-the-user")
    (tmp_path / "bytes").write_bytes(nlp.to_bytes())
    assert leaks(tmp_path) == []


def test_raw_text_is_not_saved_either(private, tmp_path):
    (texts := private / "texts.txt").write_text("\n".join(f"{NAME} {n} Oslo" for n in range(20)))
    (labels := private / "labels.txt").write_text("sings\nruns\n")
    settings = {"texts": texts, "max_steps": 1, "quiet": True}
    spacy_ctxemb.train(task="textcat", labels=labels, output=tmp_path / "classes", **settings)
    spacy_ctxemb.train(patterns=private / "names.jsonl", output=tmp_path / "names", **settings)
    assert leaks(tmp_path) == []


def test_vectors_a_word_list_training_further_and_a_package(private, tmp_path):
    inputs = {"vectors": private / "vectors", "patterns": private / "names.jsonl"}
    first = train(private / "ner.conll", preset="balanced", **inputs)
    # A pipeline that has been used and saved by spaCy alone has such words and paths.
    first(NAME)
    first.config["vars"]["transformer"] = str(private / "bert")
    first.config["paths"]["patterns"] = str(private / "names.jsonl")
    first.to_disk(private / "first")
    assert sorted(leaks(private / "first")) == ["config.cfg", "vocab/strings.json"]

    train(private / "ner.conll", from_pipeline=private / "first", output=tmp_path / "further")
    topics = planted_data("textcat", private)
    train(topics, task="textcat", preset="fast", base=private / "first", output=tmp_path / "added")
    package(tmp_path / "further", tmp_path, create_sdist=False, silent=True)
    assert leaks(tmp_path) == []
    vocab = spacy.load(tmp_path / "added").vocab
    assert {vocab.strings[key] for key in vocab.vectors} >= {"Oslo", "cat"}


@pytest.mark.parametrize("task", ["ner", "textcat"])
def test_spacy_train_saves_nothing_private_and_trains_as_it_would(task, private, tmp_path):
    data = private / "ner.conll"
    if task == "textcat":
        rows = [{"text": text, "label": label} for text, label in planted_data(task, private)]
        srsly.write_jsonl(data := private / "topics.jsonl", rows)
    config = make_config(task, lang="xx", lm=str(private / "lm"), embeddings=["flair", "lookup"])
    (private / "config.cfg").write_text(config)
    settings = {"training.max_steps": 3, "training.eval_frequency": 1}
    settings |= {"paths.train": str(data), "paths.dev": str(data)}
    spacy_train(private / "config.cfg", tmp_path, overrides=settings)
    assert (tmp_path / "model-best").is_dir() and leaks(tmp_path) == []
    if task == "ner":
        settings["training.before_to_disk"] = None
        spacy_train(private / "config.cfg", private / "plain", overrides=settings)
        assert sorted(leaks(private / "plain/model-last")) == ["config.cfg", "vocab/strings.json"]
        weights = "model-last/ctxemb_tagger/model"
        assert (tmp_path / weights).read_bytes() == (private / "plain" / weights).read_bytes()


def test_a_layer_of_spacy_transformers_forgets_its_folder(private, tmp_path):
    nlp, model = spacy.blank("xx"), helpers.arch("TransformerLayers", name=str(private / "bert"))
    nlp.add_pipe("ctxemb", config={"model": model})
    nlp.initialize()
    save_without_private_data(nlp, tmp_path)
    assert leaks(tmp_path) == []
    np.testing.assert_allclose(spacy.load(tmp_path)("a cat")._.ctxemb, nlp("a cat")._.ctxemb)


def test_a_base_pipeline_answers_as_it_did(base_pipeline):
    nlp = spacy.load(base_pipeline)
    text = f"{NAME} didn't buy the mice in New York, which were his sisters' for $5."
    expected = nlp(text).to_json()
    copy = without_private_data(nlp)
    assert NAME not in copy.vocab.strings
    assert copy(text).to_json() == expected


class HashKeeper:
    """Saves a string as its hash, as some components of other people do."""

    def __init__(self):
        self.keys = []

    def __call__(self, doc):
        return doc

    def to_disk(self, path, exclude=()):
        path.mkdir()
        (path / "first.json").write_text(json.dumps(self.keys[0]))
        srsly.write_msgpack(path / "second", {"key": self.keys[1]})


@Language.factory("hash_keeper")
def make_hash_keeper(nlp, name):
    return HashKeeper()


def test_other_components_keep_the_strings_that_they_saved_as_hashes(tmp_path):
    nlp = spacy.blank("xx")
    nlp.add_pipe("hash_keeper").keys = [nlp.vocab.strings.add(s) for s in ("first", "second")]

    def knowledge_base(vocab):
        kb = InMemoryLookupKB(vocab, entity_vector_length=3)
        kb.add_entity("Q585", 1, np.ones(3, "f"))
        kb.add_alias("Oslo", ["Q585"], [1.0])
        return kb

    nlp(NAME)
    nlp.add_pipe("entity_linker", config={"entity_vector_length": 3}).set_kb(knowledge_base)
    copy = without_private_data(nlp)
    assert "first" in copy.vocab.strings and "second" in copy.vocab.strings
    (candidate,) = copy.get_pipe("entity_linker").kb.get_alias_candidates("Oslo")
    assert candidate.entity_ == "Q585" and NAME not in copy.vocab.strings


def test_public_names_stay_and_so_do_paths_that_loading_reads():
    text = """
        [paths]
        train = "notes.conll"
        lm = "en-small"
        rules = "/srv/rules"
        [vars]
        transformer = "FacebookAI/roberta-base"
        [components]
        [components.theirs]
        file = ${paths.rules}
        [components.ours]
        @architectures = "spacy-ctxemb.Any.v1"
        name = ${vars.transformer}
        source = ${paths.lm}
        patterns = "lists/gone.jsonl"
    """.replace("        ", "")
    expected = text.replace('"notes.conll"', "null").replace('"lists/gone.jsonl"', "null")
    configs = [Config().from_str(each, interpolate=False) for each in (text, expected)]
    assert without_paths(configs[0]) == configs[1]
