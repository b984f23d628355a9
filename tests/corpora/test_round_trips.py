"""Random corpora, written in each format and read back."""

import csv
import io
import json
import warnings
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spacy_ctxemb.corpora.formats import FORMATS

from .helpers import classes, read, write

# spaCy's tokenizer keeps each of these whole.
WORDS = ["Mira", "Zoë", "the", "🎉", "12", ",", '"', "#", "text", "O", "_", "|", "[", "東京"]
PHRASES = st.tuples(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=3),
    st.sampled_from([None, None, "PER", "creative-work"]),
)
# The first sentence gives a reader what any real file would: plain words, and tags of each kind.
OPENING = [(["Mira", "Holt"], "PER"), (["then", "went", "home"], None)]
CORPORA = st.lists(st.lists(PHRASES, min_size=1, max_size=4), max_size=4).map(
    lambda sentences: [Sentence(phrases) for phrases in [OPENING, *sentences]]
)


class Sentence:
    def __init__(self, phrases):
        self.words = [word for words, _ in phrases for word in words]
        self.tags = [
            f"{'I' if i else 'B'}-{label}" if label else "O"
            for words, label in phrases
            for i in range(len(words))
        ]
        self.pairs = list(zip(self.words, self.tags, strict=True))
        self.text = " ".join(self.words)
        texts = [" ".join(words) for words, _ in phrases]
        starts = accumulate((len(text) + 1 for text in texts), initial=0)
        self.spans = [
            (start, start + len(text), label, text)
            for start, text, (_, label) in zip(starts, texts, phrases, strict=False)
            if label
        ]

    def units(self, offset):
        return len(self.text[:offset].encode("utf-16-le")) // 2


def as_csv(rows, delimiter=","):
    csv.writer(stream := io.StringIO(), delimiter=delimiter).writerows(rows)
    return stream.getvalue()


def blocks(corpus, row):
    lines = ("".join(row(n, *pair) + "\n" for n, pair in enumerate(s.pairs, 1)) for s in corpus)
    return "\n".join(lines)


def values(s):
    return [{"start": a, "end": b, "text": text, "labels": [x]} for a, b, x, text in s.spans]


def webanno(corpus):
    lines, span = ["#FORMAT=WebAnno TSV 3.3", "#T_SP=x.NamedEntity|value", ""], 0
    for number, s in enumerate(corpus, 1):
        lines, start = [*lines, "", f"#Text={s.text}"], 0
        for place, (word, tag) in enumerate(s.pairs, 1):
            span, end = span + tag.startswith("B"), start + len(word)
            cell = "_" if tag == "O" else f"{tag[2:]}[{span}]"
            word = "\\" * (word in "_|[") + word
            lines.append(f"{number}-{place}\t{s.units(start)}-{s.units(end)}\t{word}\t{cell}\t")
            start = end + 1
    return "\n".join(lines)


def brat(corpus):
    files = {}
    for n, s in enumerate(corpus):
        lines = (f"T{a}\t{label} {a} {b}\t{text}\n" for a, b, label, text in s.spans)
        files |= {f"{n}.txt": s.text, f"{n}.ann": "".join(lines)}
    return files


def pubtator(n, s):
    rows = (f"{n}\t{a}\t{b}\t{text}\t{label}\t-\n" for a, b, label, text in s.spans)
    return f"{n}|t|{s.text}\n{n}|a|\n{''.join(rows)}\n"


def prodigy(s):
    spans = [
        {"start": s.units(a), "end": s.units(b), "label": x, "text": t} for a, b, x, t in s.spans
    ]
    return {"text": s.text, "spans": spans, "answer": "accept"}


def doccano(s):
    spans = [[s.units(a), s.units(b), label] for a, b, label, _ in s.spans]
    return {"text": s.text, "label": spans, "offsets": "utf-16", "Comments": []}


def label_studio(s):
    results = [{"from_name": "label", "value": value} for value in values(s)]
    return {"data": {"text": s.text}, "annotations": [{"result": results}]}


def dataturks(s):
    spans = [
        {"label": [x], "points": [{"start": a, "end": b - 1, "text": t}]} for a, b, x, t in s.spans
    ]
    return {"content": s.text, "annotation": spans}


def with_ids(corpus):
    rows = [(n, *pair) for n, s in enumerate(corpus) for pair in s.pairs]
    return as_csv([("sentence_id", "token", "tag"), *rows])


def conllu(n, word, tag):
    return "\t".join([str(n), word, *"_______", f"NE={tag}"])


def conll2012(corpus):
    def rows(s):
        for n, ((word, tag), after) in enumerate(zip(s.pairs, [*s.tags[1:], "O"], strict=True)):
            opening = f"({tag[2:]}" * tag.startswith("B")
            closing = ")" * (tag != "O" and after[0] != "I")
            yield f"d 0 {n} {word} X * - - - - {opening}*{closing} -\n"

    return "\n".join("".join(rows(s)) for s in corpus)


SPAN_WRITERS = [
    ("columns", lambda c: {"a.conll": blocks(c, lambda n, word, tag: f"{word} {tag}")}),
    ("columns", lambda c: {"a.tsv": blocks(c, lambda n, word, tag: f"{n}\t{word}\t{tag}")}),
    ("columns", lambda c: {"a.csv": with_ids(c)}),
    ("conllu", lambda c: {"a.conllu": blocks(c, conllu)}),
    ("conll2012", lambda c: {"a.conll": conll2012(c)}),
    ("word-tag", lambda c: {"a.txt": "\n".join(" ".join(map("/".join, s.pairs)) for s in c)}),
    ("token-lists", lambda c: {"a.jsonl": [{"tokens": s.words, "tags": s.tags} for s in c]}),
    (
        "token-lists",
        lambda c: {"a.csv": as_csv([("words", "ner"), *((s.words, s.tags) for s in c)])},
    ),
    ("records", lambda c: {"a.json": [(s.text, {"entities": s.spans}) for s in c]}),
    ("prodigy", lambda c: {"a.jsonl": list(map(prodigy, c))}),
    ("doccano", lambda c: {"a.jsonl": list(map(doccano, c))}),
    ("dataturks", lambda c: {"a.jsonl": list(map(dataturks, c))}),
    ("label-studio", lambda c: {"a.json": list(map(label_studio, c))}),
    (
        "label-studio",
        lambda c: {
            "a.csv": as_csv([("label", "text"), *((json.dumps(values(s)), s.text) for s in c)])
        },
    ),
    ("webanno", lambda c: {"a.tsv": webanno(c)}),
    ("pubtator", lambda c: {"a.txt": "".join(pubtator(n, s) for n, s in enumerate(c))}),
    ("brat", brat),
]
CLASS_WRITERS = [
    ("table", lambda rows: {"a.csv": as_csv([("text", "label"), *rows])}),
    ("table", lambda rows: {"a.txt": as_csv([("Class", "Tweet"), *(r[::-1] for r in rows)], ";")}),
    ("table", lambda rows: {"a.tsv": "".join(f"{label}\t{text}\n" for text, label in rows)}),
    ("records", lambda rows: {"a.json": [{"text": text, "label": x} for text, x in rows]}),
    ("fasttext", lambda rows: {"a.txt": "".join(f"__label__{x} {text}\n" for text, x in rows)}),
    ("label-first", lambda rows: {"a.txt": "".join(f"{x} {text}.\n" for text, x in rows)}),
    ("label-last", lambda rows: {"a.txt": "".join(f"{text};{x}\n" for text, x in rows)}),
    ("folders", lambda rows: {f"{x}/{n}.txt": text for n, (text, x) in enumerate(rows)}),
]


def read_back(folder, files, task, name):
    for file, content in files.items():
        write(folder, file, content)
    with warnings.catch_warnings(action="ignore"):
        docs, summary = read(folder, task)
    assert [reading.split(":")[0] for reading in summary.readings] == [name]
    return docs


@pytest.mark.parametrize("name, writer", SPAN_WRITERS, ids=[name for name, _ in SPAN_WRITERS])
@settings(max_examples=15)
@given(corpus=CORPORA)
def test_spans(name, writer, corpus, tmp_path_factory):
    docs = read_back(tmp_path_factory.mktemp("spans"), writer(corpus), "ner", name)
    found = [(d.text, [(e.start_char, e.end_char, e.label_, e.text) for e in d.ents]) for d in docs]
    assert found == [(s.text, s.spans) for s in corpus]


@pytest.mark.parametrize("name, writer", CLASS_WRITERS, ids=[name for name, _ in CLASS_WRITERS])
@settings(max_examples=15)
@given(corpus=CORPORA)
def test_classes(name, writer, corpus, tmp_path_factory):
    rows = [(f"{s.text} and so on", label) for s in corpus for label in ("pos", "neg")]
    docs = read_back(tmp_path_factory.mktemp("classes"), writer(rows), "textcat", name)
    found = [(text.removesuffix("."), label) for text, (label,) in classes(docs)]
    assert sorted(found) == sorted(rows)


def test_every_format_has_a_writer_here_or_tests_of_its_own():
    own = {"spacy", "roles", "pairs", "squad", "clusters", "clusters-exclusive", "coref-columns"}
    own |= {"grouped", "rasa", "snips", "parallel", "bracketed", "intent-columns"}
    own |= {"gliner", "opennlp", "corefud"}
    assert {name for name, _ in SPAN_WRITERS + CLASS_WRITERS} | own == set(FORMATS)
