"""What the readers infer, what they ask about, and the options that settle it."""

import pytest

from spacy_ctxemb import CtxembError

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
    with pytest.raises(CtxembError, match=both):
        read(path, "textcat")
    with pytest.raises(CtxembError, match=r"end them \(joy, sad\)\. Pass --format label-first"):
        read(write(tmp_path, "b.txt", "i feel low, sad\nwe won, joy\n" * 5), "textcat")
    assert classes(read(path, "textcat", format="label-last")[0])[0] == ("i feel low", ["sad"])


def test_a_nested_column_gives_way_to_the_outer_one(tmp_path):
    content = "Mira B-PER O\nHolt I-PER O\nin O O\nOslo B-LOC O\n\n" * 2 + "Bank B-ORG B-LOC\n"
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


def rows(header, line, count=12):
    """A table whose texts differ, and whose labels recur."""
    labels = ["bill", "ship", "back"]
    cells = [
        (f"my order number {n} is late", labels[n % 3], n, n % 2, labels[n % 2])
        for n in range(count)
    ]
    return header + "".join(f"\n{line}".format(*each) for each in cells) + "\n"


TAGGED = (
    "Mira{0}B-PER{1}\nHolt{0}I-PER{1}\nsings{0}O{1}\nOslo{0}B-LOC{2}\nnaps{0}O{2}\nnow{0}O{2}\n"
)
UNSEEN = [{"id": n, "text": f"Mira {n}", "label": [[0, 4, "PER"]] * (n >= 9)} for n in range(20)]
# The file, its task, what the error says, and the settings that then read it.
TWO_READINGS = {
    "a correction": (
        "a.csv",
        rows("text,label,checked", "{0},{1},{4}"),
        "textcat",
        r"\(label\).*\(checked\).*--column checked",
        {"column": "checked"},
    ),
    "a correction in records": (
        "a.jsonl",
        [{"text": "a", "label": n % 2, "true_label": 1} for n in range(4)],
        "textcat",
        "under label or under true_label",
        {"column": "label"},
    ),
    "two names of texts": (
        "a.csv",
        rows("review,comment,label", "{0},{0} too,{1}"),
        "textcat",
        r"\(review\).*\(comment\).*--text-column",
        {"text_column": 1},
    ),
    "no name of texts": (
        "a.csv",
        rows("a,b,label", "{0},{0} {0} {0} {0},{1}"),
        "textcat",
        r"\(a\).*\(b\).*--text-column",
        {"text_column": "a"},
    ),
    "flags and a class": (
        "a.csv",
        rows("text,a,b,team", "{0},{3},1,{1}"),
        "textcat",
        r"\(team\).*a, b.*--multilabel",
        {"column": "a,b"},
    ),
    "a path of classes": (
        "a.csv",
        rows("text,label", "{0},{1}|x{3}"),
        "textcat",
        "one label, or several",
        {"multilabel": False},
    ),
    "unknown header": (
        "a.csv",
        rows("Frase,Tipo", "{0},{1}", 6),
        "textcat",
        "line 1: .*header or an example.*'Tipo'",
        {"column": "Tipo"},
    ),
    "a second header": (
        "a.csv",
        rows("text,label\nWhat is wrong?,Who should see it?", "{0},{1}"),
        "textcat",
        "line 2: .*header or an example",
        {"format": "table"},
    ),
    "a header over lines": (
        "a.txt",
        rows("Kind Words", "{1} {0}{2}"),
        "textcat",
        "line 1: .*header or an example",
        {"format": "label-first"},
    ),
    "a header over tags": (
        "a.txt",
        "Wort Art\n" + "w NN\n" * 30,
        "pos",
        "line 1: .*header or an example",
        {"column": "Art"},
    ),
    "a header over pairs": (
        "a.csv",
        rows("Eins,Zwei,Art", "{0},{0},{1}"),
        "pair",
        "--text-column a,b",
        {"text_column": "Eins,Zwei"},
    ),
    "grades": (
        "a.csv",
        rows("text;label", "{0};{3},5"),
        "textcat",
        "graded scores, such as 0,5",
        {"format": "table"},
    ),
    "ids as labels": (
        "a.csv",
        rows("text,label", "{0},{2}"),
        "textcat",
        "12 classes for 12 texts",
        {"column": "label"},
    ),
    "a slip": (
        "a.txt",
        "pos a\nPos. b\n",
        "textcat",
        r"'Pos\.' and 'pos' could be two",
        {"format": "label-first"},
    ),
    "a slip in a tag": (
        "a.txt",
        "a B-PER\nb B-Per\n",
        "ner",
        "'PER' and 'Per' could be two",
        {"format": "columns"},
    ),
    "stray quotes": (
        "a.csv",
        'text,label\n"Awful,neg\nfine,pos\n12",neg\nok,pos\n',
        "textcat",
        "line 2: .*up to line 4",
        {"format": "table"},
    ),
    "stray quotes after labels": (
        "a.csv",
        'label;text\nneg;"Awful\npos;12"\npos;ok\n',
        "textcat",
        "line 2: .*up to line 3",
        {"format": "table"},
    ),
    "stray quotes in questions": (
        "a.csv",
        'question,context,answer\n"Who,Ada ran,Ada\nWhy 3",Bo is,Bo\n',
        "qa",
        "line 2: .*up to line 3",
        {"format": "squad"},
    ),
    "two labels of a pair": (
        "a.csv",
        rows("text1,text2,topic,sentiment", "{0},{0},{1},{3}"),
        "pair",
        r"\(topic\).*\(sentiment\)",
        {"column": "topic"},
    ),
    "no spaces": (
        "a.csv",
        "text,label\n这部电影真的非常好看,pos\n",
        "textcat",
        "--lang zh",
        {"format": "table"},
    ),
    "texts as tokens": (
        "a.csv",
        "text,label\nA very fine film,pos\n",
        "pos",
        "tokens are whole texts",
        {"format": "columns"},
    ),
    "one token each": (
        "a.txt",
        "w B-X\n\n" * 20,
        "ner",
        "every sentence is one token",
        {"format": "columns"},
    ),
    "fewer predictions": (
        "a.txt",
        "a B-X B-X\nb O O\n" + "c O B-X\n" * 3,
        "ner",
        "column 2.*column 3.*--column 2",
        {"column": 2},
    ),
    "two parts of speech": (
        "a.txt",
        "a NN NN\nb VB NN\n",
        "pos",
        "column 2.*column 3.*--column 2",
        {"column": 2},
    ),
    "tags before tokens": (
        "a.txt",
        "".join(f"{t} {w} B-X\n" for t, w in zip("NVNVN", "abcde", strict=True)),
        "ner",
        "tokens could be column 1.*column 2",
        {"text_column": 2},
    ),
    "a speaker": (
        "a.tsv",
        TAGGED.format("\t", "\tA", "\tB") * 2,
        "ner",
        "column 3.*--sentence-column 3",
        {"sentence_column": 3},
    ),
    "a stray blank row": (
        "a.tsv",
        TAGGED.format("\t", "\t7", "\t8").replace("sings", "\nsings"),
        "ner",
        "column 3.*--sentence-column 3",
        {"sentence_column": 3},
    ),
    "a remark": (
        "a.txt",
        "Mira B-PER Q42\nsings O\n",
        "ner",
        "line 1: .*'B-PER Q42', or B-PER",
        {"column": 2},
    ),
    "two lists of spans": (
        "a.jsonl",
        [{"text": "Mira Holt", "spans": [[0, 4, "X"]], "entities": [[0, 9, "X"]]}],
        "ner",
        "under spans or under entities",
        {"column": "spans"},
    ),
    "two lists of tags": (
        "a.jsonl",
        [{"tokens": ["a", "b"], "tags": ["O", "B-X"], "labels": ["B-X", "O"]}],
        "ner",
        "tags, labels.*--column",
        {"column": "tags"},
    ),
    "ends that are included": (
        "a.jsonl",
        [{"text": "Mira ran", "label": [[0, 3, "X"]]}] * 3,
        "ner",
        "most spans cut a token",
        None,
    ),
    "newest first": ("a.jsonl", UNSEEN, "ner", "line 1: from here, 9 texts", {"format": "records"}),
    "two columns of mentions": (
        "a.txt",
        "Ada (1) (1)\nshe (1) -\n",
        "coref",
        "column 2.*column 3.*--column 2",
        {"column": 2},
    ),
    "an unquoted question": (
        "a.csv",
        "question,context,answer\nWho,Ada, too,Ada\n",
        "qa",
        "line 2: 4 columns",
        None,
    ),
}


@pytest.mark.parametrize("case", TWO_READINGS)
def test_two_readings_stop_the_reader_until_an_option_settles_it(case, tmp_path):
    name, content, task, cause, settings = TWO_READINGS[case]
    with pytest.raises(CtxembError, match=f"{name}.*{cause}"):
        read(path := write(tmp_path, name, content), task)
    if settings:
        docs, summary = read(path, task, **settings)
        assert docs and summary.labels
        assert ("Read as it stands" in str(summary)) == ("format" in settings)


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.csv", rows("text,label,predicted", "{0},{1},{4}")),
        ("a.csv", rows("text,label,gold_label", "{0},{4},{1}")),
        ("a.csv", rows("text,label,is_member,was_escalated", "{0},{1},{3},1")),
        ("a.csv", rows("text,notes,label", "{0},{0} {0} {0},{1}")),
        ("a.csv", rows("when,who,complaint,label", "2024-01-{2} 10:00,Ada Lee{2},{0},{1}")),
        ("a.csv", rows("Texto;Etiqueta", "{0};{1}")),
        ("a.csv", rows("text,label,note", '{0},{1},"Hi Tom,\nsee {2}, please"')),
        (
            "a.json",
            {
                k: [f"my order number {n} is late" for n in range(i, 12, 3)]
                for i, k in enumerate(["bill", "ship", "back"])
            },
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_convention_decides(name, content, tmp_path):
    expected = [
        (f"my order number {n} is late", [["bill", "ship", "back"][n % 3]]) for n in range(12)
    ]
    assert sorted(classes(read(write(tmp_path, name, content), "textcat")[0])) == sorted(expected)


@pytest.mark.parametrize(
    "content",
    [
        TAGGED.format("\t", "\ts1", "\ts2") + "\n\n",
        "Ord\tTag\tMening\n" + TAGGED.format("\t", "\tfirst", "\tsecond"),
        "word\ttag\tprediction\tn\n" + TAGGED.format("\t", "\tB-X\t7", "\tO\t8"),
        "Lemma\tWort\tTag\tSatz\n"
        + "".join(
            f"x{line}\n"
            for line in (
                f"{n}\t{line}"
                for n, line in enumerate(TAGGED.format("\t", "\t1", "\t2").splitlines())
            )
        ),
    ],
)
def test_ids_are_known_by_their_runs(content, tmp_path):
    docs, _ = read(write(tmp_path, "a.tsv", content))
    assert [doc.text for doc in docs] == ["Mira Holt sings", "Oslo naps now"]
    assert entities(docs) == ENTITIES


def test_parts_of_speech_in_runs_are_no_ids(tmp_path):
    (doc,), _ = read(write(tmp_path, "a.txt", TAGGED.format(" ", " NN", " VB")))
    assert len(doc) == 6


def test_texts_without_spans_among_the_others_have_none():
    records = [{**record, "label": [[0, 4, "PER"]] * (record["id"] % 4 == 0)} for record in UNSEEN]
    assert len(read(records)[0]) == 20


def test_a_label_is_the_same_with_its_accents_apart():
    assert read([("a", "caf\u00e9"), ("b", "cafe\u0301")], "textcat")[1].labels == {"caf\u00e9": 2}


def test_a_very_long_sentence_is_counted(tmp_path):
    _, summary = read(write(tmp_path, "a.txt", "w B-X\n" + "w O\n" * 1000))
    assert summary.notes["documents with a sentence of 1,000 tokens or more"] == 1


def test_folders_of_labelled_files_are_not_classes(tmp_path):
    for name in ("train/a.txt", "train/b.txt", "dev/a.txt", "dev/b.txt"):
        write(tmp_path, name, "".join(f"{n % 5} text {n}\n" for n in range(15)))
    assert read(tmp_path, "textcat")[1].labels.keys() == set("01234")
    assert read(tmp_path, "textcat", format="folders")[1].labels.keys() == {"train", "dev"}
