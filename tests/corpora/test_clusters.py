"""Reading coreference."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spacy_ctxemb import CtxembError

from .helpers import read, write

SENTENCES = [["Ada", "met", "her", "friend", "."], ["She", "left"]]
EXPECTED = [["Ada", "her", "She"], ["her friend"]]
MARKS = ["(0)", "-", "(1|(0)", "1)", "-", "(0)", "-"]


def columns(marks=MARKS, line="doc 0 {n} {word} NN * - - - - * {mark}"):
    rows, marks = ["#begin document (doc); part 000"], iter(marks)
    for words in SENTENCES:
        rows += [line.format(n=n, word=w, mark=next(marks)) for n, w in enumerate(words)] + [""]
    return "\n".join([*rows, "#end document", ""])


def clusters(doc):
    return [[span.text for span in group] for group in doc.spans.values()]


@pytest.mark.parametrize(
    "content",
    [
        columns(),
        columns(line="doc 0.0 {n}.0 {word} {mark}"),
        columns().replace("doc 0 0 Ada", "doc n/a 0 Ada"),
        columns([mark.strip("-") for mark in MARKS], "doc\t0\t{n}\t{word}\t_\t_\t{mark}"),
        columns([mark.strip("-") for mark in MARKS], "{word}\t{mark}"),
        columns([mark.replace("|", "") for mark in MARKS], "{n} {word} {mark}"),
        columns([mark.replace("1", "person-1") for mark in MARKS], "doc {n} {word} {mark}"),
        "# newdoc id = a\n" + columns(line="{word} {mark}").split("\n", 1)[1].split("#")[0],
        "-DOCSTART- -\n\n" + columns(line="{word} {mark}").split("\n", 1)[1].split("#")[0],
    ],
)
def test_columns_give_one_doc_for_each_part(content, tmp_path):
    docs, _ = read(write(tmp_path, "a.conll", content * 2), "coref", split_documents=True)
    assert list(map(clusters, docs)) == [EXPECTED] * 2
    assert list(docs[0].spans) == ["coref_clusters_1", "coref_clusters_2"]
    assert list(map(len, docs[0].sents)) == [5, 2]


@pytest.mark.parametrize(
    "place, mark, cause",
    [
        (3, "-", r"line 4: the bracket \(1 is never closed"),
        (1, "5)", r"line 3: the bracket 5\) closes, but was never opened"),
        (1, "B-PER", "line 3: 'B-PER' is not like"),
    ],
)
def test_unbalanced_brackets_name_their_line(place, mark, cause, tmp_path):
    content = columns([*MARKS[:place], mark, *MARKS[place + 1 :]])
    with pytest.raises(CtxembError, match=cause):
        read(write(tmp_path, "a.conll", content), "coref")


@pytest.mark.parametrize(
    "record",
    [
        {"sentences": SENTENCES, "clusters": [[[2, 3]], [[0, 0], [5, 5], [2, 2]]]},
        {
            "sentences": SENTENCES,
            "mention_clusters": [[[0, 0, 1], [0, 2, 3], [1, 0, 1]], [[0, 2, 4]]],
        },
        {
            "text": "Ada met her friend. She left",
            "clusters": [[[0, 3], [8, 11], [20, 23]], [[8, 18]]],
        },
        {
            "text": "Ada met her friend. She left",
            "clusters": [[[0, 4], [7, 11], [19, 24], [3, 4]], [[8, 18]]],
        },
    ],
)
def test_records(record, tmp_path):
    assert clusters(read(write(tmp_path, "a.jsonl", [record]), "coref")[0][0]) == EXPECTED


@pytest.mark.parametrize(
    "record, expected",
    [
        ({"document": SENTENCES[0], "clusters": [[[0, 0], [2, 2]]]}, [["Ada", "her"]]),
        ({"sentences": SENTENCES, "clusters": []}, []),
    ],
)
def test_a_file_may_hold_one_document(record, expected, tmp_path):
    (doc,), _ = read(write(tmp_path, "a.json", record), "coref")
    assert clusters(doc) == expected


def test_where_a_mention_ends_is_never_guessed():
    record = {"tokens": SENTENCES[0], "clusters": [[[0, 1], [2, 3]]]}
    with pytest.raises(CtxembError, match="--format clusters-exclusive"):
        read([record], "coref")
    for name, texts in (
        ("clusters", ["Ada met", "her friend"]),
        ("clusters-exclusive", ["Ada", "her"]),
    ):
        assert clusters(read([record], "coref", format=name)[0][0]) == [texts]
    to_the_end = {"tokens": ["She"], "clusters": [[[0, 1]]]}
    assert clusters(read([record, to_the_end], "coref")[0][0]) == [["Ada", "her"]]


@pytest.mark.parametrize(
    "record, cause",
    [
        ({"tokens": ["a"], "clusters": [[[0, 0], [0, 4]]]}, "outside the text"),
        ({"tokens": ["a"], "clusters": [[0, 0]]}, 'needs "clusters"'),
        ({"sentences": [["a"], ["b"]], "clusters": [[[0, 0, 2]]]}, "outside its sentence"),
        ({"tokens": ["a", 1], "clusters": []}, "list of words"),
        ({"sentences": [["a"]], "subtoken_map": [0], "clusters": []}, "pieces"),
    ],
)
def test_bad_records(record, cause):
    with pytest.raises(CtxembError, match=f"record 1: .*{cause}"):
        read([record], "coref")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6)).map(sorted).map(tuple), min_size=1))
def test_random_mentions_come_back(tmp_path, mentions):
    marks = [[] for _ in range(7)]
    for number, (first, last) in enumerate(mentions):
        marks[first].append(f"({number}" + ")" * (first == last))
        marks[last] += [f"{number})"] * (first != last)
    (doc,), _ = read(
        write(tmp_path, "a.txt", columns(["|".join(m) or "-" for m in marks])), "coref"
    )
    assert {(span.start, span.end - 1) for (span,) in doc.spans.values()} == mentions


def test_rows_that_name_another_document_begin_one(tmp_path):
    content = "a 0 0 Ada (1)\na 0 1 -LRB- -\n\nb 0 0 Bob (1)\n\nb 1 0 He (1)\n"
    docs, _ = read(write(tmp_path, "a.conll", content), "coref")
    assert [doc.text for doc in docs] == ["Ada (", "Bob", "He"]


@pytest.mark.parametrize("line", ["doc {0} {1} {2}", "{0}\t{1}\t{1}\tX\t{2}"])
def test_a_word_that_is_a_number_begins_no_document(line, tmp_path):
    rows = [(1, "Ada", "(1)"), (2, "won", "-"), (3, "1999", "-"), (4, "she", "(1)")]
    content = "\n".join(line.format(*row) for row in rows)
    (doc,), _ = read(write(tmp_path, "a.conll", content), "coref")
    assert doc.text == "Ada won 1999 she" and clusters(doc) == [["Ada", "she"]]


@pytest.mark.parametrize("line", ["{word}\t{mark}", "{n}\t{word}\t{mark}"])
def test_a_document_may_have_only_empty_marks(line, tmp_path):
    content = columns([mark.strip("-") for mark in MARKS], line) + columns([""] * 7, line)
    docs, _ = read(write(tmp_path, "a.conll", content), "coref")
    assert list(map(clusters, docs)) == [EXPECTED, []] and docs[0].text == docs[1].text


@pytest.mark.parametrize(
    "name, top, line",
    [
        ("a.conll", "My corpus\n", "{word} {mark}{gap}"),
        ("a.tsv", "Made in May\n\nmarks\tword\n", "{mark}\t{word}{gap}"),
        ("a.csv", "doc_id,sentence_id,token,coref,note\n", "a,{sentence},{word},{mark},x"),
        ("a.csv", "Frase;Word;Gold;Predicted\n", "{sentence};{word};{mark};-"),
        ("a.tsv", "", "s{sentence}\t{word}\t{mark}"),
    ],
)
def test_titles_headers_and_ids_as_in_other_tables(name, top, line, tmp_path):
    words = [(n, word) for n, sentence in enumerate(SENTENCES) for word in sentence]
    rows = [
        line.format(sentence=n, word=word, mark=mark, gap="\n" * (word == "."))
        for (n, word), mark in zip(words, MARKS, strict=True)
    ]
    (doc,), _ = read(write(tmp_path, name, top + "\n".join(rows)), "coref")
    assert clusters(doc) == EXPECTED and list(map(len, doc.sents)) == [5, 2]


def test_a_comment_may_end_in_a_number(tmp_path):
    content = "# sent_id = 1\nAda (1)\nwon -\n\n# sent_id = 2\n# (2\n1 2)\n"
    (doc,), _ = read(write(tmp_path, "a.conll", content), "coref")
    assert doc.text == "Ada won # 1" and clusters(doc) == [["Ada"], ["# 1"]]


def test_litbank(data):
    docs, summary = read(data / "litbank" / "dev.conll.xz", "coref")
    assert len(docs) == 10 and clusters(docs[0])[0][:2] == ["Mine", "my"]
    assert summary.labels["mention"] > 2500


def test_the_name_of_a_document_is_not_taken_for_its_words(tmp_path):
    content = columns(line="doc part-0 w{n} {word} {mark}")
    with pytest.raises(CtxembError, match="line 2: every token in column 1 is 'doc'"):
        read(write(tmp_path, "a.conll", content), "coref")


@pytest.mark.parametrize("spell", [float, str])
def test_a_mention_may_be_given_as_floats_or_strings(spell):
    mentions = [[[0, 0], [2, 2], [5, 5]], [[2, 3]]]
    spelled = [[list(map(spell, mention)) for mention in cluster] for cluster in mentions]
    (doc,), _ = read([{"sentences": SENTENCES, "clusters": spelled}], "coref")
    assert clusters(doc) == EXPECTED
