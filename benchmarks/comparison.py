"""Train and score other libraries on the data that the presets get.

They also get the dev data, to choose a step or a penalty on. With few labels the presets do not.
"""

import importlib
import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import spacy
from spacy.cli.init_config import init_config
from spacy.cli.train import train
from spacy.tokens import DocBin
from thinc.api import use_ops

from .accuracy import Stopwatch, percent, score_file, score_queries
from .corpora import CORPORA, prepared, read_docs, read_queries
from .peers import Tagged
from .results import Figures
from .settings import Benchmark, Settings

# spaCy's configs stop only after 1,600 steps without a gain, so the passes are capped.
_SPACY_PASSES = {"crossner-ai": 40, "wnut17": 12, "conll2000": 6}
_SPACY_TEXTCAT_PASSES = 15
_SPACY_DEV_TEXTS = 400


def _train_spacy(
    component: str, passes: int, parts: list[Path], folder: Path, settings: Settings
) -> None:
    """The config of `spacy init config --optimize accuracy`, which has static vectors."""
    config = init_config(lang="en", pipeline=[component], optimize="accuracy")
    config["paths"] |= {"train": str(parts[0]), "dev": str(parts[1]), "vectors": settings.vectors}
    config["system"]["seed"] = settings.seed
    config["training"]["max_epochs"] = passes
    for part in ("train", "dev"):
        # spaCy's own reader would tokenise the text anew, and batch whole documents.
        config["corpora"][part] = {
            "@readers": "spacy-ctxemb.Corpus.v1",
            "path": f"${{paths.{part}}}",
            "task": component,
            "split_documents": True,
        }
    with TemporaryDirectory() as scratch:
        config.to_disk(path := Path(scratch, "config.cfg"), interpolate=False)
        # NumPy's matrix product trains several times as fast as Thinc's own, on some processors.
        with use_ops("numpy", use_blis=False):
            train(path, Path(scratch))
        shutil.rmtree(folder, ignore_errors=True)
        shutil.move(Path(scratch, "model-best"), folder)


def _spacy_tagger(corpus: str, settings: Settings) -> Figures:
    parts, folder = prepared(corpus, settings), settings.out / f"{corpus}-spacy"
    watch = Stopwatch()
    _train_spacy("ner", _SPACY_PASSES[corpus], parts, folder, settings)
    minutes = watch.minutes()
    with use_ops("numpy", use_blis=False):
        return {"score": score_file(folder, parts[2], CORPORA[corpus].task), "minutes": minutes}


def _spacy_classifier(corpus: str, settings: Settings) -> Figures:
    records, dev, test = _query_parts(corpus, settings)
    folder, nlp = settings.out / f"{corpus}-10-spacy", spacy.blank("en")
    labels = sorted({record["label"] for record in records})
    with TemporaryDirectory() as scratch:
        parts = [Path(scratch, "train.spacy"), Path(scratch, "dev.spacy")]
        for path, part in zip(parts, (records, dev[:: len(dev) // _SPACY_DEV_TEXTS]), strict=True):
            docs = [nlp(record["text"]) for record in part]
            for doc, record in zip(docs, part, strict=True):
                doc.cats = {label: float(label == record["label"]) for label in labels}
            DocBin(docs=docs).to_disk(path)
        watch = Stopwatch()
        _train_spacy("textcat", _SPACY_TEXTCAT_PASSES, parts, folder, settings)
        minutes = watch.minutes()
    with use_ops("numpy", use_blis=False):
        docs = list(spacy.load(folder).pipe(record["text"] for record in test))
    return {"score": score_queries(docs, test), "minutes": minutes}


def _transformer_tagger(corpus: str, library: str, settings: Settings) -> Figures:
    peer = importlib.import_module(f"{__package__}.peers.{library}")
    sentences, dev, test = map(_read_tagged, prepared(corpus, settings))
    folder, watch = settings.out / f"{corpus}-{library}", Stopwatch()
    peer.train(sentences, dev, folder, settings.seed)
    minutes = watch.minutes()
    return {"score": percent(peer.score(folder, test)), "minutes": minutes}


def _encoder_classifier(corpus: str, settings: Settings) -> Figures:
    from .peers import sentence_encoder as peer

    records, dev, test = _query_parts(corpus, settings)
    folder, watch = settings.out / f"{corpus}-10-regression", Stopwatch()
    peer.train(records, dev, folder)
    minutes = watch.minutes()
    return {"score": percent(peer.score(folder, test)), "minutes": minutes}


def _read_tagged(path: Path) -> list[Tagged]:
    sentences = []
    for doc in read_docs(path, "ner"):
        tags = [f"{word.ent_iob_}-{word.ent_type_}" if word.ent_type else "O" for word in doc]
        sentences.append(Tagged([word.text for word in doc], tags))
    return sentences


def _query_parts(corpus: str, settings: Settings) -> list[list[dict[str, str]]]:
    return [read_queries(corpus, part, settings) for part in ("train-10", "dev", "test")]


BENCHMARKS: dict[str, Benchmark] = {
    **{f"{corpus}-spacy": partial(_spacy_tagger, corpus) for corpus in _SPACY_PASSES},
    "crossner-ai-huggingface": partial(_transformer_tagger, "crossner-ai", "huggingface"),
    "crossner-ai-flair": partial(_transformer_tagger, "crossner-ai", "flair"),
    "wnut17-huggingface": partial(_transformer_tagger, "wnut17", "huggingface"),
}
for _corpus in ("banking77", "clinc150"):
    BENCHMARKS[f"{_corpus}-10-spacy"] = partial(_spacy_classifier, _corpus)
    BENCHMARKS[f"{_corpus}-10-regression"] = partial(_encoder_classifier, _corpus)
