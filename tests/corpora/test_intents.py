"""Intents with their slots, and the formats that chatbots keep them in."""

import json
from pathlib import Path

import pandas
import pytest
import spacy

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.corpora.annotations import INTENTS
from spacy_ctxemb.corpora.convert import convert
from spacy_ctxemb.corpora.corpus import make_corpus
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs

from .helpers import NLP, classes, entities, missing, read, write

pytestmark = pytest.mark.filterwarnings("error::spacy_ctxemb.CtxembWarning")
CASES = Path(__file__).with_name("cases") / "intents"
FILES = [n for n, e in json.loads((CASES / "expected.json").read_bytes()).items() if "labels" in e]
CLASSES = [("to Oslo", ["go"]), ("hi there", ["greet"])]
SLOTS = [("Oslo", "city")]
SPAN = {"start": 3, "end": 7, "label": "city"}


@pytest.mark.parametrize("name", FILES)
def test_each_task_takes_its_half(name):
    both, summary = read(CASES / name, "intent")
    assert all(doc.cats.keys() == {"book_trip", "greet"} for doc in both) and not missing(both)
    assert INTENTS.labels_of(both[1]) == ["book_trip", "city"]
    assert "2  city (slot)" in str(summary)
    spans, texts = read(CASES / name)[0], read(CASES / name, "textcat")[0]
    assert entities(spans) == entities(both) and not any(doc.cats for doc in spans)
    assert classes(texts) == classes(both) and not entities(texts)


def studio(text, intent, *spans):
    results = [{"from_name": "intent", "value": {"choices": [intent]}}]
    results += [{"from_name": "slot", "value": {**s, "labels": [s["label"]]}} for s in spans]
    return {"data": {"text": text}, "annotations": [{"result": results}]}


def prodigy(text, intent, **fields):
    tokens = [{"text": word} for word in text.split()]
    return {"text": text, "accept": [intent], "answer": "accept", "tokens": tokens, **fields}


PIECES = [{"text": "to "}, {"text": "Oslo", "entity": "snips/place", "slot_name": "city"}]
SNIPS = {"go": [{"data": PIECES}], "greet": [{"data": [{"text": "hi there"}]}]}
RECORDS = [
    {"text": "to Oslo", "intent": "go", "entities": [SPAN]},
    {"text": "hi there", "intent": "greet", "entities": []},
]
FORMS = {
    "records.jsonl": RECORDS,
    "own-names.jsonl": [
        {"utterance": r["text"], "label": r["intent"], "slots": r["entities"]} for r in RECORDS
    ],
    "doccano.jsonl": [
        {
            "id": 1,
            "text": r["text"],
            "cats": [r["intent"]],
            "entities": r["entities"],
            "Comments": [],
        }
        for r in RECORDS
    ],
    "spacy2.json": [
        [r["text"], {"cats": {r["intent"]: 1}, "entities": r["entities"]}] for r in RECORDS
    ],
    "studio.json": [studio("to Oslo", "go", SPAN), studio("hi there", "greet")],
    "prodigy.jsonl": [prodigy("to Oslo", "go", spans=[SPAN]), prodigy("hi there", "greet")],
    "hub.jsonl": [
        {"tokens": ["to", "Oslo"], "tags": ["O", "B-city"], "intent": "go"},
        {"tokens": ["hi", "there"], "tags": ["O", "O"], "intent": "greet"},
    ],
    "atis.tsv": (
        "id\tutterance\tslot_labels\tintent\n1\tto Oslo\tO B-city\tgo\n2\thi there\tO O\tgreet\n"
    ),
    "offsets.csv": 'text,intent,spans\nto Oslo,go,"[[3, 7, ""city""]]"\nhi there,greet,[]\n',
    "links.csv": "text,intent\nto [Oslo](city),go\nhi there,greet\n",
    "tokens.csv": (
        "sentence_id,word,slot,intent\n1,to,O,go\n1,Oslo,B-city,go\n2,hi,O,greet\n2,there,O,greet\n"
    ),
    "xsid.conll": (
        "# intent: go\n1\tto\t_\tNoLabel\n2\tOslo\t_\tB-city\n"
        "\n# intent: greet\n1\thi\t_\tNoLabel\n2\tthere\t_\tNoLabel\n"
    ),
    "dataset.json": {
        "entities": {},
        "intents": {k: {"utterances": v} for k, v in SNIPS.items()},
        "language": "en",
    },
    "nlu.md": (
        "## intent:go <!-- a\nremark -->\n* to [Oslo](city:OSL)\n\n"
        "## intent:greet\n- hi there\n## regex:a\n- [a]\n"
    ),
    "metadata.yml": (
        "nlu:\n- intent: go\n  examples:\n  - text: |\n"
        '      to [Oslo][{"entity": "city"}]\n'
        "    metadata: {a: b}\n- intent:  greet \n  examples:\n  - hi there\n"
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_that_holds_both(name, tmp_path):
    convert(path := write(tmp_path, name, FORMS[name]), tmp_path / "a.spacy", task="intent")
    for docs, _ in (read(path, "intent"), read(tmp_path / "a.spacy", "intent")):
        assert (classes(docs), entities(docs), missing(docs)) == (CLASSES, SLOTS, [])
    assert classes(read(path, "textcat")[0]) == CLASSES and entities(read(path)[0]) == SLOTS


def test_in_memory_and_in_a_config(tmp_path):
    for data in (RECORDS, pandas.DataFrame(RECORDS), read(RECORDS, "intent")[0]):
        docs, _ = read(data, "intent")
        assert (classes(docs), entities(docs)) == (CLASSES, SLOTS)
    example, _ = make_corpus(write(tmp_path, "a.jsonl", RECORDS), task="intent")(spacy.blank("en"))
    assert example.reference.cats == {"go": 1, "greet": 0} and example.reference.ents
    assert not example.predicted.cats and not example.predicted.ents
    with pytest.raises(CtxembError, match="record 1: the Doc needs one intent"):
        read([NLP("hi")], "intent")


@pytest.mark.parametrize(
    "name, content",
    [
        ("b.csv", "text,intent\nto Bergen,go\n"),
        ("b.txt", "__label__go to Bergen\n"),
        ("b.jsonl", [{"text": "to Bergen", "label": "go"}]),
        ("b.jsonl", [{"text": "to Bergen", "intent": "go", "entities": None}]),
        ("b.json", [studio("to Bergen", "go")]),
        ("b.json", {"intents": [{"tag": "go", "patterns": ["to Bergen"]}]}),
    ],
)
def test_a_text_that_was_never_annotated_for_slots_has_none_marked_outside(name, content, tmp_path):
    write(tmp_path, "a.jsonl", RECORDS)
    write(tmp_path, name, content)
    docs, summary = read(tmp_path, "intent")
    assert classes(docs)[2] == ("to Bergen", ["go"]) and missing(docs) == ["to", "Bergen"]
    assert summary.notes["texts without annotation of slots"] == 1


def test_annotators_vote_on_both_halves(tmp_path):
    tasks = [studio("to Oslo", "go", SPAN), studio("to Oslo", "go"), studio("to Oslo", "x", SPAN)]
    tasks[0]["annotations"] += tasks[1]["annotations"] + tasks[2]["annotations"]
    with pytest.warns(CtxembWarning, match="disagree"):
        docs, _ = read(tasks[:1], "intent")
    assert (classes(docs), entities(docs)) == (CLASSES[:1], SLOTS)


def test_a_rasa_project(tmp_path):
    write(tmp_path, "data/nlu.yml", (CASES / "rasa-nlu.yml").read_text())
    write(
        tmp_path,
        "data/nlu/more.yaml",
        "nlu:\n- intent: no\n  examples: |\n    # a remark\n    - no: 007\n",
    )
    write(tmp_path, "data/stories.yml", "stories:\n- story: a\n  steps:\n  - intent: greet\n")
    write(tmp_path, "data/rules.yml", "version: '3.1'\nrules:\n")
    write(tmp_path, "data/cities.txt", "Narvik\n")
    write(tmp_path, "tests/nlu.yml", "nlu:\n- intent: test\n  examples: |\n    - unseen\n")
    for name in ("config.yml", "actions/actions.py", "results/report.json", "logs.csv"):
        write(tmp_path, name, "language: en\n")
    for folder in (tmp_path, tmp_path / "data"):
        docs = list(read_docs(folder, NLP, options := ReadOptions("intent")))
        assert len(docs) == 4 and ("no: 007", ["no"]) in classes(docs) and not missing(docs)
        assert options.word_list == [("Narvik", "city")]
        for kind in ("synonyms", "regexes", "stories"):
            assert options.counts[f"{kind}, which were left out"] == 1


def test_rasas_json_may_have_lookup_tables_and_examples_without_an_intent(tmp_path):
    data = {"common_examples": [*RECORDS, {"text": "Bergen"}]}
    data["lookup_tables"] = [{"name": "city", "elements": ["Bodø"]}, {"elements": "a.txt"}]
    options = ReadOptions("intent")
    with pytest.warns(CtxembWarning, match="1 texts without a label.*line 20"):
        docs = list(read_docs(write(tmp_path, "a.json", {"rasa_nlu_data": data}), NLP, options))
    assert classes(docs) == CLASSES and options.word_list == [("Bodø", "city")]


def test_slips_that_rasa_passes_over_teach_nothing_wrong(tmp_path):
    lines = ["- to [Oslo](city) :( or [Oslo](City)", "- [Bodø] (city)", "without a dash"]
    content = "nlu:\n- intent: go\n  examples: |\n" + "".join(f"    {line}\n" for line in lines)
    with pytest.warns(CtxembWarning, match="without a dash.*line 6|without a label.*line 5"):
        docs, _ = read(write(tmp_path, "a.yml", content), "intent")
    assert len(docs) == 2 and len(docs[0].ents) == 2 and missing(docs) == [t.text for t in docs[1]]


def example(line):
    return f"nlu:\n- intent: go\n  examples: |\n    - hi\n    - {line}\n"


def conllu(*cells):
    rows = (f"{n}\t{word}\t_\t_\t_\t_\t_\t_\t_\t{misc}" for n, word, misc in map(str.split, cells))
    return "\n".join(rows) + "\n\n"


@pytest.mark.parametrize(
    "name, content, task, cause",
    [
        ("a.yml", example("to [Oslo](city"), "intent", "line 5: .*half of a span"),
        ("a.yml", example("to [Oslo(city) or [Bodø](city)"), "intent", "line 5: .*half of a span"),
        ("a.yml", example("to [Oslo]{entity: city}"), "intent", "line 5: .*must be JSON"),
        ("a.yml", example("a") + "  intent: b\n", "intent", "line 6: a second `intent`"),
        ("a.yml", example("a") + "\t- intent: b\n", "intent", "line 6: not valid YAML"),
        ("a.yml", example("a\x07"), "intent", "line 5: not valid YAML"),
        ("a.yml", example("a").replace("|", ">"), "intent", "line 3: `>` joins"),
        ("a.yml", example("a").replace(" go", ""), "intent", "line 2: the intent has no name"),
        (
            "a.yml",
            example("a").replace("go", "!!python/name:os.getcwd"),
            "intent",
            "line 2: Rasa's",
        ),
        ("a.yml", "nlu:\n  intent: go\n", "intent", "line 2: .*a list"),
        ("a.yml", "stories:\n- story: a\n", "intent", "is empty"),
        (
            "a.json",
            {
                "rasa_nlu_data": {
                    "common_examples": [{"text": "a", "intent": "b", "entities": [SPAN]}]
                }
            },
            "intent",
            "line 4: the span 3 to 7",
        ),
        (
            "a.json",
            {"go": [{"data": PIECES}, {"data": [{"entity": "a"}]}]},
            "intent",
            'line 15: .*"text"',
        ),
        (
            "a.jsonl",
            [{"annot_utt": "to [city : Oslo", "intent": "go"}],
            "intent",
            "line 1: .*never closed",
        ),
        ("a.jsonl", [{"text": "a", "label": ["b", "c"]}], "intent", "line 1: several labels"),
        (
            "a.conll",
            "# intent = go\nto O\n\nOslo B-city\n",
            "intent",
            "line 4: the label is missing",
        ),
        (
            "a.jsonl",
            [{"tokenized_text": ["a"], "ner": [[0, 1, "x"]]}],
            "ner",
            "line 1: .*its last token",
        ),
        ("a.train", "Hi .\n<START:a> b\n", "ner", "line 2: <START:a> has no <END>"),
        ("a.train", "<START:a> b <START:c> d <END>\n", "ner", "line 1: .*inside another"),
        ("a.train", "<START:a> b <END> c <END>\n", "ner", "line 1: <END> has no <START>"),
        (
            "a.conllu",
            conllu("1 a _", "2 b Entity=(e1-x"),
            "coref",
            r"line 2: .*\(e1 is never closed",
        ),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_malformed_file_is_refused_with_its_line(name, content, task, cause, tmp_path):
    with pytest.raises(CtxembError, match=f"{name}.*{cause}"):
        convert(write(tmp_path, name, content), tmp_path / "a.spacy", task=task)
    assert not (tmp_path / "a.spacy").exists()


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("seq.out", "O B-city\nO\n", "line 2: 1 tags, for 2 words"),
        ("seq.out", "O X-city\nO O\n", "line 1: unknown tag"),
        ("label", "go\n", "line 2: it has 1 lines"),
        ("label", "\ngreet\n", "line 1: the label is missing"),
    ],
)
def test_parallel_files_must_agree(name, content, cause, tmp_path):
    words = write(tmp_path, "dev.seq.in", "to  Oslo \nhi there\n\n")
    write(tmp_path, "dev.label", "go\ngreet#thank\n")
    docs, _ = read(words, "intent")
    assert classes(docs)[1] == ("hi there", ["greet#thank"]) and len(missing(docs)) == 4
    write(tmp_path, f"dev.{name}", content)
    with pytest.raises(CtxembError, match=f"dev.{name}, {cause}"):
        read(tmp_path, "intent")


def test_opennlp_and_gliner_keep_their_tokens(tmp_path):
    line = write(tmp_path, "a.txt", "<START> U.S.-born <END>, <START:per>Mira<END>\n\nNo .\n")
    assert entities(read(line)[0]) == [("U.S.-born", "ENTITY"), ("Mira", "per")]
    record = {"tokenized_text": ["a-b", "", "c", "d"], "ner": [[0, 2, "x"], [2, 2, "y"]]}
    (doc,), _ = read([record], "spancat")
    assert [(s.text, len(s), s.label_) for s in doc.spans["sc"]] == [
        ("a-b c", 2, "x"),
        ("c", 1, "y"),
    ]


def test_corefud_with_contractions_empty_nodes_and_gaps(tmp_path):
    first = conllu(
        "1 Ana Entity=(e1-person-1(e2-person-1)",
        "2-3 del _",
        "2 de _",
        "3 el Entity=(e3-place-2",
        "4 mar Entity=e3)e1)|SpaceAfter=No",
        "4.1 _ Entity=(e1-person-1)",
    )
    second = conllu(
        "1 ella Entity=(e1-person-1)", "2 y Entity=(e4[1/2]--1)", "3 yo Entity=(e4[2/2]--1)"
    )
    content = "# newdoc id = a\n# global.Entity = eid-etype-head\n" + first + second
    docs, summary = read(path := write(tmp_path, "a.conllu", content * 2), "coref")
    assert len(docs) == 2 and len(list(docs[1].sents)) == 2
    found = [[span.text for span in group] for group in docs[1].spans.values()]
    assert found == [["Ana del mar", "ella"], ["Ana"], ["del mar"]]
    assert summary.notes["mentions without a word, which were left out"] == 2
    assert summary.notes["parts of mentions with gaps, which were left out"] == 4
    assert entities(read(path)[0][:1]) == [("Ana del mar", "person"), ("ella", "person")]


def test_the_real_corpora(data):
    docs, summary = read(data / "snips" / "valid", "intent")
    tags = (data / "snips" / "valid" / "seq.out").read_text().split()
    found = [f"{t.ent_iob_}-{t.ent_type_}".rstrip("-") for doc in docs for t in doc]
    assert found == tags and len(docs) == 700 and len(summary.labels - summary.slots) == 7
    docs, _ = read(data / "intents" / "banking77-train-5.jsonl.xz", "intent")
    assert len(docs[0].cats) == 77 and len(missing(docs)) == sum(map(len, docs))
