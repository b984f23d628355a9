"""The habits of each annotation tool, as its documentation and its source describe them."""

import json

import pytest

from spacy_ctxemb import CtxembError, CtxembWarning

from .helpers import ENTITIES, TEXT, classes, entities, missing, read, tags, write

pytestmark = pytest.mark.filterwarnings("error::spacy_ctxemb.CtxembWarning")
PER, LOC = (0, 9, "PER"), (18, 22, "LOC")


def value(start, end, label, text=TEXT):
    return {"start": start, "end": end, "text": text[start:end], "labels": [label]}


def annotation(*spans, **fields):
    results = [
        {"type": "labels", "from_name": "label", "to_name": "text", "value": value(*span)}
        for span in spans
    ]
    return {"result": results, "was_cancelled": False, **fields}


def choice(*labels, name="mood"):
    return {"result": [{"type": "choices", "from_name": name, "value": {"choices": list(labels)}}]}


def task(*annotations, text=TEXT, **data):
    return {"id": 1, "data": {"text": text, **data}, "annotations": list(annotations)}


def test_label_studio_reads_no_prediction_and_no_skipped_task(tmp_path):
    done = annotation(PER, LOC)
    done["result"].append({"type": "relation", "from_id": "a", "to_id": "b"})
    tasks = [
        task(annotation(was_cancelled=True), done),
        task() | {"predictions": [annotation(PER)]},
        task(annotation(), text="Nobody came."),
    ]
    docs, summary = read(write(tmp_path, "a.json", tasks))
    assert [doc.text for doc in docs] == [TEXT, "Nobody came."] and entities(docs) == ENTITIES
    assert summary.notes == {
        "annotations that were skipped or cancelled": 1,
        "tasks without an annotation, which were left out": 1,
        "relations, which were left out": 1,
    }
    with pytest.raises(CtxembError, match="no task has an annotation"):
        read(write(tmp_path, "b.json", tasks[1:2]))


def test_label_studios_annotators_vote(tmp_path):
    def voted(*annotations):
        docs, _ = read(write(tmp_path, "a.json", [task(*annotations)]))
        assert len(docs) == 1
        return entities(docs), missing(docs)

    both, one = annotation(PER, LOC), annotation(PER)
    assert voted(both, both) == (ENTITIES, [])
    assert voted(both, both, one | {"ground_truth": True}) == (ENTITIES[:1], [])
    with pytest.warns(CtxembWarning, match="1 texts whose annotations disagree .*record 1"):
        assert voted(both, one) == (ENTITIES[:1], ["Oslo"])
        assert voted(both, both, one) == (ENTITIES, [])
        assert voted(both, one, one) == (ENTITIES[:1], [])
        assert voted(both, annotation(PER, (18, 22, "ORG")), one) == (ENTITIES[:1], ["Oslo"])


def test_label_studios_choices(tmp_path):
    tasks = [task(choice("a"), choice("b"), choice("a"), text="x"), task(choice("b"), text="y")]
    with pytest.warns(CtxembWarning, match="disagree"):
        docs, _ = read(write(tmp_path, "a.json", tasks), "textcat")
    assert classes(docs) == [("x", ["a"]), ("y", ["b"])]
    two = {"result": choice("a")["result"] + choice("news", "sport", name="topic")["result"]}
    path = write(tmp_path, "b.json", [task(two)])
    with pytest.raises(CtxembError, match=r"mood, topic .* --column mood"):
        read(path, "textcat")
    assert classes(read(path, "textcat", column="topic")[0]) == [(TEXT, ["news", "sport"])]
    with pytest.raises(CtxembError, match="no annotation has Labels"):
        read(path)


def test_label_studio_finds_the_text_that_the_spans_quote(tmp_path):
    record = task(annotation(PER, LOC), text="A title that is not the text", story=TEXT)
    assert entities(read(write(tmp_path, "a.json", [record]))[0]) == ENTITIES


def test_label_studios_cloud_storage_has_a_file_for_each_annotation(tmp_path):
    for name in ("1", "2"):
        write(tmp_path, name, annotation(PER, LOC) | {"task": {"id": 7, "data": {"text": TEXT}}})
    assert entities(read(tmp_path)[0]) == ENTITIES


def test_label_studios_flat_exports(tmp_path):
    several = json.dumps({"choices": ["a", "b"]}).replace('"', '""')
    content = (
        '"annotation_id","annotator","id","lead_time","mood","story"\n'
        f'1,"x",1,2.5,"a","A fine film"\n2,"y",1,3.5,"a","A fine film"\n'
        f'3,"x",2,1.0,"{several}","So and so"\n"","",3,"","","Not seen yet"\n'
    )
    docs, summary = read(write(tmp_path, "a.csv", content), "textcat")
    assert classes(docs) == [("A fine film", ["a"]), ("So and so", ["a", "b"])]
    assert summary.notes["tasks without an annotation, which were left out"] == 1
    rows = [{"id": 1, "ner": "Nobody came.", "annotation_id": 1, "annotator": 1}] * 201
    rows.append({**rows[0], "id": 2, "ner": TEXT, "tag": [value(*PER), value(*LOC)]})
    docs, _ = read(write(tmp_path, "b.json", rows))
    assert len(docs) == 2 and entities(docs) == ENTITIES


def test_a_flat_export_may_hold_an_imported_label_beside_the_choice():
    rows = [
        {
            "id": n,
            "annotation_id": n,
            "annotator": 1,
            "text": "a b",
            "label": "x",
            "mood": "pq"[n % 2],
        }
        for n in range(4)
    ]
    with pytest.raises(CtxembError, match=r"each of label, mood could be.*--column"):
        read(rows, "textcat")
    assert read(rows, "textcat", column="mood")[1].labels == {"p": 2, "q": 2}


def test_one_span_for_each_token_gives_tags(tmp_path):
    spans = [[0, 4, "NNP"], [10, 17, "VBD"]]
    docs, _ = read(write(tmp_path, "a.jsonl", [{"text": TEXT, "label": spans}]), "pos")
    assert tags(docs)[:3] == [("Mira", "NNP"), ("Holt", ""), ("visited", "VBD")]


def prodigy(*spans, **fields):
    marked = [dict(zip(("start", "end", "label"), span, strict=True)) for span in spans]
    return {"text": TEXT, "_input_hash": 1, "answer": "accept", "spans": marked, **fields}


def test_prodigys_passes_are_joined_across_files_and_relations_counted(tmp_path):
    write(tmp_path, "a.jsonl", [prodigy(PER, relations=[{"head": 0, "child": 3}])])
    write(tmp_path, "b.jsonl", [prodigy(LOC)])
    docs, summary = read(tmp_path)
    assert len(docs) == 1 and entities(docs) == ENTITIES
    assert "1 relations, which were left out" in str(summary)
    write(tmp_path, "c.jsonl", [prodigy((18, 22, "ORG"))])
    with pytest.warns(CtxembWarning, match="disagree"):
        docs, _ = read(tmp_path)
    assert entities(docs) == ENTITIES[:1] and missing(docs) == ["Oslo"]


@pytest.mark.parametrize(
    "text, offsets, note",
    [
        ("🎉🎉 Mira won", (5, 9), "in UTF-16 units"),
        ("Für Zoë: Mira won", (11, 15), "in UTF-8 bytes"),
        ("a\r\nb\r\nMira won", (4, 8), "without carriage returns"),
        ("Then Mira won", (5, 8), "with the end included"),
    ],
)
def test_a_spans_own_text_shows_how_offsets_are_counted(text, offsets, note):
    span = {"start": offsets[0], "end": offsets[1], "label": "PER", "text": "Mira"}
    docs, summary = read([{"text": text, "spans": [span]}])
    assert entities(docs) == [("Mira", "PER")] and note in str(summary)


def test_white_space_after_a_quote_does_not_move_its_span():
    spans = [[0, 9, "PER", "Mira Holt "], [18, 22, "LOC", "Oslo "]]
    assert entities(read([{"text": TEXT, "spans": spans}])[0]) == ENTITIES


def test_a_span_whose_text_stands_elsewhere_is_not_learned():
    spans = [PER, {"start": 10, "end": 17, "label": "LOC", "text": "Oslo"}]
    with pytest.warns(CtxembWarning, match="text stands elsewhere"):
        docs, _ = read([{"text": TEXT, "spans": spans}])
    assert entities(docs) == ENTITIES[:1] and missing(docs) == ["visited"]


def test_without_quotes_the_whole_file_decides_on_utf16():
    unclear = {"text": "🎉🎉🎉🎉🎉 Mira wins again", "label": [[11, 15, "PER"]]}
    clear = {"text": "🎉 Oslo it is", "label": [[3, 7, "LOC"]]}
    assert entities(read([unclear, clear])[0]) == [("Mira", "PER"), ("Oslo", "LOC")]
    assert entities(read([unclear | {"offsets": "utf-16"}])[0]) == [("Mira", "PER")]
    assert entities(read([unclear], format="records")[0]) == [("wins", "PER")]
    assert entities(read([unclear], format="doccano")[0]) == [("Mira", "PER")]
    with pytest.raises(CtxembError, match=r"could be 'wins', or .* 'Mira'.*--format records"):
        read([unclear])


@pytest.mark.parametrize("starts, word", [([0, 11, 16], "Mira"), ([0, 6, 11], "wins")])
def test_prodigys_tokens_show_how_offsets_are_counted(starts, word):
    words = ["🎉🎉🎉🎉🎉", "Mira", "wins"]
    tokens = [{"text": text, "start": start} for text, start in zip(words, starts, strict=True)]
    record = prodigy((11, 15, "X"), text=" ".join(words), tokens=tokens)
    assert entities(read([record])[0]) == [(word, "X")]


def test_doccanos_users_and_texts_that_nobody_labelled(tmp_path):
    def export(user, *labels):
        records = [
            {"id": n, "text": f"t{n}", "label": x, "Comments": []} for n, x in enumerate(labels)
        ]
        write(tmp_path, f"{user}.jsonl", records)

    export("ada", ["a"], [], [])
    export("bob", ["a"], ["b"], [])
    with pytest.warns(CtxembWarning, match="1 texts without a label"):
        docs, _ = read(tmp_path, "textcat")
    assert classes(docs) == [("t0", ["a"]), ("t1", ["b"])]


def test_brat(tmp_path):
    write(tmp_path, "a.txt", "Title\r\nMira\r\nHolt saw North and South America.\r\n")
    lines = ["T1\tPER 7 11;13 17\tMira Holt", "T2\tLOC 22 27;38 45\tNorth America"]
    lines += ["T3\tLOC 32 45\tSouth America", "E1\tSee:T1", "A1\tNegated E1", "*\tEquiv T2 T3"]
    write(tmp_path, "a.ann", "\n".join(lines))
    for name, content in [("b.txt", "None here."), ("b.ann", ""), ("c.txt", "Never opened.")]:
        write(tmp_path, name, content)
    docs, summary = read(tmp_path)
    assert entities(docs) == [("Mira\r\nHolt", "PER"), ("South America", "LOC")]
    assert missing(docs) == ["North"] and docs[1].text == "None here." and len(docs) == 2
    for note in (
        "spans in several pieces",
        "events",
        "attributes",
        "relations",
        "texts without an",
    ):
        assert f"\n1 {note}" in str(summary)
    assert entities(read(tmp_path / "a.txt")[0]) == entities(docs)
    write(tmp_path, "b.ann", "\nT1\tPER 0 99\tNone")
    with pytest.raises(CtxembError, match=r"b\.ann, line 2: the span 0 to 99"):
        read(tmp_path)
    (tmp_path / "b.txt").unlink()
    with pytest.raises(CtxembError, match="needs its text beside it"):
        read(tmp_path)


WEBANNO = r"""#FORMAT=WebAnno TSV 3.3
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue|coarseValue
#T_SP=webanno.custom.Name|kind
#T_RL=webanno.custom.Link|label|BT_webanno.custom.Name


#Sentence.id=s1
#Text=😊 Oslo Bank a\_b Nordics
1-1 0-2 😊 SYM * _ _ _
1-2 3-7 Oslo NNP * BIG\_ORG[1]|LOC[2] _ _
1-3 8-12 Bank NNP * BIG\_ORG[1] in 1-2[2_1]
1-4 13-16 a\_b NN * * _ _
1-5 17-24 Nordics NNS * _ _ _
1-5.1 17-21 Nord _ _ LOC _ _

#Text=Mira.
2-1 25-29 Mira NNP * PER _ _
2-2 29-30 . . * _ _ _
"""
WEBANNO = "\n".join(x.replace(" ", "\t") if x[:1].isdigit() else x for x in WEBANNO.split("\n"))


def test_webanno(tmp_path):
    path = write(tmp_path, "a.tsv", WEBANNO)
    with pytest.warns(CtxembWarning, match="cut a token|overlap"):
        docs, summary = read(path)
        nested = read(path, "spancat")[0][0]
    assert [doc.text for doc in docs] == ["😊 Oslo Bank a_b Nordics", "Mira."]
    assert entities(docs) == [("Oslo Bank", "BIG_ORG"), ("Mira", "PER")]
    assert missing(docs) == ["a_b", "Nordics"] and "layer Link" in str(summary)
    assert [span.text for span in nested.spans["sc"]] == ["Oslo Bank", "Oslo"]
    assert tags(read(path, "pos")[0])[-2:] == [("Mira", "NNP"), (".", ".")]


def test_webanno_asks_which_of_two_features_is_meant(tmp_path):
    content = "#FORMAT=WebAnno TSV 3.2\n#T_SP=x.Name|kind|sure\n\n\n1-1\t0-4\tMira\tPER\tyes\t\n"
    with pytest.raises(CtxembError, match=r"Name.kind, Name.sure .* --column Name.kind"):
        read(path := write(tmp_path, "a.tsv", content))
    for column in ("kind", "Name.kind", 4):
        assert entities(read(path, column=column)[0]) == [("Mira", "PER")]


def test_a_webanno_project_has_a_file_for_each_annotator(tmp_path):
    content = "#FORMAT=WebAnno TSV 3.3\n#T_SP=x.NamedEntity|value\n\n\n1-1\t0-4\tMira\t{}\t\n"
    for user, cell in [("ada", "PER"), ("bob", "PER"), ("INITIAL_CAS", "_")]:
        write(tmp_path, f"a.txt/{user}.tsv", content.format(cell))
    docs, _ = read(tmp_path)
    assert len(docs) == 1 and entities(docs) == [("Mira", "PER")]


def test_pubtator(tmp_path):
    content = "7|t|Mira Holt\n7|a|visited Oslo.\n7\t18\t22\tOslo\tLOC\n7\tCID\tD1\tD2\n"
    docs, summary = read(write(tmp_path, "a.txt", content + "8|t|A | B\n8|a|\n"))
    assert [doc.text for doc in docs] == [TEXT, "A | B"] and entities(docs) == ENTITIES[1:]
    assert summary.notes == {"relations, which were left out": 1}
    with pytest.raises(CtxembError, match="line 5: a row must begin with the id"):
        read(write(tmp_path, "a.txt", content + "8\t0\t4\tMira\tPER\n"))


def test_dataturks(tmp_path):
    spans = [
        {"label": ["PER"], "points": [{"start": 0, "end": 9, "text": "Mira Holt "}]},
        {"label": [], "points": [{"start": 18, "end": 21, "text": "Oslo"}]},
    ]
    records = [{"content": "Skipped", "annotation": None}, {"content": TEXT, "annotation": spans}]
    docs, _ = read(write(tmp_path, "a.jsonl", records))
    assert len(docs) == 1 and entities(docs) == ENTITIES[:1] and missing(docs) == ["Oslo"]
    record = {"content": "Fine", "annotation": {"labels": ["pos"], "note": ""}}
    assert classes(read([record], "textcat")[0]) == [("Fine", ["pos"])]


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.py", f"TRAIN_DATA = [\n    ({TEXT!r}, {{'entities': [{PER}, {LOC}]}}),\n]\n"),
        ("a.jsonl", [[TEXT, {"entities": [PER, LOC]}], None]),
        ("a.csv", f'text,ents\n{TEXT},"[{PER}, {LOC}]"\n'),
        ("a.csv", f"text,annotation\n{TEXT},\"{{'entities': [{PER}, {LOC}]}}\"\n"),
        ("a.json", {"text": {"0": TEXT}, "spans": {"0": [PER, LOC]}}),
        ("a.json", {"version": 1, "examples": [{"body": TEXT, "mentions": [PER, LOC]}]}),
        (
            "a.jsonl",
            [{"text": TEXT, "ents": {"start": [0, 18], "end": [9, 22], "type": ["PER", "LOC"]}}],
        ),
        ("a.csv", "text,labels\nMira Holt visited Oslo .,B-PER I-PER O B-LOC O\n"),
        ("a.csv", "tokens,ner\n['Mira' 'Holt' 'in' 'Oslo'],['B-PER' 'I-PER' 'O' 'B-LOC']\n"),
        (
            "a.json",
            {"classes": [{"name": "PER"}], "annotations": [[TEXT, {"entities": [PER, LOC]}]]},
        ),
        (
            "a.jsonl",
            [{"text": TEXT, "tokens": ["a", "b"], "lemmas": ["a", "b"], "ents": [PER, LOC]}],
        ),
        ("a.iob", "Mira|NNP|B-PER Holt|NNP|I-PER in|IN|O Oslo|NNP|B-LOC\n"),
    ],
)
def test_other_ways_to_write_the_same_entities(name, content, tmp_path):
    assert entities(read(write(tmp_path, name, content))[0]) == ENTITIES


def test_numbered_tags_need_their_names(tmp_path):
    record = {"tokens": ["Mira", "", "ran"], "pos_tags": [5, 5, 6], "ner_tags": [1, 0, -100]}
    path = write(tmp_path, "train.jsonl", [record])
    with pytest.raises(CtxembError, match=r"ner_tags are numbers.*label.json"):
        read(path)
    write(tmp_path, "label.json", {"O": 0, "B-PER": 1})
    docs, summary = read(tmp_path)
    assert entities(docs) == [("Mira", "PER")] and missing(docs) == ["ran"]
    assert "1 empty tokens" in str(summary)
    with pytest.raises(CtxembError, match="line 1: 3 tokens, and 1 tags"):
        read(write(tmp_path, "train.jsonl", [record | {"ner_tags": [1]}]))
