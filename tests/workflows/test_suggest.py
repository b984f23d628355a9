import gzip
import json
from xml.etree import ElementTree

import numpy as np
import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.language import Language
from spacy.training import Example
from thinc.api import fix_random_seed

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.workflows.distill.hugging_face import teacher_from_hub
from spacy_ctxemb.workflows.labels.labelling_tools import label_studio_config
from spacy_ctxemb.workflows.labels.varied_texts import VariedTexts, weighted_words
from spacy_ctxemb.workflows.suggest import suggest

from ..helpers import ENTITIES, arch, ctxemb, entity_examples, fit, tagger_config
from ..tiny_transformers import save_tiny_transformer

KNOWN = [text for text, _ in ENTITIES]
STRANGE = "Quixotic Zed hired Oslo Byron Adams New"
EMOJI = "🎉🎉 We met Bob in Oslo."
MOODS = {"fine film": "pos", "great book": "pos", "dull film": "neg", "poor book": "neg"}
TASKS = {"entities": "ner", "tags": "pos", "classes": "textcat"}
SMALL_TOK2VEC = {
    "@architectures": "spacy.HashEmbedCNN.v2",
    **{"width": 16, "depth": 1, "embed_size": 200, "window_size": 1, "maxout_pieces": 2},
    **{"subword_features": False, "pretrained_vectors": False},
}


def tag_examples(nlp):
    docs = list(map(nlp.make_doc, KNOWN))
    tags = [["CAP" if token.is_title else "LOW" for token in doc] for doc in docs]
    return [Example.from_dict(doc, {"tags": own}) for doc, own in zip(docs, tags, strict=True)]


def class_examples(nlp):
    cats = [{label: float(label == own) for label in ("pos", "neg")} for own in MOODS.values()]
    return [Example.from_dict(nlp(text), {"cats": c}) for text, c in zip(MOODS, cats, strict=True)]


@pytest.fixture(scope="module")
def pipelines():
    words = arch("WordLookup", width=8)
    bag = {"@architectures": "spacy.TextCatBOW.v3", "ngram_size": 1, "length": 64}
    bag["no_output_layer"] = False
    recipes = {
        "entities": ("ctxemb_tagger", tagger_config(words), entity_examples),
        "tags": ("ctxemb_tagger", tagger_config(words, target="tag"), tag_examples),
        "classes": ("textcat", {"model": bag | {"exclusive_classes": True}}, class_examples),
        "ours": ("ctxemb_textcat", {"model": arch("TextMean", tok2vec=words)}, class_examples),
        "labels": (
            "textcat_multilabel",
            {"model": bag | {"exclusive_classes": False}},
            class_examples,
        ),
        "tagger": ("tagger", {"model": {"tok2vec": SMALL_TOK2VEC}}, tag_examples),
    }
    trained = {}
    for name, (factory, config, make_examples) in recipes.items():
        fix_random_seed(0)
        examples = make_examples(nlp := spacy.blank("en"))
        nlp.add_pipe(factory, config=config)
        fit(nlp, examples, steps=25, rate=0.03)
        trained[name] = nlp
    return trained


def answers(item):
    return [(item.text[start:end], label) for start, end, label in item.spans()]


@pytest.mark.parametrize("name", ["entities", "tags", "tagger"])
def test_a_tagger_asks_for_the_text_unlike_its_training_data(name, pipelines):
    nlp = pipelines[name]
    items = suggest(nlp, [*KNOWN, STRANGE]).items
    assert items[0].text == STRANGE and all(0 <= item.uncertainty <= 1 for item in items)
    for item in items:
        doc = nlp(item.text)
        expected = [(e.text, e.label_) for e in doc.ents] + [(t.text, t.tag_) for t in doc if t.tag]
        assert answers(item) == expected


@pytest.mark.parametrize("name", ["classes", "ours", "labels"])
def test_a_classifier_asks_for_the_text_between_its_classes(name, pipelines):
    found = suggest(pipelines[name], [*MOODS, "fine dull"])
    assert found.items[0].text == "fine dull" and found.multilabel == (name == "labels")
    assert {item.text: item.marks[0].label for item in found.items[1:]} == MOODS


def test_uncertainty_is_the_expected_number_of_wrong_tags_for_the_effort(pipelines):
    nlp = pipelines["tags"]
    (probabilities,) = nlp.get_pipe("ctxemb_tagger").tag_probabilities([nlp.make_doc(STRANGE)])
    chosen = [nlp.get_pipe("ctxemb_tagger").tags.index(token.tag_) for token in nlp(STRANGE)]
    expected = (1 - probabilities[np.arange(7), chosen]).sum() / (7 + 10)
    assert suggest(nlp, [STRANGE]).items[0].uncertainty == pytest.approx(expected, abs=1e-5)


def test_a_flood_of_variants_does_not_crowd_out_other_texts():
    nlp, shortlist = spacy.blank("en"), VariedTexts(4)
    others = ["Cats chase mice", "Rain fell all night", "Prices rose sharply"]
    flood = [f"Order {n} was shipped to customer x{n} from warehouse Oslo" for n in range(2500)]
    for text in [others[0], *flood[:1200], others[1], *flood[1200:], others[2]]:
        shortlist.add(text, text, 0.5 if text in others else 0.9, weighted_words(nlp(text)))
        assert len(shortlist._entries) < 1000
    assert shortlist.best() == [flood[0], *others]


@given(st.lists(st.floats(0, 1), max_size=30), st.integers(1, 10))
def test_unrelated_texts_come_in_order_of_value(values, size):
    shortlist = VariedTexts(size)
    for number, value in enumerate(values):
        shortlist.add(str(number), value, value, {str(number): 1.0})
    assert shortlist.best() == sorted(values, reverse=True)[:size]


def test_a_stream_leaves_no_words_in_the_vocabulary(pipelines):
    nlp = pipelines["classes"]
    found = suggest(nlp, (f"fine word{number}" for number in range(3000)), top=3)
    assert (found.read, len(found.items)) == (3000, 3)
    assert not [string for string in nlp.vocab.strings if string.startswith("word1")]


def test_files_give_their_texts_unaltered_and_once(pipelines, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfWe  met Bob.\r\n \r\nwe met bob .\r\nDone\r\n")
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(b'{"text": "Two\\nlines "}\n'))
    (labelled := tmp_path / ".labelled.conll").write_text("Done B-PER\n")
    found = suggest(pipelines["entities"], tmp_path, exclude=[labelled])
    assert {item.text: item.source for item in found.items} == {
        "We  met Bob.": f"{tmp_path / 'a.txt'}:1",
        "Two\nlines ": f"{tmp_path / 'b.jsonl.gz'}:1",
    }


def written(nlp, texts, format, folder):
    path = folder / ("next.json" if format == "label-studio" else "next.jsonl")
    found, content = suggest(nlp, texts, output=path, format=format), path.read_text("utf-8")
    if format == "label-studio":
        return found, json.loads(content)
    return found, list(map(json.loads, content.splitlines()))


def test_prodigy_gets_tokens_and_spans_that_end_on_their_last_token(pipelines, tmp_path):
    _, (task,) = written(pipelines["entities"], [KNOWN[3]], "prodigy", tmp_path)
    assert task["tokens"][3] == {"text": "Adams", "start": 19, "end": 24, "id": 3, "ws": False}
    assert task["spans"][1] == {
        "start": 15,
        "end": 24,
        "label": "PER",
        "token_start": 2,
        "token_end": 3,
    }
    _, (task,) = written(pipelines["classes"], ["dull film"], "prodigy", tmp_path / "classes")
    assert task["accept"] == ["neg"] and {"id": "pos", "text": "pos"} in task["options"]


def test_label_studio_gets_predictions_that_fit_its_interface(pipelines, tmp_path):
    found, tasks = written(pipelines["entities"], [EMOJI, KNOWN[0]], "label-studio", tmp_path)
    control, shown = ElementTree.fromstring(label_studio_config(found))
    results = [(t["data"]["text"], r) for t in tasks for r in t["predictions"][0]["result"]]
    assert len({result["id"] for _, result in results}) == len(results) >= 4
    for text, result in results:
        value = result["value"]
        assert (result["from_name"], result["to_name"]) == (control.get("name"), shown.get("name"))
        assert text[value["start"] : value["end"]] == value["text"]
        assert value[control.tag.lower()][0] in [label.get("value") for label in control]


def test_doccano_gets_offsets_in_utf16_units(pipelines, tmp_path):
    _, records = written(pipelines["entities"], [EMOJI, KNOWN[0]], "doccano", tmp_path)
    assert any([19, 23, "LOC"] in record["label"] for record in records)
    assert records[0].keys() == records[1].keys()


def test_no_escape_character_reaches_the_terminal(tmp_path, capsys):
    nlp, label = spacy.blank("en"), "\x1b[2J\x9b"
    config = {"model": arch("TextMean", tok2vec=arch("WordLookup", width=8))}
    nlp.add_pipe("ctxemb_textcat", f"cat{label}", config=config)
    nlp.initialize(lambda: [Example.from_dict(nlp.make_doc("a"), {"cats": {label: 1, "b": 0}})])
    nlp.to_disk(model := tmp_path / "model")
    (texts := tmp_path / "texts.txt").write_text(f"fine {label}", "utf-8")
    output = tmp_path / f"{label}.json"
    assert not ctxemb("suggest", model, texts, "-o", output, "--format", "label-studio")
    shown = capsys.readouterr().out + output.read_text("utf-8")
    assert "[2J" in shown and not {"\x1b", "\x9b"} & set(shown)


@pytest.mark.parametrize("format", ["prodigy", "label-studio", "doccano"])
@pytest.mark.parametrize("name", TASKS)
def test_the_readers_take_back_what_the_tools_export(name, format, pipelines, tmp_path):
    texts = list(MOODS) if name == "classes" else [*KNOWN, EMOJI, "Paris  welcomed\nEve Adams. "]
    found, records = written(pipelines[name], texts, format, tmp_path)
    if format == "label-studio":  # The labeller accepts each prediction.
        accepted = [
            r | {"annotations": [{"result": r["predictions"][0]["result"]}]} for r in records
        ]
        (export := tmp_path / "export.json").write_text(json.dumps(accepted))
    else:
        added = {"answer": "accept"} if format == "prodigy" else {"id": 1, "Comments": []}
        lines = [json.dumps(record | added) + "\n" for record in records]
        (export := tmp_path / "export.jsonl").write_text("".join(lines))
    docs = read_docs(export, spacy.blank("en"), ReadOptions(TASKS[name]))
    for doc, item in zip(docs, found.items, strict=True):
        spans = [(e.text, e.label_) for e in doc.ents] + [(t.text, t.tag_) for t in doc if t.tag]
        classes = [(doc.text, label) for label, value in doc.cats.items() if value]
        assert (doc.text, spans + classes) == (item.text, answers(item))


def test_our_component_is_asked_unless_another_is_named(pipelines):
    nlp = spacy.blank("en", vocab=pipelines["entities"].vocab)
    nlp.add_pipe("sentencizer")
    nlp.add_pipe("ctxemb_tagger", source=pipelines["entities"])
    nlp.add_pipe("textcat", source=pipelines["classes"])
    assert suggest(nlp, KNOWN).task == "ner"
    assert suggest(nlp, KNOWN, component="textcat").task == "textcat"
    with pytest.raises(CtxembError, match="sentencizer gives these texts no entities"):
        suggest(nlp, KNOWN, component="sentencizer")
    with pytest.raises(CtxembError, match="--component is one of sentencizer"):
        suggest(nlp, KNOWN, component="parser")


def test_spacys_ner_is_asked_rather_than_the_tagger_before_it(base_pipeline):
    nlp, text = spacy.load(base_pipeline), "Angela Merkel flew to France."
    found = suggest(nlp, [text])
    assert answers(found.items[0]) == [(entity.text, entity.label_) for entity in nlp(text).ents]
    assert found.component == "ner" and found.labels == nlp.get_pipe("ner").labels
    assert suggest(nlp, [text], component="tagger").task == "pos"


@Language.component("bob_is_a_person")
def bob_is_a_person(doc):
    doc.ents = [doc.char_span(t.idx, t.idx + 3, "PER") for t in doc if t.text == "Bob"]
    return doc


@pytest.mark.parametrize("kind", ["entity_ruler", "span_ruler", "bob_is_a_person", "file", "dict"])
def test_without_confidences_the_texts_with_unmarked_names_come_first(kind, tmp_path):
    guesser = {"PER": ["Bob"]} if kind == "dict" else spacy.blank("en")
    if kind == "file":
        (guesser := tmp_path / "names.csv").write_text("Bob,PER\n")
    elif kind != "dict" and hasattr(pipe := guesser.add_pipe(kind), "add_patterns"):
        pipe.add_patterns([{"label": "PER", "pattern": "Bob"}])
    found = suggest(guesser, ["It rained all day", "They thanked Bob", "We met Eve in Oslo"])
    assert [item.text[:2] for item in found.items] == ["We", "Th", "It"]
    assert answers(found.items[1]) == [("Bob", "PER")] and found.labels == ("PER",)


def test_a_hugging_face_tagger_makes_the_first_guess(tmp_path):
    head, tags = "AutoModelForTokenClassification", dict(enumerate(["O", "B-PER", "I-PER"]))
    name = save_tiny_transformer(tmp_path / "model", "bert", head, id2label=tags)
    teacher = teacher_from_hub(name, "en", None, -1)
    (doc,) = teacher.label([teacher.nlp.make_doc(STRANGE)])
    found = suggest(name, [STRANGE], output=tmp_path / "next.jsonl", lang="en")
    assert answers(found.items[0]) == [(entity.text, "PER") for entity in doc.ents] != []


@pytest.mark.parametrize(
    "name, content, options, cause",
    [
        ("a.txt", b"\n \n", [], "no text"),
        ("a.csv", b"id,text\n1,Hello\n", [], "a.csv is a table"),
        ("a.txt", b"We O\nmet O\nBob B-PER\n", [], "a.txt is a column file"),
        ("a.txt", b"caf\xe9\n", [], "--encoding"),
        ("a.jsonl", b'{"text": "a"}\n{"body": "b"}\n', [], "line 2"),
        ("a.txt", b"a\n" + b"b" * 1_000_001, [], "line 2: a text of 1,000,001 characters"),
        ("a.txt", b"a\n", ["--format", "brat"], "one of prodigy"),
        ("a.txt", b"a\n", ["--top", 10**6], "at most 10,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_leaves_no_output(name, content, options, cause, pipelines, tmp_path):
    pipelines["classes"].to_disk(model := tmp_path / "model")
    (texts := tmp_path / name).write_bytes(content)
    assert cause in ctxemb("suggest", model, texts, "-o", tmp_path / "next.jsonl", *options)
    assert not (tmp_path / "next.jsonl").exists()


def test_the_command(pipelines, tmp_path, capsys):
    pipelines["classes"].to_disk(model := tmp_path / "model")
    (texts := tmp_path / "texts.txt").write_text("\n".join([*MOODS, "fine dull"]))
    command = "suggest", model, texts, "--top", 2, "--format", "label-studio", "-o"
    assert ctxemb(*command, output := tmp_path / "next.json") is None
    printed = capsys.readouterr().out
    assert "2 of 5 texts, for textcat" in printed and '<Choice value="pos" />' in printed
    assert json.loads(output.read_bytes())[0]["data"]["text"] == "fine dull"
    assert "exists already" in ctxemb(*command, output)
    assert "would delete" in ctxemb(*command, texts, "--force")
    with pytest.warns(CtxembWarning, match="only from a file named .json"):
        assert ctxemb(*command, tmp_path / "next.jsonl") is None
