"""Storing an example of a registered name, so that later versions are held to what it does today.

Each example is a folder under `v1/examples/`, which `tests/test_formats.py` finds by itself. There
are two kinds. Write one once, from a throwaway script, and commit the folder:

    from tests.formats.store import store_pipeline, store_training

    store_pipeline("gazetteer", nlp, ["Bob lives in Oslo.", ""])  # A layer or a component.
    store_training("my-schedule", config_text, {"train.conll": text})  # What only training uses.

Keep the models tiny, and train them until they predict something. This module uses only spaCy, so
it runs with any version of the library.
"""

import json
from contextlib import chdir
from pathlib import Path

import spacy
from spacy.schemas import ConfigSchemaTraining
from spacy.tokens import Doc, DocBin
from spacy.training.initialize import init_nlp
from spacy.training.loop import create_before_to_disk_callback, train
from spacy.util import load_config, registry, resolve_dot_names
from thinc.api import to_numpy

EXAMPLES = Path(__file__).parent / "v1" / "examples"


def store_pipeline(name, nlp, inputs):
    """Save a pipeline with its results. An input is a text, or a Doc that holds more than text."""
    folder = _new_folder(name)
    nlp.to_disk(folder / "pipeline")
    _write(folder / "texts.json", [each for each in inputs if isinstance(each, str)])
    if docs := [each for each in inputs if isinstance(each, Doc)]:
        DocBin(docs=docs).to_disk(folder / "docs.spacy")
    _write(folder / "expected.json", run_pipeline(folder))


def store_training(name, config, files):
    """Save a config and the files it names, by paths relative to its folder, with a run's results.

    Give it steps enough to learn its dev data by heart: later runs must score as well.
    """
    folder = _new_folder(name)
    for file, text in {"config.cfg": config, **files}.items():
        (folder / file).write_bytes(text.encode())
    _write(folder / "expected.json", run_training(folder)[1])


def run_pipeline(folder):
    """What the stored pipeline makes of each of its inputs."""
    nlp = spacy.load(folder / "pipeline")
    inputs = json.loads((folder / "texts.json").read_bytes())
    if (folder / "docs.spacy").exists():
        inputs += DocBin().from_disk(folder / "docs.spacy").get_docs(nlp.vocab)
    return [annotation(doc) | _numbers(doc) for doc in nlp.pipe(inputs)]


def run_training(folder):
    """The trained pipeline, and the run's examples, learning rates and weighted dev score."""
    with chdir(folder):
        nlp = init_nlp(load_config("config.cfg"))
        config = nlp.config.interpolate()
        settings = registry.resolve(config["training"], schema=ConfigSchemaTraining)
        names = [settings["train_corpus"], settings["dev_corpus"]]
        training, dev = resolve_dot_names(config, names)
        examples = [annotation(example.reference) for example in training(nlp)]
        train(nlp)
        nlp = create_before_to_disk_callback(settings["before_to_disk"])(nlp)
        scores = nlp.evaluate(list(dev(nlp)))
    rates, optimizer = [], settings["optimizer"]
    for _ in range(settings["max_steps"]):
        rates.append(optimizer.learn_rate)
        optimizer.step_schedules()
    weights = settings["score_weights"].items()
    score = sum(weight * (scores.get(key) or 0.0) for key, weight in weights if weight)
    return nlp, {"examples": examples, "rates": rates, "score": score}


def annotation(doc):
    """A Doc's tokens and labels, as JSON holds them."""
    return {
        "words": [token.text_with_ws for token in doc],
        "tags": [token.tag_ or token.pos_ for token in doc],
        "spans": {
            key: [[span.start, span.end, span.label_] for span in spans]
            for key, spans in _span_groups(doc).items()
        },
        "cats": {label: float(score) for label, score in doc.cats.items()},
    }


def _numbers(doc):
    """The confidences and vectors that the pipeline left on a Doc."""
    spans = [span for group in _span_groups(doc).values() for span in group]
    vectors = getattr(doc._, "ctxemb", None)
    return {
        "span_scores": [getattr(span._, "ctxemb_score", None) for span in spans],
        "token_scores": [getattr(token._, "ctxemb_score", None) for token in doc],
        "vectors": None if vectors is None else vectors.tolist(),
        "tensor": to_numpy(doc.tensor).tolist(),
    }


def _span_groups(doc):
    return {"ents": doc.ents, **{key: doc.spans[key] for key in sorted(doc.spans)}}


def _new_folder(name):
    """An existing example is never replaced."""
    (folder := EXAMPLES / name).mkdir(parents=True)
    return folder


def _write(path, content):
    shortened = json.loads(json.dumps(content), parse_float=lambda text: round(float(text), 7))
    path.write_bytes(json.dumps(shortened).encode() + b"\n")
