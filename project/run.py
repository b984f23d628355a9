"""Train one of `experiments.py`, and write its figures to `project/results/NAME.json`.

OMP_NUM_THREADS=1 python -m project.run wnut17 --data DATA --vectors en_core_web_lg

Times are processor time, so with one thread they hold for one core.
"""

import json
import random
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import spacy
import typer
from spacy.cli.init_config import init_config
from spacy.cli.train import train
from spacy.language import Language
from spacy.tokens import DocBin
from thinc.api import Config, use_ops

from spacy_ctxemb import elmo_mixes, set_precision
from spacy_ctxemb.corpora.passages import learned_from_passages
from spacy_ctxemb.corpora.reader import make_corpus
from spacy_ctxemb.tasks import get_task
from spacy_ctxemb.templates import make_config

from . import RESULTS
from .corpora import CORPORA, PARTS, Corpus
from .experiments import EXPERIMENTS, REMOVED, Experiment
from .provenance import write_result

_OTHER_SCORES = ("qa_em", "coref_muc_f", "coref_b3_f", "coref_ceafe_f")
_SPACY_PIPES = {"ner": "ner", "chunk": "ner", "pos": "tagger", "textcat": "textcat"}
# The epochs for spaCy's configs, which by default stop only when their patience runs out.
_SPACY_EPOCHS = {"wnut17": 12, "conll2000": 6, "ewt": 6, "sst2": 5, "sst5": 5}


def _filled(value: Any, out: Path) -> Any:
    return json.loads(json.dumps(value).replace("{out}", out.resolve().as_posix()))


def _config(experiment: Experiment, corpus: Corpus, vectors: str | None, out: Path) -> Config:
    if experiment.options is not None:
        text = make_config(corpus.task, lang=corpus.lang, **_filled(experiment.options, out))
        config = Config().from_str(text, interpolate=False)
        vectors = vectors if "WordVectors" in text else None
    else:
        goal = "efficiency" if "paths.vectors" in experiment.changes else "accuracy"
        config = init_config(lang=corpus.lang, pipeline=[_SPACY_PIPES[corpus.task]], optimize=goal)
        config["training"]["max_epochs"] = _SPACY_EPOCHS.get(experiment.corpus, 10)
        for part in ("train", "dev"):
            reader = {"@readers": "spacy-ctxemb.Corpus.v1", "split_documents": True}
            config["corpora"][part] = {**reader, "path": f"${{paths.{part}}}"}
    config["paths"]["vectors"] = vectors
    return config


def _change(config: Config, changes: dict[str, Any]) -> None:
    for name, value in changes.items():
        *sections, key = name.split(".")
        block: Any = config
        for section in sections:
            block = block[section]
        block[key] = value
        if value == REMOVED:
            del block[key]


def _parsed(path: Path, parser: str) -> Path:
    nlp, output = spacy.load(parser), path.with_suffix(".parsed.spacy")
    DocBin(docs=nlp.pipe(DocBin().from_disk(path).get_docs(nlp.vocab))).to_disk(output)
    return output


def score(
    nlp: Language, path: Path, task: str, gold_parse: bool = False, sample: int | None = None
) -> dict[str, float]:
    """The task's score on a file or a sample of it, in percent, and the words per second."""
    split = not learned_from_passages(nlp)
    examples = list(make_corpus(path, task=task, split_documents=split, gold_parse=gold_parse)(nlp))
    if sample:
        examples = random.Random(0).sample(examples, sample)
    list(nlp.pipe(example.predicted.copy() for example in examples[:4]))  # Packs the weights.
    began = time.process_time()
    for example, doc in zip(examples, nlp.pipe(eg.predicted for eg in examples), strict=True):
        example.predicted = doc
    speed = sum(map(len, examples)) / (time.process_time() - began)
    others = {}
    if get_task(task).annotation == "categories":
        best = [(max(eg.x.cats, key=eg.x.cats.__getitem__), eg.y.cats) for eg in examples]
        value = sum(gold.get(label, 0) for label, gold in best) / len(best)
    else:
        scores = spacy.scorer.Scorer(nlp).score(examples)
        value = scores[get_task(task).score]
        others = {name: round(100 * scores[name], 2) for name in _OTHER_SCORES if name in scores}
    return {"score": round(100 * value, 2), **others, "words_per_second": round(speed)}


def main(
    name: str,
    data: Path = typer.Option(help="The folder of the corpora."),
    vectors: str = typer.Option("en_core_web_lg"),
    parser: str = typer.Option("en_core_web_sm", help="For the tree convolution."),
    out: Path = typer.Option(Path("out")),
    results: Path = typer.Option(RESULTS),
    tune: str | None = typer.Option(None, help="More changes, as JSON. Only dev is scored."),
) -> None:
    """Train one experiment, and score it."""
    experiment = EXPERIMENTS[name]
    corpus, folder = CORPORA[experiment.corpus], out / (f"{name}-tuning" if tune else name)
    paths = [out / "corpus" / experiment.corpus / f"{part}.spacy" for part in PARTS]
    if not all(path.exists() for path in paths):
        corpus.prepare(data, paths[0].parent)
    if gold_parse := "corpora.train.gold_parse" in experiment.changes:
        paths = [_parsed(path, parser) for path in paths]
    config = _config(experiment, corpus, vectors, out)
    _change(config, {"paths.train": str(paths[0]), "paths.dev": str(paths[1])})
    _change(config, _filled(experiment.changes, out) | json.loads(tune or "{}"))
    folder.mkdir(parents=True, exist_ok=True)
    config.to_disk(folder / "config.cfg", interpolate=False)
    began = time.process_time()
    # NumPy's product in place of Thinc's own trains spaCy's configs several times as fast.
    with use_ops("numpy", use_blis=False):
        train(folder / "config.cfg", folder)
    figures: dict[str, Any] = {"minutes": round((time.process_time() - began) / 60, 1)}
    nlp = spacy.load(folder / "model-best")
    if experiment.dev_only or tune:
        figures["dev"] = score(nlp, paths[1], corpus.task, gold_parse)
    else:
        figures["test"] = score(nlp, paths[2], corpus.task, sample=experiment.scored)
    if name.partition("-seed")[0] in ("wnut17", "conll2000") and not tune:
        set_precision(nlp, "int8")
        figures["int8"] = score(nlp, paths[2], corpus.task)
    for mixes in elmo_mixes(nlp).values():
        figures["elmo_mix"] = asdict(mixes[0])
    print(name, json.dumps(figures))
    if not tune:
        seed = config["system"]["seed"]
        write_result(results / f"{name}.json", figures, f"experiments.py, {name}", seed)


if __name__ == "__main__":
    typer.run(main)
