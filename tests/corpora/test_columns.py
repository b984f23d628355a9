import json
import os
import threading
from pathlib import Path

import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities
from spacy.tokens import DocBin
from spacy.vocab import Vocab

from spacy_ctxemb import CtxembError
from spacy_ctxemb.corpora.corpus import make_corpus
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.text.tags import spans_from_tags

from ..helpers import ctxemb, labelled

NLP = spacy.blank("en")
CASES = Path(__file__).parent / "cases"
GOOD = [path for path in sorted(CASES.glob("ner*/*")) if path.name != "expected.json"]
ENCODED = [("latin1.conll", "latin-1"), ("utf16.txt", "utf-16")]
CONLLU = """# newdoc id = a
# text = I can't go.
1\tI\tI\tPRON\tPRP\t_\t0\troot\t_\t_
2-3\tcan't\t_\t_\t_\t_\t_\t_\t_\t_
2\tca\tcan\tAUX\tMD\t_\t1\tx\t_\t_
3\tn't\tnot\tPART\tRB\t_\t1\tx\t_\t_
3.1\tgone\t_\t_\t_\t_\t_\t_\t_\t_
4\tgo\tgo\tVERB\t_\t_\t1\tx\t_\tSpaceAfter=No
5\t.\t.\tPUNCT\t.\t_\t1\tx\t_\t_

1\t#\t#\tSYM\tNN\t_\t0\troot\t_\t_
"""


def as_json(docs):
    return [
        {
            "tokens": [token.text for token in sent],
            "entities": [[e.start - sent.start, e.end - sent.start, e.label_] for e in sent.ents],
        }
        for doc in docs
        for sent in doc.sents
    ]


def expected_in(folder):
    return json.loads((folder / "expected.json").read_bytes())


def read(tmp_path, content, task="ner", **options):
    (path := tmp_path / "data.txt").write_text(content, encoding="utf-8")
    return list(read_docs(path, NLP, ReadOptions(task, **options)))


@pytest.mark.parametrize("path", GOOD, ids=lambda path: path.name)
def test_convert_and_the_reader_give_the_expected_sentences(path, tmp_path):
    assert not ctxemb("convert", path, tmp_path / "out.spacy", "--task", "ner")
    converted = DocBin().from_disk(tmp_path / "out.spacy").get_docs(Vocab())
    assert as_json(converted) == expected_in(path.parent)
    for source in (path, tmp_path / "out.spacy"):
        examples = list(make_corpus(source)(spacy.blank("en")))
        assert as_json(example.reference for example in examples) == expected_in(path.parent)
        unlabelled = [{**sentence, "entities": []} for sentence in expected_in(path.parent)]
        assert as_json(example.predicted for example in examples) == unlabelled


@pytest.mark.parametrize("name, encoding", ENCODED)
def test_other_encodings_need_the_option(name, encoding, tmp_path):
    command = ["convert", CASES / "other-encodings" / name, tmp_path / "out.spacy"]
    message = ctxemb(*command)
    assert name in message and "--encoding" in message
    assert not ctxemb(*command, "--encoding", encoding)
    docs = DocBin().from_disk(tmp_path / "out.spacy").get_docs(Vocab())
    assert as_json(docs) == expected_in(CASES / "ner")


@pytest.mark.parametrize(
    "name, cause",
    [
        ("empty.conll", "empty"),
        ("missing-tag-line-4.conll", "line 4: the tag is missing"),
        ("unknown-prefix-line-5.conll", "line 5: unknown tag 'Q-LOC'"),
        ("absent.conll", "does not exist"),
    ],
)
def test_refused_files_leave_no_output(name, cause, tmp_path):
    message = ctxemb("convert", CASES / "refused" / name, tmp_path / "out.spacy")
    assert name in message and cause in message
    assert not list(tmp_path.iterdir())


def test_convert_never_overwrites_unasked(tmp_path):
    (output := tmp_path / "out.spacy").write_text("mine")
    assert "--force" in ctxemb("convert", GOOD[0], output)
    assert output.read_text() == "mine"
    assert not ctxemb("convert", GOOD[0], output, "--force")


@pytest.mark.parametrize(
    "content",
    [
        "Ada,B-PER\nB,I-PER\nran,O\n",
        'Token;Label\n"Ada";B-PER\nB;I-PER\nran;O\n;\n',
        "My corpus\n\nNER-Tag\tWord\nB-PER\tAda\nI-PER\tB\nO\tran\n",
        '"Ada"\t"B-PER"\n"B"\t"I-PER"\n"ran"\t"O"\n',
        "B-PER Ada\nI-PER B\nO ran\n",
        "Ada b-PER\rB e-PER\rran o\r",
        "Ada\tB-PER\tO\nB\tI-PER\tO\nran O O\n",
        "Ada\tB-PER\tcheck this\nB\tI-PER\nran\tO\n",
        "# source\nAda B-PER\n# a comment\nB I-PER\nran O\n",
    ],
)
def test_other_ways_to_save_the_same_sentence(content, tmp_path):
    assert as_json(read(tmp_path, content)) == [
        {"tokens": ["Ada", "B", "ran"], "entities": [[0, 2, "PER"]]}
    ]


@pytest.mark.parametrize(
    "content, cause",
    [
        ("a O\nNew York B-LOC\nb O\n", "line 2: 3 columns"),
        ("a NN O O\nNew York NNP B-NP B-LOC\nb NN O B-X\n", "line 2: 5 columns"),
        ("a O\n#tag Q-LOC\nb O\n", "line 2: unknown tag"),
        ("a\tO\n\tO\nb\tO\n", "line 2: the token is empty"),
        ("a NN\nb VB\n", "line 1: no column holds"),
    ],
)
def test_malformed_lines(content, cause, tmp_path):
    with pytest.raises(CtxembError, match=cause):
        read(tmp_path, content)


def test_choice_of_column(tmp_path):
    content = "Ada ada NNP B-NP B-PER\nran run VBD B-VP O\n# # # O O\n"
    assert labelled(read(tmp_path, content)[0].ents) == [("Ada", "PER")]
    assert labelled(read(tmp_path, content, column=4)[0].ents) == [("Ada", "NP"), ("ran", "VP")]
    assert [token.tag_ for token in read(tmp_path, content, "pos")[0]] == ["NNP", "VBD", "#"]
    with pytest.raises(CtxembError, match="columns 1 to 5"):
        read(tmp_path, content, column=6)


def test_a_row_of_data_that_looks_like_a_header(tmp_path):
    (doc,) = read(tmp_path, "The DT\ntext POS\nis VBZ\n's POS\n", "pos")
    assert len(doc) == 4


def test_documents_in_a_spacy_file_are_split_unless_a_span_would_be_cut(tmp_path):
    words, starts = list("abcd"), [True, False, True, False]
    tags = (["B-X", "I-X", "O", "B-Y"], ["O", "B-X", "I-X", "O"])
    docs = [spacy.tokens.Doc(Vocab(), words, sent_starts=starts, ents=ents) for ents in tags]
    DocBin(docs=docs).to_disk(tmp_path / "a.spacy")
    examples = make_corpus(tmp_path / "a.spacy", split_documents=True)(spacy.blank("en"))
    found = [(len(eg.reference), labelled(eg.reference.ents)) for eg in examples]
    assert found == [(2, [("a b", "X")]), (2, [("d", "Y")]), (4, [("b c", "X")])]


def test_a_dash_is_missing_annotation(tmp_path):
    assert [t.ent_iob_ for t in read(tmp_path, "a -\nb B-X\nc O\nd -\ne -")[0]] == [
        "",
        "B",
        "O",
        "",
        "",
    ]


def test_conllu(tmp_path):
    doc, _ = read(tmp_path, CONLLU + "\n" + CONLLU, "pos")
    assert [sent.text for sent in doc.sents] == ["I can't go.", "#"]
    assert [token.tag_ for token in doc] == ["PRP", "MD", "RB", "", ".", "NN"]
    assert [token.pos_ for token in doc] == ["PRON", "AUX", "PART", "VERB", "PUNCT", "SYM"]
    assert len(read(tmp_path, CONLLU, "pos")) == 2
    example, _ = make_corpus(tmp_path / "data.txt", task="pos", gold_sentences=False)(
        spacy.blank("en")
    )
    assert not example.predicted.has_annotation("SENT_START")


@given(st.lists(st.sampled_from(["O", *(f"{p}-{label}" for p in "BIES" for label in "XY")])))
def test_spans_are_seqevals(tags):
    assert spans_from_tags(tags) == [(a, b + 1, label) for label, a, b in get_entities(tags)]


@given(
    st.lists(
        st.sampled_from([*'\n\n\t ,;"#-_1Oa\0', "B-X", "1-2", "token", "tag", "-DOCSTART-"]),
        max_size=30,
    ),
    st.sampled_from(["ner", "pos"]),
)
def test_any_text_gives_docs_or_our_error(tmp_path_factory, pieces, task):
    try:
        docs = read(tmp_path_factory.mktemp("fuzz"), "".join(pieces), task)
    except CtxembError as error:
        assert "data.txt" in str(error)
    else:
        assert docs and all(
            token.text in "".join(pieces).replace('""', '"') or '"' in pieces
            for doc in docs
            for token in doc
        )


@pytest.mark.parametrize(
    "name, token, tag",
    [
        ("wnut17/emerging.dev.conll", 0, 1),
        ("conll2000/test.txt", 0, 2),
        ("conll2002/ned.testa", 0, 2),
        ("germeval/NER-de-dev.tsv", 1, 2),
    ],
)
def test_real_corpora_give_seqevals_entities(data, name, token, tag):
    lines = [line.split() for line in (data / name).read_text(encoding="utf-8").splitlines()]
    rows = [
        row for row in lines if not row or (row[0] != "-DOCSTART-" and (not token or row[0] != "#"))
    ]
    expected = [
        (" ".join(row[token] for row in rows[first : last + 1]), label)
        for label, first, last in get_entities([row[tag] if row else "O" for row in rows])
    ]
    docs = list(read_docs(data / name, NLP, ReadOptions("ner", tag + 1)))
    assert [entity for doc in docs for entity in labelled(doc.ents)] == expected
    assert sum(map(len, docs)) == sum(map(bool, rows))


def test_real_conllu_gives_back_its_text(data):
    path = data / "ewt" / "en_ewt-ud-dev.conllu"
    lines = path.read_text(encoding="utf-8").split("\n")
    expected = [line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")]
    docs = read_docs(path, NLP, ReadOptions("pos", split_documents=True))
    assert [doc.text.split() for doc in docs] == [text.split() for text in expected]


@pytest.mark.parametrize(
    "content",
    [
        'sentence_id,words,labels\n0,"""",O\n0,",",O\n0,Ann,B-PER\n1,Bob,I-PER\n1,left,O\n',
        'Sentence #,Word,Tag\nSentence: 1,"""",O\n,",",O\n,Ann,B-PER\n'
        "Sentence: 2,Bob,I-PER\n,left,O\n",
        's1\t"\tO\ns1\t,\tO\ns1\tAnn\tB-PER\ns2\tBob\tI-PER\ns2\tleft\tO\n',
        '""""\tO\n","\tO\nAnn\tB-PER\n\t\nBob\tI-PER\nleft\tO\n',
    ],
)
def test_tables_from_pandas_and_excel(content, tmp_path):
    (path := tmp_path / "a.txt").write_text(content)
    docs = list(read_docs(path, NLP, ReadOptions("ner")))
    assert [(doc.text, doc.ents[0].text) for doc in docs] == [
        ('" , Ann', "Ann"),
        ("Bob left", "Bob"),
    ]


def test_range_rows_need_no_tag_column(tmp_path):
    rest = "\t_\t_\t_\t_\t_\t_\t_\t_"
    rows = [f"1-2\tim{rest}", f"1\tin{rest}\tO", f"2\tdem{rest}\tO", f"3\tHarz{rest}\tB-LOC"]
    (path := tmp_path / "a.conllu").write_text("\n".join(rows))
    (doc,) = read_docs(path, NLP, ReadOptions("ner"))
    assert labelled(doc.ents) == [("Harz", "LOC")]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read_whole(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    content = (CASES / "ner" / "iob2.conll").read_bytes()
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert not ctxemb("convert", pipe, tmp_path / "a.spacy", "--task=ner")
    docs = DocBin().from_disk(tmp_path / "a.spacy").get_docs(Vocab())
    assert as_json(docs) == expected_in(CASES / "ner")


def test_convert_keeps_a_stored_input_of_a_folder(tmp_path):
    (source := tmp_path / "a.txt").write_text("Ada B-PER\n")
    for name in "ab":
        assert not ctxemb("convert", source, tmp_path / f"{name}.spacy", "--task=ner")
    message = ctxemb("convert", tmp_path, tmp_path / "a.spacy", "--task=ner", "--force")
    assert "would delete" in message
