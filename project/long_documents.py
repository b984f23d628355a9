"""Reading one long labelled document in each format, at two sizes ten times apart.

The time is that of `ctxemb train` up to its Docs, which includes cutting the document into pieces.

python -m project.long_documents [--sentences 1000] [FORMAT...]
"""

import gc
import json
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import spacy
import typer
from spacy.language import Language

from spacy_ctxemb.corpora.convert import convert
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.workflows.training_data import LabelledData

# Every sentence has one entity, its first word. The emoji makes the readers weigh UTF-16 offsets.
WORDS = ["Mira", "sang", "in", "the", "old", "hall", "\U0001f3b5", "all", "night", "."]
TAGS = ["B-PER", *["O"] * (len(WORDS) - 1)]
SENTENCE = " ".join(WORDS) + " "
REPEATS = 3
Files = dict[str, Any]


def starts(count: int) -> range:
    """The offset of each entity."""
    return range(0, count * len(SENTENCE), len(SENTENCE))


def spans(count: int, **fields: Any) -> list[dict[str, Any]]:
    """The entities as objects."""
    return [{"start": start, "end": start + 4, **fields} for start in starts(count)]


def rows(count: int, line: str, first: str, other: str) -> str:
    """A line for each word, whose mark is `first` on the entities."""
    marks = [first, *[other] * (len(WORDS) - 1)]
    own = (line.format(n=n + 1, word=WORDS[n], mark=mark) + "\n" for n, mark in enumerate(marks))
    return ("".join(own) + "\n") * count


def conllu(count: int, first: str) -> str:
    """Two documents are the fewest that stay whole, so a short one follows."""
    line = "{n}\t{word}\t_\tX\tX\t_\t_\t_\t_\t{mark}"
    return "".join(f"# newdoc\n{rows(size, line, first, '_')}" for size in (count, 1))


def label_studio(count: int) -> Files:
    """Three annotators, of whom each gives another label."""
    results = (spans(count, text="Mira", labels=[label]) for label in ("PER", "PER", "ORG"))
    annotations = [{"result": [{"from_name": "a", "value": v} for v in each]} for each in results]
    return {"a.json": [{"data": {"text": SENTENCE * count}, "annotations": annotations}]}


def prodigy(count: int) -> Files:
    """Two passes over the text, with the tool's tokens."""
    places = [start + SENTENCE.index(f"{word} ") for start in starts(count) for word in WORDS]
    tokens = [{"text": w, "start": at} for w, at in zip(WORDS * count, places, strict=True)]
    record = {"text": SENTENCE * count, "tokens": tokens, "answer": "accept", "_input_hash": 1}
    marked = spans(count, label="PER")
    return {"a.json": [record | {"spans": marked[::2]}, record | {"spans": marked[1::2]}]}


def webanno(count: int) -> Files:
    """Each sentence is a Doc of its own."""
    lines = ["#FORMAT=WebAnno TSV 3.3", "#T_SP=x.NamedEntity|value"]
    for number in range(count):
        for place, word in enumerate(WORDS):
            cell = "_" if place else f"PER[{number}]"
            lines.append(f"{number + 1}-{place + 1}\t{9 * place}-{9 * place + 4}\t{word}\t{cell}")
    return {"a.tsv": "\n".join(lines)}


def standoff(count: int, line: str) -> str:
    """A line for each entity."""
    return "".join(line.format(start, start + 4) + "\n" for start in starts(count))


def marked(count: int, mark: str) -> str:
    """The text with each entity marked inside it."""
    return SENTENCE.replace("Mira", mark) * count


def records(count: int) -> Files:
    """Offsets without their texts."""
    return {"a.json": [{"text": SENTENCE * count, "spans": spans(count, label="PER")}]}


# For each format, its task and what writes a document of so many sentences.
WRITERS: dict[str, tuple[str, Callable[[int], Files]]] = {
    "columns": (
        "ner",
        lambda n: {
            "a.txt": "".join(
                "-DOCSTART- O\n\n" + rows(size, "{word} {mark}", "B-PER", "O") for size in (n, 1)
            )
        },
    ),
    "conllu": ("pos", lambda n: {"a.conllu": conllu(n, "_")}),
    "conll2012": (
        "ner",
        lambda n: {
            "a.txt": "".join(
                "#begin a\n" + rows(size, "d 0 {n} {word} X * - - - - {mark} -", "(PER)", "*")
                for size in (n, 1)
            )
        },
    ),
    "word-tag": ("pos", lambda n: {"a.txt": SENTENCE.replace(" ", "/X ") * n}),
    "token-lists": ("ner", lambda n: {"a.json": [{"tokens": WORDS * n, "tags": TAGS * n}]}),
    "records": ("ner", records),
    "spacy": ("spancat", records),
    "label-studio": ("ner", label_studio),
    "prodigy": ("ner", prodigy),
    "dataturks": (
        "ner",
        lambda n: {
            "a.json": [
                {
                    "content": SENTENCE * n,
                    "annotation": [{"label": "PER", "points": [p]} for p in spans(n)],
                }
            ]
        },
    ),
    "brat": ("ner", lambda n: {"a.txt": SENTENCE * n, "a.ann": standoff(n, "T1\tPER {} {}\tMira")}),
    "pubtator": (
        "ner",
        lambda n: {"a.txt": f"1|t|{SENTENCE * n}\n" + standoff(n, "1\t{}\t{}\tMyra\tPER")},
    ),
    "webanno": ("ner", webanno),
    "gliner": (
        "ner",
        lambda n: {
            "a.json": [
                {
                    "tokenized_text": WORDS * n,
                    "ner": [[i, i, "PER"] for i in range(0, n * len(WORDS), len(WORDS))],
                }
            ]
        },
    ),
    "opennlp": ("ner", lambda n: {"a.txt": marked(n, "<START:PER> Mira <END>")}),
    "rasa": (
        "intent",
        lambda n: {"a.yml": f"nlu:\n- intent: a\n  examples: |\n    - {marked(n, '[Mira](PER)')}"},
    ),
    "bracketed": (
        "intent",
        lambda n: {"a.json": [{"annot_utt": marked(n, "[PER : Mira]"), "intent": "a"}]},
    ),
    "snips": (
        "intent",
        lambda n: {
            "a.json": {
                "a": [{"data": [{"text": "Mira", "entity": "PER"}, {"text": SENTENCE[4:]}] * n}]
            }
        },
    ),
    "parallel": (
        "intent",
        lambda n: {"seq.in": SENTENCE * n, "seq.out": " ".join(TAGS * n), "label": "a"},
    ),
    "table": ("textcat", lambda n: {"a.csv": 'text,label\n"' + f"{SENTENCE}, so\n" * n + '",a\n'}),
    "label-first": ("textcat", lambda n: {"a.txt": f"a {SENTENCE * n}\nb Short\n"}),
    "squad": (
        "qa",
        lambda n: {"a.json": [{"question": "Who?", "context": SENTENCE * n, "answer": "Mira"}]},
    ),
    "roles": ("srl", lambda n: {"a.txt": rows(n, "{word} {mark}", "B-V", "O")}),
    "coref-columns": ("coref", lambda n: {"a.txt": rows(n, "{word} {mark}", "(1)", "-")}),
    "corefud": ("coref", lambda n: {"a.conllu": conllu(n, "Entity=(e1-person)")}),
    "clusters": (
        "coref",
        lambda n: {
            "a.json": [{"sentences": [WORDS] * n, "clusters": [[[i, 0, 1]] for i in range(n)]}]
        },
    ),
}


def measure(name: str, sentences: int, nlp: Language) -> tuple[float, float]:
    """The least CPU seconds of some readings, and the peak megabytes of one."""
    task, writer = WRITERS[name]
    with tempfile.TemporaryDirectory() as folder:
        for file, content in writer(sentences).items():
            text = content if isinstance(content, str) else json.dumps(content)
            Path(folder, file).write_text(text, encoding="utf-8")
        if name == "spacy":
            convert(folder, Path(folder, "a.spacy"), task=task)
        seconds = []
        for _ in range(REPEATS):
            gc.collect()
            began = time.process_time()
            LabelledData.read(folder, nlp, ReadOptions(task))
            seconds.append(time.process_time() - began)
        tracemalloc.start()
        LabelledData.read(folder, nlp, options := ReadOptions(task))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    if options.summary.format != name:
        raise SystemExit(f"The file for {name} was read as {options.summary.format}.")
    return min(seconds), peak / 2**20


def main(
    formats: Annotated[list[str] | None, typer.Argument()] = None, sentences: int = 1000
) -> None:
    """Print the seconds and megabytes at ten times the size, and by how much each grew."""
    warnings.simplefilter("ignore")
    nlp = spacy.blank("en")
    # Otherwise one full collection of the libraries' own objects would outweigh the reading.
    gc.freeze()
    print("| Format | Seconds | Times as long | MB | Times as much |\n|---|---|---|---|---|")
    for name in formats or WRITERS:
        short, long = (measure(name, size, nlp) for size in (sentences, 10 * sentences))
        cells = long[0], long[0] / short[0], long[1], long[1] / short[1]
        print(f"| `{name}` | {' | '.join(f'{cell:.1f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
