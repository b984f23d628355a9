"""What a word list brings as `--patterns`, beside spaCy's `entity_ruler` with the same list.

python -m project.word_list accuracy dutch DATA
python -m project.word_list raw-text wnut17 DATA
python -m project.word_list loading

A list is drawn from training sentences whose labels the model does not see, and never from the dev
or test data.
"""

import random
import string
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import spacy
import typer
from spacy.language import Language
from spacy.tokens import Doc

import spacy_ctxemb
from spacy_ctxemb.analysis.errors import predict_records, score_records
from spacy_ctxemb.pipeline.word_lists import compile_patterns
from spacy_ctxemb.text.word_list import WordList

from .benchmark.measure import peak_megabytes
from .corpora import CORPORA
from .samples import read_parts

app = typer.Typer()


@app.command()
def accuracy(corpus: str, data: Path, sentences: int = 500, preset: str = "small") -> None:
    """Train on a sample of the sentences, with the names of the others as the list."""
    lang, (train, _, test) = CORPORA[corpus].lang, read_parts(corpus, data)
    random.Random(0).shuffle(train)
    names = _names_in(train[sentences:])
    _compare(names, test, data=train[:sentences], lang=lang, preset=preset)


@app.command()
def raw_text(corpus: str, data: Path, share: float = 0.5, preset: str = "balanced") -> None:
    """Train without labels, on the training text and a list of a share of its names."""
    lang, (train, _, test) = CORPORA[corpus].lang, read_parts(corpus, data)
    generator = random.Random(0)
    names = {name: label for name, label in _names_in(train).items() if generator.random() < share}
    _compare(names, test, texts=[doc.text for doc in train], lang=lang, preset=preset)


def _names_in(docs: Sequence[Doc]) -> dict[str, str]:
    """Each name with its commonest label."""
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for entity in (entity for doc in docs for entity in doc.ents):
        labels[entity.text][entity.label_] += 1
    return {name: counts.most_common(1)[0][0] for name, counts in labels.items()}


def _compare(names: dict[str, str], test: Sequence[Doc], **settings: Any) -> None:
    """Print the test F1 of the list and of the tagger, and the recall on names that it lacks."""
    print(f"The list has {len(names):,} names.")
    _show("Ruler alone", _with_ruler(spacy.blank(settings["lang"]), names), test, names)
    began = time.process_time()
    tagger = spacy_ctxemb.train(patterns=names, quiet=True, **settings)
    print(f"Training took {time.process_time() - began:.0f} s and {peak_megabytes():,.0f} MB.")
    _show("Tagger with --patterns", tagger, test, names)


def _with_ruler(nlp: Language, names: dict[str, str]) -> Language:
    """The patterns have the corpus's own tokens, as the sentences that are scored do."""
    ruler: Any = nlp.add_pipe("entity_ruler", first=True)
    for name, label in names.items():
        ruler.phrase_matcher.add(label, [Doc(nlp.vocab, words=name.split())])
    ruler.add_patterns([{"label": label, "pattern": name} for name, label in names.items()])
    return nlp


def _show(title: str, nlp: Language, test: Sequence[Doc], names: dict[str, str]) -> None:
    records, listed = (
        predict_records(nlp, test, "ner", progress=False),
        {name.lower() for name in names},
    )
    unlisted = [
        answer in record.found
        for record in records
        for answer in record.gold
        if record.text[answer.start : answer.end].lower() not in listed
    ]
    print(
        f"{title}: F1 {100 * score_records(records, 'ner').f1:.1f}, recall "
        f"{100 * sum(unlisted) / len(unlisted):.1f} on the {len(unlisted):,} unlisted of "
        f"{sum(len(record.gold) for record in records):,} entities",
        flush=True,
    )


@app.command()
def loading(entries: int = 1_000_000) -> None:
    """Print the CPU time to read a list of random names, a twentieth with a hyphen, and load it."""
    generator = random.Random(0)
    words = ["".join(generator.choices(string.ascii_lowercase, k=7)) for _ in range(entries // 4)]
    with TemporaryDirectory() as folder:
        with (path := Path(folder, "names.tsv")).open("w") as file:
            for number in range(entries):
                name = " -"[number % 20 == 0].join(generator.choices(words, k=2))
                file.write(f"{name.title()}\tLABEL{number % 4}\n")
        nlp, began = spacy.blank("en"), time.process_time()
        stored = compile_patterns(nlp, path, "utf-8").to_bytes()
    read = time.process_time()
    assert WordList.from_bytes(stored).find(nlp(name.title()))
    loaded = time.process_time()
    print(
        f"Reading {read - began:.1f} s, loading {loaded - read:.2f} s, {len(stored) / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    app()
