"""Reading pairs and questions."""

import numpy as np
import pandas
import pytest
import spacy

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.corpora.convert import convert
from spacy_ctxemb.corpora.corpus import make_corpus

from .helpers import NLP, read, write

ROWS = [("A cat sleeps.", 'It is "awake', "no"), ("Dogs bark", "It is loud", "yes")]
CONTEXT = "Oslo (1040-1048) lies in Norway. Oslo is old."


def pairs(docs):
    return [(*(span.text for span in d.spans["pair"]), max(d.cats, key=d.cats.get)) for d in docs]


def table(header, rows=ROWS, line="{0}\t{1}\t{2}"):
    return "\n".join([header, *(line.format(*row) for row in rows)]) + "\n"


def records(*names, rows=ROWS):
    return [dict(zip(names, row, strict=True)) for row in rows]


@pytest.mark.parametrize(
    "name, content, settings",
    [
        ("snli.jsonl", records("sentence1", "sentence2", "gold_label"), {}),
        ("hub.json", records("Premise", "Hypothesis", "label"), {}),
        (
            "mnli.tsv",
            table("label1\tsentence1\tsentence2\tgold_label", line="x\t{0}\t{1}\t{2}"),
            {},
        ),
        (
            "sick.txt",
            table(
                "pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment",
                line="1\t{0}\t{1}\t4.5\t{2}",
            ),
            {},
        ),
        ("mrpc.tsv", table("Quality\t#1 ID\t#1 String\t#2 String", line="{2}\t7\t{0}\t{1}"), {}),
        (
            "qqp.csv",
            table("My pairs\n\nquestion1;question2;is_duplicate", line="{0};{1};{2}\n"),
            {},
        ),
        ("two.tsv", table("text1\ttext2\tquality\tlabel", line="{0}\t{1}\tgood\t{2}"), {}),
        ("own.tsv", table("b\ta\tc", line="{1}\t{0}\t{2}"), {"text_column": "a, b"}),
        ("bare.tsv", table("", line="{2}\t{0}\t{1}"), {"text_column": "2,3"}),
    ],
)
def test_pairs_under_their_usual_names(name, content, settings, tmp_path):
    assert pairs(read(write(tmp_path, name, content), "pair", **settings)[0]) == ROWS


def test_pairs_in_memory():
    frame = pandas.DataFrame(ROWS, columns=["premise", "hypothesis", "label"])
    docs = read(ROWS, "pair")[0]
    assert pairs(docs) == pairs(read(frame, "pair")[0]) == pairs(read(docs, "pair")[0]) == ROWS
    with pytest.raises(CtxembError, match="record 1: the Doc is no pair"):
        read([NLP("One text")], "pair")


def test_pairs_as_an_object_of_columns(tmp_path):
    frame = pandas.DataFrame(ROWS, columns=["premise", "hypothesis", "label"])
    for data in (frame.to_dict("list"), write(tmp_path, "a.json", frame.to_json())):
        assert pairs(read(data, "pair")[0]) == ROWS


def test_pairs_without_a_label_or_a_text_are_counted():
    docs, summary = read([*ROWS, ("a", "b", "-"), ("a", " ", "no")], "pair")
    assert pairs(docs) == ROWS
    assert "1 pairs without a label" in str(summary) and "1 pairs with an empty" in str(summary)
    for numbers, labels in (
        ((0, 1, 2) * 4 + (-1,), ["0", "1", "2"] * 4),
        ((1, -1), ["1", "-1"]),
        ((-2, -1, 0), ["-2", "-1", "0"]),
    ):
        docs, _ = read([("a", "b", number) for number in numbers], "pair")
        assert [label for *_, label in pairs(docs)] == labels
    hub = records("premise", "hypothesis", "label", rows=[("a", "b", n) for n in (0, 1, 2, -1)])
    assert len(read(hub, "pair")[0]) == 3
    with pytest.raises(CtxembError, match="-1 could be a class, or mean that a pair has none"):
        read([("a", "b", number) for number in (0, 1, 2, -1)], "pair")


def test_a_text_that_the_model_would_refuse_is_refused_with_its_line(tmp_path):
    rows = [
        {"question": "why " * n, "context": "so " * 6000, "answer": "so", "answer_start": 0}
        for n in (1000, 1001)
    ]
    with pytest.raises(CtxembError, match=r"a\.jsonl, line 2: a question has 1,001 words"):
        read(write(tmp_path, "a.jsonl", rows), "qa")
    with pytest.raises(CtxembError, match="record 3: a text of a pair has 5,001 words"):
        read([*ROWS, ("a", "so " * 5001, "no")], "pair")


@pytest.mark.parametrize(
    "content, settings, cause",
    [
        (table("a\tb\tc"), {}, "--text-column a,b"),
        (table("a\tb\tc"), {"text_column": "a"}, "two columns"),
        (table("text1\ttext2\tc\td", line="{0}\t{1}\t{2}\t1"), {}, r"column 3 \(c\).*--column"),
        (table("text1\ttext2\tc", line="{0}\t{1}\t{2}\t1"), {}, "line 2: 4 columns"),
        (table("text1\ttext2\tindex"), {}, "There is no other column"),
        (table("text1\ttext2\tc", line="{0}\t{1}\t-"), {}, "no row has two texts and a label"),
    ],
)
def test_unclear_pairs_are_refused(content, settings, cause, tmp_path):
    with pytest.raises(CtxembError, match=cause):
        read(write(tmp_path, "a.tsv", content), "pair", **settings)


def answers(docs):
    found = []
    for doc in docs:
        question, context = doc.spans["pair"]
        assert context.text == CONTEXT
        places = [(a.start_char - context.start_char, a.text) for a in doc.spans["answer"]]
        found.append((question.text, places))
    return found


def squad(*questions):
    return {"version": "v2.0", "data": [{"paragraphs": [{"context": CONTEXT, "qas": questions}]}]}


def test_squad_and_its_flat_form_agree_and_survive_conversion(tmp_path):
    given = [{"text": "Oslo", "answer_start": 33.0}, {"text": "048", "answer_start": 12}]
    nested = squad(
        {"question": "What is old? ", "answers": given},
        {"question": "Why?", "answers": [], "is_impossible": True, "plausible_answers": given},
    )
    flat = [
        {"question": q, "context": CONTEXT, "answers": {"text": texts, "answer_start": starts}}
        for q, texts, starts in [("What is old?", ["Oslo", "048"], [33, 12]), ("Why?", [], [])]
    ]
    convert(write(tmp_path, "a.json", nested), stored := tmp_path / "a.spacy", task="qa")
    for data in (stored, write(tmp_path, "b.jsonl", flat), flat, pandas.DataFrame(flat)):
        docs = read(data, "qa")[0]
        assert answers(docs) == [("What is old?", [(33, "Oslo"), (11, "1048")]), ("Why?", [])]
        assert docs[0].spans["answer"].attrs["texts"] == ["Oslo", "048"]
    for gold_tokens in (True, False):
        corpus = make_corpus(stored, task="qa", gold_tokens=gold_tokens, gold_sentences=False)
        doc = next(corpus(spacy.blank("en"))).predicted
        assert list(doc.spans) == ["pair"] and doc.spans["pair"][1].text == CONTEXT


@pytest.mark.parametrize(
    "question, cause",
    [
        ({"answers": [{"text": "Bergen", "answer_start": 0}]}, "not in their context"),
        ({"question": " ", "answers": []}, "empty"),
        ({}, "without any answer"),
        ({"answers": [], "is_impossible": False}, "without any answer"),
    ],
)
def test_faulty_questions_are_counted_and_named(question, cause, tmp_path):
    content = squad(
        {"question": "Where?", "answer": "Norway"}, {"question": "?", "id": 7} | question
    )
    with pytest.warns(CtxembWarning, match=f"1 .*{cause}.*record 1, question 7"):
        docs, summary = read(write(tmp_path, "a.json", content), "qa")
    assert len(docs) == 1 and cause in str(summary)


@pytest.mark.parametrize(
    "fields, places",
    [
        ({"answer_start": 30}, [33]),
        ({"Answer Start": "3,3E+01"}, [33]),
        ({"answer_start": 16}, [0, 33]),
        ({}, [0, 33]),
        ({"answer": "OSLO", "answer_start": 33}, [33]),
        ({"answerable": "FALSE"}, []),
        ({"Is Impossible": 1.0}, []),
        ({"answer": "", "answer_start": "-1.0"}, []),
    ],
)
def test_where_an_answer_is(fields, places):
    docs, _ = read([{"question": "?", "context": CONTEXT, "answer": "Oslo"} | fields], "qa")
    assert answers(docs) == [("?", [(place, "Oslo") for place in places])]


@pytest.mark.parametrize(
    "record, cause",
    [
        ({"text": "a"}, 'needs the strings "question" and "context"'),
        ({"question": "a", "context": "b", "is_impossible": "maybe"}, "yes or no is needed"),
        ({"paragraphs": 3}, "list of objects"),
        ({"question": "a", "context": "b", "answers": [{"start": 1}]}, "an answer is like"),
        ({"question": "a", "context": "b", "answer": "b", "answer_start": "n/a"}, "not 'n/a'"),
    ],
)
def test_other_records_are_no_questions(record, cause):
    with pytest.raises(CtxembError, match=f"record 1: .*{cause}"):
        read([record], "qa")


@pytest.mark.parametrize("answer, start", [("18", 16), (3.5, 22), ("[1]", 26)])
def test_an_answer_without_an_offset_is_found_as_whole_words(answer, start):
    record = {"question": "?", "context": "In 1815 she was 18 or 3.5 [1]", "fixed": answer}
    (doc,), _ = read([record | {"answer": "she"}], "qa", column="fixed")
    assert [(a.start_char - 2, a.text) for a in doc.spans["answer"]] == [(start, str(answer))]


@pytest.mark.parametrize(
    "columns",
    [
        {"answer": ["Oslo", "Norway"], "answer_start": [33, None]},
        {"answer": ["Oslo", "Norway"], "answer_start": [33, -1]},
        {
            "answers": [
                {"text": np.array([text], object), "answer_start": np.array([start], np.int32)}
                for text, start in (("Oslo", 33), ("Norway", 25))
            ]
        },
    ],
)
def test_questions_as_pandas_saves_them(columns, tmp_path):
    frame = pandas.DataFrame({"question": ["a", "b"], "context": CONTEXT, **columns})
    docs, _ = read(write(tmp_path, "a.csv", frame.to_csv()), "qa")
    assert answers(docs) == [("a", [(33, "Oslo")]), ("b", [(25, "Norway")])]


def test_a_table_with_other_names_is_not_called_empty(tmp_path):
    with pytest.raises(CtxembError, match='header with "question"'):
        read(write(tmp_path, "a.csv", "query,passage,answer\nWho?,Ada left.,Ada\n"), "qa")


def test_convert_keeps_the_questions_on_one_context_together(tmp_path):
    rows = [{"question": f"q{n}", "context": f"text {n // 5}", "answer": "text"} for n in range(50)]
    convert(write(tmp_path, "a.jsonl", rows), tmp_path / "a.spacy", task="qa", dev_fraction=0.2)
    parts = (read(tmp_path / name, "qa")[0] for name in ("a.spacy", "a.dev.spacy"))
    train, dev = ({doc.spans["pair"][1].text for doc in docs} for docs in parts)
    assert (len(train), len(dev)) == (8, 2)


def test_the_real_corpora(data):
    for name, task, first in (("snli/dev.jsonl", "pair", "Two"), ("squad/train.json", "qa", "To")):
        examples = list(make_corpus(data / f"{name}.xz", task=task, limit=50)(spacy.blank("en")))
        assert len(examples) == 50 and examples[0].predicted.spans["pair"][0][0].text == first
