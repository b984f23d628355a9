"""JSONL with character offsets, the summary of `convert`, and fuzzing of every reader."""

import contextlib
import gzip
import json
import re
import warnings
from pathlib import Path

import pytest
import spacy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from spacy.tokens import DocBin

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.corpora.convert import convert
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.io import files
from spacy_ctxemb.tasks import TASKS

from ..helpers import DEMO, ctxemb, labelled

NLP, TEXT = spacy.blank("en"), "🙂 Zoë left New York."
CASES = Path(__file__).with_name("cases")


def read(tmp_path, *records, task="ner"):
    (path := tmp_path / "a.jsonl").write_text(
        "\n".join(json.dumps({"text": TEXT, **r}) for r in records)
    )
    return list(read_docs(path, NLP, ReadOptions(task)))


def spans(*triples, start="start", end="end"):
    return [{start: a, end: b, "label": label} for a, b, label in triples]


GOLD = (2, 5, "PER"), (11, 19, "LOC")


@pytest.mark.parametrize(
    "record",
    [
        {"spans": spans(*GOLD), "answer": "accept"},
        {"spans": [*spans(*GOLD), {**spans((6, 10, "X"))[0], "answer": "reject"}]},
        {"label": GOLD},
        {"labels": [(1, 6, "PER"), GOLD[1], GOLD[1]]},
        {"entities": spans(*GOLD, start="start_offset", end="end_offset"), "relations": []},
    ],
)
def test_forms(record, tmp_path):
    skipped = [{"spans": spans((6, 10, "X")), "answer": answer} for answer in ("reject", "ignore")]
    doc, empty = read(tmp_path, record, *skipped, {"answer": "accept"})
    assert doc.text == TEXT and labelled(doc.ents) == [("Zoë", "PER"), ("New York", "LOC")]
    assert {token.ent_iob_ for token in empty} == {"O"}


def test_prodigys_tokens_are_kept_and_a_binary_yes_is_partial(tmp_path):
    tokens = [{"text": word, "ws": not word.endswith(".")} for word in TEXT.split()]
    (doc,) = read(tmp_path, {"tokens": tokens, "spans": spans(GOLD[0]), "_view_id": "ner"})
    assert [token.ent_iob_ for token in doc] == ["", "B", "", "", ""]


def test_cut_and_overlapping_spans_are_counted(tmp_path):
    record = {"label": [(2, 4, "PER"), GOLD[1], (15, 19, "CITY")]}
    with pytest.warns(CtxembWarning) as caught:
        doc = read(tmp_path, {}, record)[1]
    assert re.match(r"1 spans that cut a token.*a\.jsonl, line 2\)", str(caught[0].message))
    assert "1 spans that overlap" in str(caught[1].message) and "spancat" in str(caught[1].message)
    assert [token.ent_iob_ for token in doc] == ["O", "", "O", "B", "I", "O"]
    assert labelled(doc.spans["sc"]) == [("New York", "LOC"), ("York", "CITY")]


@pytest.mark.parametrize("span", [(5, 99, "X"), (3, 3, "X"), ("a", 2, "X"), (2, 5, ""), "X"])
def test_a_broken_span_names_its_line(span, tmp_path):
    with pytest.raises(CtxembError, match=r"a\.jsonl, line 2: "):
        read(tmp_path, {}, {"label": [span]})


def test_spancat_takes_every_level(tmp_path):
    (path := tmp_path / "a.tsv").write_text("1\tBayern\tB-ORG\tB-LOC\n2\tMünchen\tI-ORG\tB-LOC\n")
    (doc,) = read_docs(path, NLP, ReadOptions("spancat"))
    assert labelled(doc.spans["sc"]) == [
        ("Bayern München", "ORG"),
        ("Bayern", "LOC"),
        ("München", "LOC"),
    ]


@pytest.mark.parametrize(
    "tags, repaired", [("B-X I-X O I-X B-Y", 1), ("I-X I-X B-X O I-Y", 0), ("S-X B-X O E-X", 2)]
)
def test_the_summary_counts_repairs(tags, repaired, tmp_path):
    (tmp_path / "a.txt").write_text("".join(f"w {tag}\n" for tag in tags.split()))
    summary = convert(tmp_path / "a.txt", tmp_path / "a.spacy", task="ner")
    assert f"1 documents, 1 sentences, {len(tags.split())} tokens" in str(summary)
    assert f"{repaired} tags repaired" in str(summary)


def test_the_dev_split_is_seeded_and_keeps_repeats_together(tmp_path):
    (source := tmp_path / "a.conll").write_text(f"{(DEMO / 'dev.conll').read_text()}\n" * 2)

    def split(name, seed):
        assert not ctxemb(
            "convert", source, tmp_path / f"{name}.spacy", "--dev-fraction=0.25", "--seed", seed
        )
        paths = (tmp_path / f"{name}{part}.spacy" for part in ("", ".dev"))
        return [[doc.text for doc in DocBin().from_disk(p).get_docs(NLP.vocab)] for p in paths]

    train, dev = first = split("a", 1)
    assert first == split("b", 1) != split("c", 2)
    assert not set(train) & set(dev) and len(dev) == pytest.approx(len(train) / 3, abs=2)


@pytest.mark.parametrize("task", ["ner", "textcat", "srl"])
@pytest.mark.parametrize(
    "content, cause", [("x" * 2000, "line 1: longer than"), ("a O\n" * 3000, "holds over")]
)
def test_an_endless_archive_is_refused(task, content, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE", 1000)
    monkeypatch.setattr(files, "MAX_CHARACTERS", 5000)
    (path := tmp_path / "a.txt.gz").write_bytes(gzip.compress(content.encode()))
    assert cause in ctxemb("convert", path, tmp_path / "a.spacy", "--task", task)


SEEDS = [
    path.read_text("utf-8")
    for path in sorted(CASES.glob("[mnt]*/*.[cjt][ossx]*"))
    if path.suffix != ".gz" and path.stat().st_size < 1000
]
SEEDS += [
    "# a\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\ta\ta\tX\tX\t_\t2\tdep\t_\t_\t_\tA0\n2\tb\tb\tX\tX\t_\t0\troot\t_\t_\tb.01\tV\n",
    "d 0 0 a X * - - - - (P* (V*) -\nd 0 1 b X * - - - - *) (A0*) -\n",
    json.dumps({"text": TEXT, "spans": spans(*GOLD), "tokens": [{"text": "a"}], "cats": {"a": 1}}),
]
PIECES = [
    *'\t\n ,;"#-_.()*[]{}:0129OBV\0\ufeff',
    "",
    "B-",
    "-DOCSTART-",
    "null",
    "[[1]]",
    "1e99",
    "\u0663",
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES)), max_size=4
)


@pytest.mark.parametrize("task", TASKS)
@settings(max_examples=250, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(content=st.sampled_from(SEEDS), edits=EDITS, suffix=st.sampled_from(["txt", "csv"]))
def test_any_file_gives_docs_or_our_error(task, tmp_path, content, edits, suffix):
    for share, cut, piece in edits:
        place = int(share * len(content))
        content = content[:place] + piece + content[place + cut :]
    (path := tmp_path / f"a.{suffix}").write_text(content, "utf-8")
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(CtxembError):
        docs = list(read_docs(path, NLP, ReadOptions(task)))
        assert len(DocBin(docs=docs)) == len(docs)
        assert (
            "\\" in content or '"' in content or all(t.text in content for doc in docs for t in doc)
        )
