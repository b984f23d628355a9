"""What the readers infer, what they ask about, and the options that settle it."""

import pytest

from spacy_ctxemb import CtxembError, CtxembWarning

from ..helpers import ctxemb
from .helpers import ENTITIES, classes, entities, read, tags, write

pytestmark = pytest.mark.filterwarnings("error::spacy_ctxemb.CtxembWarning")


def test_convert_shows_how_it_read_the_file(tmp_path, capsys):
    content = "Satz;Lemma;Wort;Klasse\n1;mira;Mira;B-PER\n1;holt;Holt;I-PER\n2;oslo;Oslo;B-LOC\n"
    path = write(tmp_path, "a.csv", content)
    options = ["--column", "klasse", "--text-column", "3", "--sentence-column", "Satz"]
    assert not ctxemb("convert", path, tmp_path / "a.spacy", "--format", "columns", *options)
    assert capsys.readouterr().out.splitlines()[1:5] == [
        f"Read {path} as columns: tokens from column 3 (Wort), tags from column 4 (Klasse), "
        "sentences by column 1 (Satz).",
        f'For example, {path}, line 2: "Mira Holt" has Mira Holt (PER).',
        "        1  PER",
        "        1  LOC",
    ]


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"column": "mood"}, "--column mood is not one of its columns.* 1 to 2: text, label"),
        ({"text_column": 3}, "--text-column 3 is not one"),
        ({"format": "brat"}, "--format is one of .*table"),
        ({"format": "folders"}, "must hold a folder for each class"),
    ],
)
def test_an_option_that_does_not_fit(settings, cause, tmp_path):
    with pytest.raises(CtxembError, match=cause):
        read(write(tmp_path, "a.csv", "text,label\nFine,pos\n"), "textcat", **settings)


@pytest.mark.parametrize(
    "line",
    [
        "{text};{label}",
        "{label};{text}",
        "{text}, {label}",
        "{label} ||| {text}",
        "{text}@{label}",
        "{text} {label}",
    ],
)
def test_a_label_at_either_end_of_a_line(line, tmp_path):
    rows = [(f"w{n} was so; very, good w{n}", "ab"[n % 2]) for n in range(20)]
    content = "".join(line.format(text=text, label=label) + "\n" for text, label in rows)
    docs, _ = read(write(tmp_path, "a.txt", content), "textcat")
    assert classes(docs) == [(text, [label]) for text, label in rows]


@pytest.mark.parametrize("ending", [";", "."], ids=["every cell ended", "a slip"])
def test_an_odd_ending_does_not_make_the_first_word_the_label(ending, tmp_path):
    lines = ["i feel low;sad", "we won;joy"] * 10 + ["i cried;bad"]
    ended = [line + ending * (ending == ";" or "bad" in line) for line in lines]
    docs, _ = read(write(tmp_path, "a.txt", "\n".join(ended)), "textcat")
    assert classes(docs)[0] == ("i feel low", ["sad"])


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.txt", "i feel low;sad;en\nwe won;joy;de\n" * 3),
        ("a.jsonl", [{"text": "Fine", "category": "books", "sentiment": "pos"}]),
    ],
)
def test_two_columns_that_could_be_the_labels(name, content, tmp_path):
    with pytest.raises(CtxembError, match=r"(column 2.*column 3|category.*sentiment).*--column"):
        read(write(tmp_path, name, content), "textcat")


def test_two_readings_of_lines_are_both_shown(tmp_path):
    path = write(tmp_path, "a.txt", "i feel low sad\nwe won joy\n" * 5)
    both = r"\(i, we\) or end them \(joy, sad\).*--format label-last"
    with pytest.warns(CtxembWarning, match=both):
        read(path, "textcat")
    with pytest.raises(CtxembError, match=r"end them \(joy, sad\)\. Pass --format label-first"):
        read(write(tmp_path, "b.txt", "i feel low, sad\nwe won, joy\n" * 5), "textcat")
    assert classes(read(path, "textcat", format="label-last")[0])[0] == ("i feel low", ["sad"])


def test_a_nested_column_gives_way_to_the_outer_one(tmp_path):
    content = "Mira B-PER O\nHolt I-PER O\nin O O\nOslo B-LOC O\n\n" * 2 + "Bank B-ORG B-LOC\n"
    with pytest.warns(CtxembWarning, match="using column 2, with 5 spans.*column 3, with 1 spans"):
        assert entities(read(write(tmp_path, "a.txt", content))[0])[:2] == ENTITIES


@pytest.mark.parametrize(
    "content",
    [
        "Mira PER-B\nHolt PER-I\nin O\nOslo LOC-B\n",
        "Mira B-PER#B-first\nHolt I-PER#B-last\nin O\nOslo B-LOC\n",
        "Mira\tB-PER\nHolt\tI-PER\nin\t_\nOslo\tB-LOC\n",
        "Mira|B-PER\nHolt|I-PER\nin|O\nOslo|B-LOC\n",
        "# global.columns = NE FORM\nB-PER\tMira\nI-PER\tHolt\nO\tin\nB-LOC\tOslo\n",
        '<doc id="1">\n<s>\nMira\tB-PER\n<g/>\nHolt\tI-PER\n</s>\n<s>\nOslo\tB-LOC\n</s>\n</doc>\n',
        "1 Mira B-PER\n2 Holt I-PER\n1 Oslo I-LOC\n",
        "d1 1 Mira B-PER\nd1 1 Holt I-PER\nd1 1 ran O\nd1 2 to O\nd1 2 Oslo B-LOC\nd1 2 . O\n",
    ],
)
def test_other_column_files(content, tmp_path):
    assert entities(read(write(tmp_path, "a.txt", content))[0]) == ENTITIES


@pytest.mark.parametrize(
    "joined, inner",
    [
        ("B-ORG I-ORG#B-ORG I-ORG", "ORG"),
        ("B-ORG S-ORG#I-ORG E-ORG", "ORG"),
        ("B-ORG I-ORG#U-LOC L-ORG", "LOC"),
        ("B-ORG#O I-ORG#B-LOC I-ORG#O", "LOC"),
    ],
)
def test_joined_tags_keep_every_span(joined, inner, tmp_path):
    rows = zip(["The", "Oslo", "Bank", "shut"], [*joined.split(), "O"], strict=True)
    (doc,), _ = read(write(tmp_path, "a.txt", "\n".join(map(" ".join, rows))), "spancat")
    assert {(s.start, s.end, s.label_) for s in doc.spans["sc"]} == {(0, 3, "ORG"), (1, 2, inner)}


def test_a_dash_is_missing_annotation_for_nested_spans_too(tmp_path):
    docs, _ = read(write(tmp_path, "a.txt", "Mira B-PER\nin O\nOslo -\n"), "spancat")
    assert [token.ent_iob_ for token in docs[0]] == ["B", "O", ""]


def test_a_contraction_that_its_words_do_not_spell_is_one_token(tmp_path):
    rows = [
        "1 geht _ VERB VVFIN _ 0 root _ _",
        "2-3 zum _ _ _ _ _ _ _ _",
        "2 zu _ ADP APPR _ 4 case _ NE=O",
        "3 dem _ DET ART _ 4 det _ NE=B-LOC",
        "4 Harz _ PROPN NE _ 1 obl _ NE=I-LOC|SpaceAfter=No",
        "5 . _ PUNCT $. _ 3 punct _ _",
    ]
    path = write(tmp_path, "a.conllu", "\n".join(rows).replace(" ", "\t"))
    (doc,), _ = read(path, "pos")
    assert doc.text == "geht zum Harz." and tags([doc])[1] == ("zum", "APPR_ART")
    assert [token.head.text for token in doc] == ["geht", "Harz", "geht", "zum"]
    assert tags(read(path, "pos", column="UPOS")[0])[1] == ("zum", "ADP")
    assert entities(read(path)[0]) == [("zum Harz", "LOC")]


@pytest.mark.parametrize(
    "name, content, task, warning",
    [
        ("a.txt", "w B-X\n" + "w O\n" * 1000, "ner", "line 1: a sentence of 1,001 tokens"),
        ("a.csv", "text,label\nA very fine film,pos\n", "pos", "tokens are whole texts"),
        ("a.txt", "w O\nw O\n", "ner", "holds no spans"),
        ("a.txt", "w B-X\n\n" * 20, "ner", "every sentence is one token"),
        ("a.txt", "Wort Art\n" + "w NN\n" * 30, "pos", "no other row has the tag 'Art'"),
        ("a.csv", "text,label\n" + "".join(f"a,{n}\n" for n in range(20)), "textcat", "20 classes"),
        ("a.csv", "How was it then?,Mood\n" + "a b,x\nc d,y\n" * 5, "textcat", "label 'Mood'"),
        ("a.csv", 'text,label\n"Awful,neg\nfine,pos\n12",neg\nok,pos\n', "textcat", "another row"),
        ("a.csv", "text,label\n这部电影真的非常好看,pos\n", "textcat", "--lang zh"),
        ("a.csv", "first,second,label\nA b c,D e f,x\n", "textcat", "several columns hold prose"),
    ],
    ids=lambda value: value[:20],
)
def test_an_implausible_result_is_a_warning(name, content, task, warning, tmp_path):
    with pytest.warns(CtxembWarning, match=warning):
        read(write(tmp_path, name, content), task)


def test_folders_of_labelled_files_are_not_classes(tmp_path):
    for name in ("train/a.txt", "train/b.txt", "dev/a.txt", "dev/b.txt"):
        write(tmp_path, name, "".join(f"{n % 5} text {n}\n" for n in range(15)))
    assert read(tmp_path, "textcat")[1].labels.keys() == set("01234")
    assert read(tmp_path, "textcat", format="folders")[1].labels.keys() == {"train", "dev"}
