"""`spacy package` requires the extra that a pipeline needs, however that pipeline was saved."""

import pytest
import spacy
import srsly
from packaging.requirements import Requirement
from spacy.cli.package import get_meta, package
from spacy.cli.train import train as spacy_train
from thinc.api import Config

import spacy_ctxemb
from spacy_ctxemb.templates import make_config

from ..formats.store import EXAMPLES
from ..helpers import ENTITIES, PAIRS, ROOT, arch, with_head

ELMO = str(ROOT / "tests" / "formats" / "v1" / "elmo")


def extras_in(meta):
    """The extras of each requirement that names this library."""
    required = map(Requirement, meta["requirements"])
    return [set(each.extras) for each in required if each.name.replace("_", "-") == "spacy-ctxemb"]


def packaged_extras(folder):
    return extras_in(get_meta(folder, srsly.read_json(folder / "meta.json")))


@pytest.mark.parametrize(
    "name, extras",
    [
        *((name, set()) for name in ("classifier", "intent", "nested-spans", "word-bilstm")),
        ("transformer-layers-v2", set()),
        ("transformer-layers", {"transformers"}),
        *((name, {"train"}) for name in ("coref", "qa", "text-pair")),
    ],
)
def test_a_pipeline_of_an_earlier_release(name, extras):
    assert packaged_extras(EXAMPLES / name / "pipeline") == [extras]


def test_the_package_of_a_pipeline_that_was_made_by_hand(tmp_path):
    nlp = spacy.blank("en")
    nlp.meta["requirements"] = ["wasabi"]
    nlp.add_pipe("ctxemb", config={"model": arch("Elmo", source=ELMO)})
    nlp.initialize()
    nlp.to_disk(tmp_path / "first")
    spacy.load(tmp_path / "first").to_disk(tmp_path / "second")
    package(tmp_path / "second", tmp_path, name="mine", create_sdist=False)
    meta = srsly.read_json(tmp_path / "en_mine-0.0.0" / "meta.json")
    assert extras_in(meta) == [{"train"}] and "wasabi" in meta["requirements"]


def test_a_component_that_is_sourced_into_a_pipeline_with_requirements(tmp_path):
    source, examples = with_head("qa")
    source.initialize(lambda: examples)
    nlp = spacy.blank("en")
    nlp.meta["requirements"] = []  # As in spaCy's own pipelines.
    nlp.add_pipe("ctxemb_qa", source=source)
    nlp.to_disk(tmp_path / "combined")
    assert packaged_extras(tmp_path / "combined") == [{"train"}]

    # A component that is saved by itself writes nothing outside its folder.
    source.get_pipe("ctxemb_qa").to_disk(tmp_path / "alone")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["alone", "combined"]


@pytest.mark.parametrize("task, extras", [("textcat", set()), ("pair", {"train"})])
def test_a_pipeline_from_train(task, extras, tmp_path):
    data = PAIRS if task == "pair" else [(first, label) for first, _, label in PAIRS]
    settings = {"preset": "small", "lang": "xx", "max_steps": 1, "quiet": True}
    spacy_ctxemb.train(data, dev=data, task=task, output=tmp_path, **settings)
    assert packaged_extras(tmp_path) == [extras]


def test_spacy_train_and_distill_with_elmo_in_a_component_of_spacys(tmp_path):
    config = Config().from_str(make_config("ner", embeddings=["charcnn"]), interpolate=False)
    config["nlp"]["pipeline"], config["training"]["score_weights"] = ["ner"], {}
    parser = {"@architectures": "spacy.TransitionBasedParser.v2", "hidden_width": 8}
    parser["tok2vec"] = arch("Elmo", source=ELMO)
    config["components"] = {"ner": {"factory": "ner", "model": parser}}
    config.to_disk(tmp_path / "config.cfg", interpolate=False)
    data = [{"text": text, "label": entities} for text, entities in ENTITIES]
    srsly.write_jsonl(file := tmp_path / "data.jsonl", data)
    settings = {"training.max_steps": 1, "paths.train": str(file), "paths.dev": str(file)}
    spacy_train(tmp_path / "config.cfg", tmp_path / "run", overrides=settings)
    teacher = tmp_path / "run" / "model-last"
    assert packaged_extras(teacher) == [{"train"}]

    texts, settings = [f"Bob has {n} cats" for n in range(12)], {"max_steps": 1, "quiet": True}
    spacy_ctxemb.distill(teacher, texts, config=config, output=tmp_path / "student", **settings)
    assert packaged_extras(tmp_path / "student") == [{"train"}]
