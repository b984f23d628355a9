from html.parser import HTMLParser

import pytest
import spacy
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from spacy_ctxemb.analysis.errors import analyse_errors
from spacy_ctxemb.analysis.errors.page import render_page
from spacy_ctxemb.analysis.errors.terminal import render_text

from ...helpers import arch, blank_with_vectors, ctxemb, entity_examples, fit, tagger_config

GOLD = "Ada B-PER|met O|Bob B-PER||New B-LOC|York I-LOC|<script> O||Paris B-<i>LOC|and O|Apple O|"
PATTERNS = {"Ada": "PER", "York": "LOC", "Paris": "PER", "Apple": "ORG"}


def ruler(folder, patterns):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns(
        [{"pattern": p, "label": x} for p, x in patterns.items()]
    )
    nlp.to_disk(folder)
    return folder


@pytest.fixture
def gold(tmp_path):
    (path := tmp_path / "gold.conll").write_text(GOLD.replace("|", "\n"))
    return path


def test_kinds_confusion_and_recall(gold, tmp_path):
    (train := tmp_path / "train.conll").write_text("ada B-PER\n\nBob B-PER\n")
    report = analyse_errors(ruler(tmp_path / "a", PATTERNS), gold, train=train)
    kinds = {m.kind: report.texts[m.doc][slice(*(m.gold or m.found)[:2])] for m in report.mistakes}
    assert kinds == {"missed": "Bob", "boundary": "New York", "label": "Paris", "spurious": "Apple"}
    assert report.scores == (0.25, 0.25, 0.25) and report.recall == {
        "seen": (1, 2),
        "unseen": (0, 2),
    }
    assert report.confusion == {
        ("PER", "PER"): 1,
        ("PER", "(none)"): 1,
        ("<i>LOC", "PER"): 1,
        ("(none)", "ORG"): 1,
    }


def test_comparison_has_an_interval_and_the_changes(gold, tmp_path):
    first, other = (
        ruler(tmp_path / "a", PATTERNS),
        ruler(tmp_path / "b", {"Bob": "PER", "New York": "LOC"}),
    )
    few = analyse_errors(first, gold, against=other).comparison
    assert (
        few.difference == pytest.approx(0.25 - 2 / 3)
        and few.interval[0] < few.difference < 0 <= few.interval[1]
    )
    assert [m.kind for m in few.better] == ["missed"]
    assert sorted(m.kind for m in few.worse) == ["boundary", "missed", "spurious"]
    gold.write_text((gold.read_text() + "\n") * 50)
    assert analyse_errors(first, gold, against=other).comparison.interval[1] < -0.2
    assert analyse_errors(first, gold, against=first).comparison.interval == (0, 0)


def test_users_text_stays_text_on_the_page(gold, tmp_path, capsys):
    page, tags, texts = tmp_path / "a.html", set(), []
    assert not ctxemb("errors", ruler(tmp_path / "<u>", PATTERNS), gold, "--html", page)
    assert "[New York] <script>   LOC -> [York] LOC" in capsys.readouterr().out
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(page.read_text())
    assert "mark" in tags and not tags & {"script", "i", "u"}
    assert {"<script>", "<i>LOC"} <= {text.strip() for text in texts}
    assert "--force" in ctxemb("errors", tmp_path / "<u>", gold, "--html", page)
    meta = tmp_path / "<u>" / "meta.json"
    assert "would delete" in ctxemb("errors", meta.parent, gold, "--html", meta, "--force")


def test_confident_disagreements_and_another_precision(lm_path, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe(
        "ctxemb_tagger", config=tagger_config(arch("Flair", source=lm_path, standardize=True))
    )
    fit(nlp, entity_examples(nlp), 80)
    nlp.to_disk(tmp_path / "a")
    (gold := tmp_path / "a.jsonl").write_text(
        '{"text": "We met Bob in Oslo.", "label": [[7, 10, "PER"], [14, 18, "PER"]]}'
    )
    report = analyse_errors(tmp_path / "a", gold, against_precision="int8")
    assert [m.found.label for m in report.suspects] == ["LOC"] and report.comparison.difference == 0


def test_tags_and_categories(base_pipeline, tmp_path):
    (gold := tmp_path / "a.txt").write_text("The DT\ncat VB\nsleeps VBZ\n")
    report = analyse_errors(base_pipeline, gold)
    assert report.task == "pos" and report.confusion["VB", "NN"] == len(report.mistakes) == 1
    nlp = blank_with_vectors()
    nlp.add_pipe("textcat", config={"model": arch("TextMean", tok2vec=arch("WordVectors"))})
    cats = {"cat": {"a": 1, "b": 0}, "Oslo": {"a": 0, "b": 1}}
    fit(nlp, [Example.from_dict(nlp.make_doc(text), {"cats": c}) for text, c in cats.items()])
    nlp.to_disk(tmp_path / "a")
    gold.write_text("a cat\na Oslo\n")
    assert analyse_errors(tmp_path / "a", gold).confusion == {("a", "a"): 1, ("a", "b"): 1}
    assert not ctxemb("errors", tmp_path / "a", gold, "--html", tmp_path / "a.html")


def test_only_the_tagger_of_the_data_is_judged(tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb_tagger", config=tagger_config(arch("CharCNN")))
    fit(nlp, entity_examples(nlp))
    nlp.add_pipe("entity_ruler").add_patterns([{"pattern": "met", "label": "EVENT"}])
    chunker = nlp.add_pipe(
        "ctxemb_tagger", "chunker", config=tagger_config(arch("CharCNN"), target="spans")
    )
    chunker.initialize(lambda: entity_examples(nlp), labels=["NP"])
    nlp.to_disk(tmp_path / "a")
    (gold := tmp_path / "a.jsonl").write_text(
        '{"text": "We met Bob in Oslo.", "label": [[7, 10, "PER"], [14, 18, "LOC"]]}'
    )
    assert analyse_errors(tmp_path / "a", gold).scores == (1, 1, 1)


@Language.component("first_word_is_the_intent")
def first_word_is_the_intent(doc):
    doc.cats = {label: float(doc[0].text == label) for label in ("fly", "eat")}
    return doc


def test_intents_and_slots_count_only_where_the_data_has_them(tmp_path, monkeypatch):
    nlp = spacy.load(ruler(tmp_path / "a", {"Oslo": "LOC"}))
    nlp.add_pipe("first_word_is_the_intent")
    docs = []
    for text, intent, ents in [
        ("fly Oslo", "fly", ["O", "B-LOC"]),
        ("fly Rome", "fly", ["O", "B-LOC"]),
        ("eat Oslo", "fly", ["O", "B-LOC"]),
        ("eat now", "eat", ["O", "O"]),
        ("eat Oslo", "eat", None),
    ]:
        docs.append(Doc(nlp.vocab, text.split(), ents=ents))
        docs[-1].cats = {intent: 1.0}
    monkeypatch.setattr("spacy_ctxemb.analysis.errors.read_docs", lambda *_: docs)
    nlp.to_disk(tmp_path / "a")
    report = analyse_errors(tmp_path / "a", "data", task="intent", against=tmp_path / "a")
    scores = report.details
    assert (scores.intents.f1, scores.intents.texts) == (0.8, 5)
    assert (scores.precision, scores.recall, scores.texts) == (1, 2 / 3, 4)
    assert (scores.wholly_right.right, scores.wholly_right.texts) == (2, 4)
    text, page = render_text(report), render_page(report)
    for line in ("Wholly right 50.00 on 4", "Intents: Accuracy 80.00", "Slots: F1 80.00"):
        assert line in text and line in page
    assert "fly -> eat" in text and "Slots. Missed: 1" in text and "Intent accuracy 80.00" in text


def test_a_runs_folder_or_a_file_in_place_of_the_pipeline(gold, tmp_path):
    pipeline = ruler(tmp_path / "model-best", {"Oslo": "LOC"})
    assert f"Its pipeline is {pipeline}" in ctxemb("errors", tmp_path, gold)
    assert "is a file" in ctxemb("errors", gold, pipeline)
