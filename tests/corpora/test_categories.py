import json
import zipfile
from pathlib import Path

import pytest
import spacy
from spacy.tokens import DocBin

from spacy_ctxemb import CtxembError
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs

from ..helpers import ctxemb

CASES = Path(__file__).with_name("cases")
NLP = spacy.blank("en")


def labelled_texts(docs):
    return [(doc.text, sorted(label for label, on in doc.cats.items() if on)) for doc in docs]


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_text(content, newline="")
    return list(read_docs(tmp_path / name, NLP, ReadOptions("textcat", **options)))


@pytest.mark.parametrize(
    "path",
    [
        *(p for p in sorted((CASES / "textcat").iterdir()) if p.stem != "expected"),
        CASES / "other-encodings" / "excel-cp1252.csv",
    ],
    ids=lambda path: path.name,
)
def test_cases(path, tmp_path):
    command = ["convert", path, tmp_path / "a.spacy", "--task", "textcat"]
    if "1252" in path.name:
        assert "--encoding" in ctxemb(*command)
        command += ["--encoding", "cp1252"]
    assert not ctxemb(*command)
    docs = list(DocBin().from_disk(tmp_path / "a.spacy").get_docs(NLP.vocab))
    expected = json.loads((CASES / "textcat" / "expected.json").read_bytes())
    assert labelled_texts(docs) == [(row["text"], [row["label"]]) for row in expected]
    assert all(doc.cats.keys() == {"pos", "neg"} for doc in docs)


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.txt", 'a-b "So" good, really\r\n\r\nNone # Poor\r\n'),
        ("a.txt", '__label__a-b "So" good, really\n# Poor __label__None\n'),
        ("a.txt", 'a-b\t"So" good, really\nNone\t# Poor\n'),
        ("a.tsv", 'sentence\tlabel\n"So" good, really\ta-b\nsentence\tlabel\n# Poor\tNone\n'),
        ("a.csv", '"""So"" good, really",a-b\n# Poor,None\n'),
        (
            "a.csv",
            'sep=;\nid;Review;Sentiment;stars\n1;"""So"" good, really";a-b;5\n2;# Poor;None;1\n',
        ),
        ("a.csv", ',text,verdict\n0,"""So"" good, really", a-b\n1,# Poor,None\n'),
        (
            "a.txt",
            '{"Text": "\\"So\\" good, really", "label": ["a-b"]}\n'
            '{"data": "# Poor", "cats": {"None": 1}}',
        ),
    ],
)
def test_forms_with_one_label(name, content, tmp_path):
    expected = [('"So" good, really', ["a-b"]), ("# Poor", ["None"])]
    assert labelled_texts(read(tmp_path, name, content)) == expected


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.csv", "text,labels\nx,a|b\ny,b\nz,\n"),
        ("a.csv", 'text,topics\nx,"a, b"\ny,b\nz,\n'),
        ("a.csv", "text,tags\nx,\"['a', 'b']\"\ny,['b']\nz,[]\n"),
        ("a.csv", "id,text,a,b\n1,x,1,1\n2,y,0,TRUE\n3,z,0,0\n"),
        ("a.txt", "__label__a __label__b x\n__label__b y\nz\n"),
        (
            "a.jsonl",
            '{"text": "x", "accept": ["a", "b"], "options": [], "answer": "accept"}\n'
            '{"text": "w", "accept": ["a"], "options": [], "answer": "reject"}\n'
            '{"text": "y", "labels": "b"}\n{"text": "z", "labels": []}\n',
        ),
    ],
)
def test_forms_with_several_labels(name, content, tmp_path):
    docs = read(tmp_path, name, content)
    assert labelled_texts(docs) == [("x", ["a", "b"]), ("y", ["b"]), ("z", [])]
    assert docs[2].cats == {"a": 0, "b": 0}


def test_a_separator_in_a_label_stays_unless_its_parts_recur(tmp_path):
    content = 'text,label\nx,"Arts, Culture"\ny,Sport\n'
    assert labelled_texts(read(tmp_path, "a.csv", content))[0][1] == ["Arts, Culture"]
    assert labelled_texts(read(tmp_path, "a.csv", content, multilabel=True))[0][1] == [
        "Arts",
        "Culture",
    ]
    with pytest.raises(CtxembError, match="--no-multilabel or --multilabel"):
        read(tmp_path, "a.csv", content + "z,Arts\n")
    assert len(read(tmp_path, "a.csv", content + "z,Arts\n", multilabel=False)[0].cats) == 3


def test_a_no_to_one_label_says_nothing_of_the_others(tmp_path):
    rows = [("a", "accept"), ("b", "reject"), ("b", "ignore")]
    content = "\n".join(json.dumps({"text": y, "label": x, "answer": y}) for x, y in rows)
    assert [doc.cats for doc in read(tmp_path, "a.jsonl", content)] == [{"a": 1}, {"b": 0}]


def test_a_folder_shares_its_labels(tmp_path):
    for label in "ab":
        (tmp_path / f"{label}.txt").write_text(f"{label} some text\n")
    docs = read_docs(tmp_path, NLP, ReadOptions("textcat"))
    assert [doc.cats for doc in docs] == [{"a": 1, "b": 0}, {"a": 0, "b": 1}]


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.csv", 'text,label\n"a\nb",x\nNo label,\n', "line 4: the label is missing"),
        ("a.csv", "text,label\na, b,x\n", "line 2: 3 columns"),
        ("a.csv", 'text,label\na,x\n"b,y\nc,z\n', "line 3: a quoted field"),
        ("a.csv", "text,foo,bar\na,b,c\n", "--column"),
        ("a.csv", "text,label\n", "is empty"),
        ("a.txt", "".join(f"word{n} and so on\n" for n in range(30)), "no label"),
        ("a.jsonl", '{"text": "a", "label": "x"}\n{"text": "b"', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "\\ud83d", "label": "x"}', "line 1: .* surrogate"),
    ],
)
def test_refusals(name, content, cause, tmp_path):
    with pytest.raises(CtxembError, match=f"{name}.*{cause}"):
        read(tmp_path, name, content)


def test_real_corpora(data):
    options = ReadOptions("textcat", column=1, encoding="latin-1")
    docs = list(read_docs(data / "trec" / "TREC.test", NLP, options))
    assert len(docs) == 500 and list(docs[0].cats) == ["ABBR", "DESC", "ENTY", "HUM", "LOC", "NUM"]
    path = data / "sst" / "stsa.fine.dev"
    found = labelled_texts(read_docs(path, NLP, ReadOptions("textcat")))
    assert found == [(line[2:], [line[0]]) for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    "content, expected",
    [
        (
            "question,Who won it\nstatement,They won it\nquestion,Who else\n",
            ("Who won it", ["question"]),
        ),
        ("Great film,y\nPoor film,n\nFine film,y\n", ("Great film", ["y"])),
        ('text,label\nx,"[3, 5]"\ny,[3]\n', ("x", ["3", "5"])),
        ("text,label\nx,\"('a', 'b')\"\n", ("x", ["a", "b"])),
        (
            "review_text,comment,label\nA long and fine review,checked,a\n",
            ("A long and fine review", ["a"]),
        ),
    ],
)
def test_tables_that_look_like_something_else(content, expected, tmp_path):
    assert labelled_texts(read(tmp_path, "a.csv", content))[0] == expected


def test_doubtful_label_columns_are_named(tmp_path):
    with pytest.raises(CtxembError, match=r"\(mood\), with glad; or the columns of 0 and 1, b, c"):
        read(tmp_path, "a.csv", "text,mood,b,c\nx,glad,1,0\n")
    with pytest.raises(CtxembError, match="line 4: 'NA' under c"):
        read(tmp_path, "a.csv", "text,b,c\nx,1,0\ny,0,1\nz,1,NA\n")
    with pytest.raises(CtxembError, match="does not name its labels"):
        read(tmp_path, "a.jsonl", '{"text": "x", "labels": [0, 1, 0]}')


def test_prodigys_answers_on_one_text_are_joined(tmp_path):
    content = "\n".join(json.dumps({"text": "x", "label": x, "answer": "accept"}) for x in "ab")
    assert labelled_texts(read(tmp_path, "a.jsonl", content)) == [("x", ["a", "b"])]


def test_a_folder_for_each_class_and_a_second_conversion_into_it(tmp_path):
    for name in ("neg/Awful", "neg/Dull", "pos/Fine", "pos/Good", "pos/Superb"):
        (path := tmp_path / f"{name}.txt").parent.mkdir(exist_ok=True)
        path.write_text(f"{path.stem} film.\n")
        if name >= "pos/Good":
            assert not ctxemb(
                "convert", tmp_path, tmp_path / "a.spacy", "--task=textcat", "--force"
            )
    found = labelled_texts(DocBin().from_disk(tmp_path / "a.spacy").get_docs(NLP.vocab))
    assert found[::4] == [("Awful film.", ["neg"]), ("Superb film.", ["pos"])]


def test_a_workbook_is_called_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(range(256)))
    assert "workbook" in ctxemb(
        "convert", tmp_path / "a.xlsx", tmp_path / "a.spacy", "--task=textcat"
    )


def test_a_column_file_of_tags_is_not_taken_for_texts(tmp_path):
    (path := tmp_path / "a.conll").write_text("Ada\tB-PER\nlives\tO\nhere\tO\n\nRun\tO\n")
    assert "--task ner" in ctxemb("convert", path, tmp_path / "a.spacy", "--task", "textcat")
