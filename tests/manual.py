"""The manual's code, and what it finds when the tests run it: tiny files and pipelines.

Nothing is downloaded, and the pipelines are untrained, so an example must not depend on what they
predict.
"""

import re
import shutil
from functools import partial

import spacy
from spacy.training import Example
from spacy.training.initialize import init_nlp
from spacy.util import load_config

import spacy_ctxemb
from spacy_ctxemb.workflows import review

from .helpers import DEMO, ROOT, blank_with_vectors, sentences_of

REVIEWS = [
    (f"A {word} {thing}", label)
    for label, words in {"pos": ("fine", "great"), "neg": ("dull", "poor")}.items()
    for word in words
    for thing in ("film", "book", "play", "song")
]
# The folders that hold a pipeline, with its task and its data.
PIPELINES = {
    "out/model-best": ("ner", "train.conll"),
    "model": ("ner", "train.conll"),
    "reviews/model-best": ("textcat", "reviews.csv"),
    "roles/model-best": ("srl", "roles.txt"),
}


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def inline_code_of(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    return re.findall(r"`([^`]+)`", prose)


def write_materials(folder, lm_path):
    sentences = sentences_of(DEMO / "train.conll", 24)
    files = {
        "train.conll": _columns(sentences[:16]),
        "dev.conll": _columns(sentences[16:]),
        "texts.txt": "".join(" ".join(row[0] for row in rows) + "\n" for rows in sentences),
        "reviews.csv": "text,label\n" + "".join(f"{text},{label}\n" for text, label in REVIEWS),
        "roles.txt": "the B-A0\ncat I-A0\nlives B-V\n",
    }
    for name, content in files.items():
        (folder / name).write_text(content)
    for name, (task, data) in PIPELINES.items():
        paths = {"paths.train": str(folder / data), "paths.dev": str(folder / data)}
        config = load_config(ROOT / "configs" / f"{task}.cfg", {**paths, "paths.lm": lm_path})
        (folder / name).mkdir(parents=True)
        init_nlp(config).to_disk(folder / name)
    _stock_pipeline().to_disk(folder / "en_core_web_sm")
    shutil.copytree(folder / "model", folder / "en_my_ner")  # Stands for the tutorial's package.
    blank_with_vectors().to_disk(folder / "vectors")


def shorten_training(monkeypatch):
    """Let the calls that train take two steps, on a stack that needs no download."""
    for module, name, settings in [
        (spacy_ctxemb, "train", {"preset": "small"}),
        (spacy_ctxemb, "distill", {"config": "small"}),
        (review, "review", {"preset": "small", "folds": 2}),
    ]:
        short = partial(_overridden, getattr(module, name), {**settings, "max_steps": 2})
        monkeypatch.setattr(module, name, short)


def _overridden(function, settings, /, *arguments, **keywords):
    return function(*arguments, **keywords | settings)


def _columns(sentences):
    return "".join("".join(" ".join(row) + "\n" for row in rows) + "\n" for rows in sentences)


def _stock_pipeline():
    """Stands for `en_core_web_sm`, with spaCy's own components."""
    nlp = spacy.blank("en")
    for name in ("sentencizer", "tagger", "ner"):
        nlp.add_pipe(name)
    gold = {"tags": ["PRP", "VBD", "NNP"], "entities": [(7, 10, "PERSON")]}
    nlp.initialize(lambda: [Example.from_dict(nlp.make_doc("We met Bob"), gold)])
    return nlp
