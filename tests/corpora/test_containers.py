"""The same data from memory, workbooks, Parquet, pipes and archives, and what comes with it."""

import csv
import io
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest
import srsly
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Example
from spacy.vocab import Vocab

from spacy_ctxemb import CtxembError
from spacy_ctxemb.corpora import formats
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs_with_origins
from spacy_ctxemb.corpora.text import read_passages
from spacy_ctxemb.io.terminal import printable

from ..helpers import ctxemb
from .helpers import ENTITIES, NLP, TEXT, classes, entities, read, tags, write

WORDS, TAGS = ["Mira", "Holt", "in", "Oslo"], ["B-PER", "I-PER", "O", "B-LOC"]
COLUMNS = "".join(f"{word} {tag}\n" for word, tag in zip(WORDS, TAGS, strict=True))
SPANS = [(0, 9, "PER"), (18, 22, "LOC")]


@pytest.mark.parametrize(
    "data",
    [
        [(TEXT, {"entities": SPANS})],
        [{"text": TEXT, "spans": SPANS}],
        [(WORDS, TAGS)],
        [list(zip(WORDS, TAGS, strict=True))],
        {"tokens": [WORDS], "ner_tags": [TAGS]},
        [{"word": word, "tag": tag} for word, tag in zip(WORDS, TAGS, strict=True)],
        [Doc(Vocab(), WORDS, ents=TAGS)],
        [Example.from_dict(NLP.make_doc(TEXT), {"entities": SPANS})],
    ],
)
def test_entities_in_memory(data):
    docs, _ = read(iter(data) if isinstance(data, list) else data)
    assert entities(docs) == ENTITIES and docs[0].vocab is NLP.vocab


def test_classes_in_memory():
    expected = [("Fine", ["pos"]), ("Dull", ["neg"])]
    assert classes(read([("Fine", "pos"), ("Dull", "neg")], "textcat")[0]) == expected
    cats = [(text, {"cats": {"pos": x == ["pos"], "neg": x == ["neg"]}}) for text, x in expected]
    assert classes(read(cats, "textcat")[0]) == expected
    with pytest.raises(CtxembError, match="the data, record 2: a record is like"):
        read([("Fine", "pos"), "Dull"], "textcat")
    for nothing in ([], [{}]):
        with pytest.raises(CtxembError, match="the data is empty"):
            read(nothing, "textcat")
    with pytest.raises(CtxembError, match=r"record 1: .* surrogate"):
        read([{"word": "\ud83d", "tag": "NN"}], "pos")


def test_stored_span_groups_do_not_each_search_for_plugins(tmp_path):
    docs = [Doc(Vocab(), WORDS) for _ in range(20)]
    for doc in docs:
        doc.spans["sc"] = [Span(doc, 0, 2, "PER")]
    DocBin(docs=docs).to_disk(tmp_path / "a.spacy")
    registry = srsly.msgpack.msgpack_decoders
    with mock.patch.object(registry, "get_entry_points", return_value={}) as search:
        assert read(tmp_path / "a.spacy", "spancat")[1].labels == {"PER": 20}
    assert 0 < search.call_count < 10 and "get_all" not in vars(registry)


def test_a_stored_file_is_read_whatever_format_its_source_had(tmp_path):
    DocBin(docs=[Doc(Vocab(), WORDS, ents=TAGS)]).to_disk(tmp_path / "a.spacy")
    assert entities(read(tmp_path / "a.spacy", format="columns")[0]) == ENTITIES


def test_frames_datasets_and_their_files(tmp_path):
    datasets, pandas = pytest.importorskip("datasets"), pytest.importorskip("pandas")
    frame = pandas.DataFrame({"Review": ["Fine", "Dull", None], "stars": [5, 1, None], "n": "x"})
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (frame, tmp_path / "a.parquet"):
        docs, _ = read(data, "textcat", column="stars")
        assert classes(docs) == [("Fine", ["5"]), ("Dull", ["1"])]
    words = pandas.DataFrame({"sentence_id": [0, 0, 1, 1], "words": WORDS, "labels": TAGS})
    assert [doc.text for doc in read(words)[0]] == ["Mira Holt", "in Oslo"]
    tag, mood = (datasets.ClassLabel(names=names) for names in (TAGS, ["neg", "pos"]))
    rows = {"tokens": [WORDS], "ner_tags": [[0, 1, 2, 3]], "text": ["Fine"], "label": [1]}
    dataset = datasets.Dataset.from_dict(rows).cast_column("ner_tags", datasets.Sequence(tag))
    (dataset := dataset.cast_column("label", mood)).save_to_disk(tmp_path / "saved")
    dataset.to_parquet(tmp_path / "b.parquet")
    for data in (dataset, tmp_path / "saved", tmp_path / "b.parquet"):
        assert entities(read(data)[0]) == ENTITIES
        assert classes(read(data, "textcat")[0]) == [("Fine", ["pos"])]
    with pytest.raises(CtxembError, match=r"data\['train'\]"):
        read(datasets.DatasetDict(train=dataset))


def test_a_workbook_with_tokens_and_a_second_sheet(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Made in May"])
    sheet = book.create_sheet("Data")
    for row in [("Word", "POS"), (2024, "CD"), (), ("ran", "VBD")]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    docs, summary = read(tmp_path / "a.xlsx", "pos")
    assert tags(docs) == [("2024", "CD"), ("ran", "VBD")] and len(docs) == 2
    assert summary.notes["other sheets, which were left out"] == 1
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(CtxembError, match="on the sheet 'Data', or on 'Data Copy'"):
        read(tmp_path / "a.xlsx", "pos")


@pytest.mark.parametrize(
    "name, modules, extra",
    [
        ("a.xlsx", ["openpyxl"], "xlsx"),
        ("a.parquet", ["pyarrow.parquet"], "parquet"),
        ("a.zst", ["backports", "backports.zstd", "compression", "zstandard"], "zst"),
    ],
)
def test_a_missing_library_is_named_by_its_extra(name, modules, extra, tmp_path, monkeypatch):
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(CtxembError, match=rf"spacy-ctxemb\[{extra}\]"):
        read(write(tmp_path, name, "x"))


@pytest.mark.skipif(not (find_spec("backports") or find_spec("compression")), reason="needs zstd")
def test_zstandard(tmp_path):
    import smart_open

    with smart_open.open(path := tmp_path / "a.conll.zst", "w") as file:
        file.write(COLUMNS)
    assert entities(read(path)[0]) == ENTITIES
    with pytest.raises(CtxembError, match=r"Cannot read .*b\.zst"):
        read(write(tmp_path, "b.zst", COLUMNS))


def test_standard_input_and_a_colon_in_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(COLUMNS.encode())))
    write(tmp_path, "ner:v2.conll", COLUMNS)
    assert entities(read("-")[0]) == entities(read("ner:v2.conll")[0]) == ENTITIES


@pytest.mark.parametrize("name", ["a.conll", "a.jsonl.gz", "a.spacy", "a.parquet", "a.xlsx"])
def test_a_git_lfs_pointer_is_named(name, tmp_path):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
    with pytest.raises(CtxembError, match=f"{name} is a Git LFS pointer"):
        read(write(tmp_path, name, pointer))


def test_control_characters_do_not_reach_the_terminal(tmp_path, capsys):
    path = write(tmp_path, "a.csv", "text,label\nA \x1b[2J film,\x1b[31mred\nDull\u202e,b\n")
    assert not ctxemb("convert", path, tmp_path / "a.spacy", "--task=textcat")
    shown = capsys.readouterr().out
    assert "\x1b" not in shown and r"A \x1b[2J film" in shown and r"\x1b[31mred" in shown
    assert printable("é\t\u202e\n", keep="\n") == "é\\t\\u202e\n"


def test_the_limit_on_a_csv_cell_is_lifted_only_while_we_read(tmp_path):
    limit = csv.field_size_limit()
    text = "long " * (limit // 5 + 1)
    docs, _ = read(write(tmp_path, "a.csv", f"text,label\n{text},a\n"), "textcat")
    assert docs[0].text == text and csv.field_size_limit() == limit


def test_origins_name_the_line_and_keep_documents_together(tmp_path):
    marked = f"-DOCSTART- O\n\n{COLUMNS}\n{COLUMNS}\n-DOCSTART- O\n\n{COLUMNS}"
    by_id = "doc_id,sentence_id,token,tag\na,1,Mira,B-PER\na,2,Hi,O\nb,1,Hi,O\n"
    for content, lines in [(marked, [3, 8, 15]), (by_id, [2, 3, 4])]:
        path, options = write(tmp_path, "a.txt", content), ReadOptions("ner", split_documents=True)
        first, second, third = (origin for _, origin in read_docs_with_origins(path, NLP, options))
        assert [str(each) for each in (first, second, third)] == [
            f"{path}, line {n}" for n in lines
        ]
        assert first.document == second.document != third.document


@pytest.mark.parametrize(
    "content", [COLUMNS, "The\tDT\ncat\tNN\n" * 10, "1\tA\ta\tX\t_\t_\t0\troot\t_\t_\n\n" * 3]
)
def test_a_column_file_is_not_raw_text(content, tmp_path):
    with pytest.raises(CtxembError, match=r"a\.txt is a column file"):
        list(read_passages([write(tmp_path, "a.txt", content)]))
    assert (
        len(list(read_passages([write(tmp_path, "b.txt", "Hello there\nGOOD DAY\n" * 20)]))) == 40
    )


@pytest.mark.parametrize("content", ["Zo\u00eb B-PER\n".encode("latin-1"), b"PK\x03\x04\xff"])
def test_bytes_that_do_not_decode_name_the_file_and_the_option(content, tmp_path):
    (path := tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(CtxembError, match=r"a\.txt is not utf-8 text.*--encoding.*zip archive"):
        read(path)


def test_each_file_of_a_format_has_a_row_and_both_functions():
    modules = {row.code for row in formats.FORMATS.values()}
    files = set(Path(formats.__file__).parent.glob("[!_]*.py"))
    assert {Path(module.__file__) for module in modules} == files
    assert all(callable(module.recognises) and callable(module.read) for module in modules)


def test_markdown_fences_around_a_table_are_no_rows_and_those_in_a_text_stay(tmp_path):
    path, code = tmp_path / "a.csv", "It fails:\n```\nrun()\n```\nWhy?"
    path.write_text(f'```csv\ntext,label\n"{code}",bug\nThanks,praise\n```\n')
    docs = [doc for doc, _ in read_docs_with_origins(path, NLP, ReadOptions("textcat"))]
    assert [(doc.text, doc.cats["bug"]) for doc in docs] == [(code, 1), ("Thanks", 0)]
