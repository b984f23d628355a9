import json
import random
import subprocess
import sys

import pytest
import spacy
from spacy.tokens import Doc, Span

import spacy_ctxemb
from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.analysis.errors import Answer, Record, predict_records, score_pipeline
from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.pipeline.textcat import TextClassifier
from spacy_ctxemb.tasks import get_task
from spacy_ctxemb.workflows.train import run, scoring, thresholds, trainer
from spacy_ctxemb.workflows.train.data import LabelledData
from spacy_ctxemb.workflows.train.language import check_is_english

from ..helpers import DEMO, blank_with_vectors, ctxemb, frame_examples, labelled
from .corpora import entity_records, shrink_presets, topic_records

TEXT = "Eve was in Rome on Monday at noon"
FOUND = [("Eve", "PER"), ("Rome", "LOC"), ("Monday", "DAY")]


@pytest.fixture
def tiny(monkeypatch):
    shrink_presets(monkeypatch)


@pytest.fixture
def runs(monkeypatch):
    """The training texts of each run."""
    seen, fit = [], trainer.fit

    def spy(config, train, **settings):
        seen.append({doc.text for doc in train})
        return fit(config, train, **settings)

    monkeypatch.setattr(trainer, "fit", spy)
    return seen


def train(data, **settings):
    return spacy_ctxemb.train(data, **{"preset": "small", "max_steps": 24, "lang": "en"} | settings)


def test_train_is_the_function_and_is_imported_late():
    code = "import sys, spacy_ctxemb; assert 'train' in dir(spacy_ctxemb); "
    code += "print([m for m in sys.modules if m.startswith(('spacy.', 'torch'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
    assert spacy_ctxemb.train.__module__ == "spacy_ctxemb.workflows.train.run"


def test_the_command_saves_a_pipeline_that_scores_as_its_report_says(tmp_path, capsys):
    data, out = DEMO / "dev.conll", tmp_path / "out"
    command = ["train", data, "--dev", data, "-o", out, "--preset", "small", "--max-steps", 18]
    assert ctxemb(*command) is None
    nlp, report = spacy.load(out), json.loads((out / "report.json").read_text())
    scores = score_pipeline(nlp, read_docs(data, nlp, ReadOptions("ner")), "ner")
    low, high = report["dev"]["interval"]
    assert 0 < low < scores.f1 < high and nlp.meta["performance"]["ents_f"] == report["dev"]["f1"]
    assert report["dev_repeats"]["repeated_texts"] == report["dev"]["texts"]
    assert nlp.get_pipe("ctxemb_tagger").threshold == report["threshold"]
    assert nlp.config["training"]["max_steps"] == 18
    printed = capsys.readouterr().out
    assert "95% interval" in printed and all(label in printed for label in scores.labels)
    assert "exists already" in ctxemb(*command)


def test_a_part_is_held_out_for_the_score_and_then_all_is_learned(tiny, runs, capsys):
    nlp = train(entity_records(50), quiet=True)
    assert list(map(len, runs)) == [40, 50] and nlp.meta["report"]["dev"]["texts"] == 10
    assert labelled(nlp(TEXT).ents) == FOUND and nlp.meta["report"]["dev"]["f1"] == 1
    assert capsys.readouterr() == ("", "")


def test_the_saved_model_is_the_one_that_a_dev_file_gives(tiny):
    data, pipelines = entity_records(20), []
    for dev in (None, entity_records(5, seed=1)):
        pipelines.append(train(data, dev=dev, max_steps=6).get_pipe("ctxemb_tagger"))
    first, second = (pipe.model.predict([Doc(pipe.vocab, TEXT.split())])[0] for pipe in pipelines)
    assert first == pytest.approx(second, abs=1e-5)


def test_the_steps_follow_the_size_of_the_data(monkeypatch):
    steps = []

    def note(config, *_, **settings):
        steps.append(config["training"]["max_steps"])
        raise CtxembError("noted")

    monkeypatch.setattr(trainer, "fit", note)
    for count in (20, 600):
        with pytest.raises(CtxembError, match="noted"):
            train(entity_records(count), max_steps=None)
    assert steps[1] > 1.5 * steps[0]


def test_folds_score_every_text_once_and_then_all_are_trained_on(tiny, runs):
    report = train(entity_records(30), folds=3).meta["report"]
    assert list(map(len, runs)) == [20, 20, 20, 30]
    assert (report["folds"], report["cross_validation"]["texts"], report["dev"]) == (3, 30, None)
    assert report["cross_validation"]["f1"] > 0.9


def test_a_classifier_from_a_data_frame(tiny):
    frame = pytest.importorskip("pandas").DataFrame(topic_records(40))
    nlp = train(frame, task="textcat")
    assert nlp("a song about soup").cats["food"] > 0.5 > nlp("the goal").cats["food"]
    assert nlp.get_pipe("textcat").calibration.is_fitted


def test_several_labels_on_a_text_make_the_classifier_multilabel(tiny):
    records = [{"text": r["text"], "labels": [r["label"]]} for r in topic_records(40)]
    records += [{"text": f"soup and goal {n}", "labels": ["food", "sport"]} for n in range(10)]
    assert min(train(records, task="textcat")("soup and goal").cats.values()) > 0.5


@pytest.mark.parametrize("task", ["chunk", "pos", "spancat", "srl"])
def test_the_other_tasks_are_learned(tiny, task):
    nlp = spacy.blank("en")
    docs = list(read_docs(entity_records(20), nlp, ReadOptions("ner")))
    for token in (token for doc in docs for token in doc):
        token.tag_ = token.ent_type_ or "X"
    if task == "srl":
        docs = [example.reference for example in frame_examples(nlp)]
    report = train(docs, dev=docs, task=task, max_steps=36).meta["report"]
    assert report["dev"]["f1"] > 0.8


def test_a_single_text_is_trained_on_without_a_score(tiny, capsys):
    assert labelled(train(entity_records(1))(entity_records(1)[0][0]).ents)
    assert "too little data to hold any out" in capsys.readouterr().out


@pytest.mark.parametrize("task", ["ner", "spancat"])
def test_a_long_document_is_cut_between_sentences_and_outside_spans(task):
    nlp = spacy.blank("en")
    doc = Doc(nlp.vocab, [f"w{n}" for n in range(1000)], sent_starts=[True, *[False] * 9] * 100)
    doc.ents = [Span(doc, start, start + 4, "X") for start in range(8, 990, 20)]
    doc.spans["sc"] = list(doc.ents)
    data = LabelledData.read(get_task(task), [doc], nlp, ReadOptions(task))
    assert "".join(piece.text for piece in data.docs) == doc.text
    assert max(map(len, data.docs)) <= 150 and all(piece[0].text[-1] == "0" for piece in data.docs)
    spans = [s for piece in data.docs for s in (piece.ents if task == "ner" else piece.spans["sc"])]
    assert labelled(spans) == labelled(doc.ents)
    with pytest.warns(CtxembWarning, match="only 1 document, so passages are held out"):
        assert data.hold_out(0)[0][1].docs


def test_a_base_pipeline_keeps_its_work_and_gains_ours(tiny):
    base = blank_with_vectors()
    base.add_pipe("sentencizer")
    base.add_pipe("entity_ruler").add_patterns([{"label": "TIME", "pattern": "noon"}])
    nlp = train(entity_records(30), base=base)
    assert labelled(nlp(TEXT).ents) == [*FOUND, ("noon", "TIME")]
    assert nlp.vocab.vectors.shape == base.vocab.vectors.shape
    assert base.pipe_names == ["sentencizer", "entity_ruler"]


def test_a_word_list_decides_what_the_text_cannot_and_can_be_replaced(monkeypatch, tmp_path):
    """The model sees only the shape of a name, so only the list says which are drugs."""
    shrink_presets(monkeypatch, attr="SHAPE")
    names = [f"zy{number}" for number in range(100, 260)]
    drugs = set(random.Random(0).sample(names, 80))
    records = [(f"take {n}", {"entities": [(5, 10, "DRUG")] * (n in drugs)}) for n in names]
    train(records, patterns=[(n, "KNOWN") for n in [*drugs, "zy900"]], output=tmp_path / "out")
    nlp = spacy.load(tmp_path / "out", config={"components.ctxemb_tagger.threshold": 0.7})
    assert nlp("take zy900").ents and not nlp("take zy901").ents
    spacy_ctxemb.set_patterns(nlp, [("zy901", "KNOWN")])
    assert nlp("take zy901").ents and not nlp("take zy900").ents


def test_one_prediction_gives_the_spans_of_every_threshold(tiny):
    nlp = train(entity_records(20), max_steps=3)
    docs = list(read_docs(entity_records(20, seed=1), nlp, ReadOptions("ner")))
    with thresholds.lowest_threshold(nlp, "ctxemb_tagger"):
        records = predict_records(nlp, docs, "ner")
    counts = set()
    for threshold in (0.1, 0.2, 0.4):
        thresholds.set_threshold(nlp, "ctxemb_tagger", threshold)
        found = [set(record.found) for record in predict_records(nlp, docs, "ner")]
        assert found == [set(r.found) for r in thresholds.at_threshold(records, threshold)]
        counts.add(sum(map(len, found)))
    assert len(counts) > 1


def test_the_threshold_parts_right_from_wrong_spans_unless_they_are_few():
    right, wrong = Answer(0, 1, "X"), Answer(2, 3, "X")
    record = Record("a b", {right: None}, {right: 0.63, wrong: 0.41})
    assert thresholds.best_threshold([record] * 40, 0.2) == 0.5
    assert thresholds.best_threshold([record] * 10, 0.2) == 0.2


def test_a_threshold_that_gains_less_than_chance_would_is_not_taken():
    right, wrong = Answer(0, 1, "X"), Answer(2, 3, "X")
    sure = [Record("a b", {right: None}, {right: 0.9})] * 60
    doubtful = [Record("a b", {}, {wrong: 0.52})] * 11 + [
        Record("a", {right: None}, {right: 0.52})
    ] * 9
    assert thresholds.best_threshold(sure + doubtful, 0.2) == 0.2


def test_no_text_is_scored_at_a_threshold_that_it_chose():
    """Only the last texts speak for a high threshold, so they must not gain by it."""
    right, wrong = Answer(0, 1, "X"), Answer(2, 3, "X")
    records = [Record("a b", {right: None}, {right: 0.9})] * 80
    records += [Record("a b", {right: None}, {right: 0.9, wrong: 0.41})] * 20
    assert thresholds.best_threshold(records, 0.2) > 0.41
    assert thresholds.at_cross_fitted_thresholds(records, 0.2) == records


def test_no_text_is_scored_under_a_calibration_that_it_chose(tiny, monkeypatch):
    calibrate, predict, tuned_on, overlaps = TextClassifier.calibrate, predict_records, [], []

    def noting(pipe, examples, nlp):
        tuned_on[:] = [example.text for example in examples]
        calibrate(pipe, examples, nlp)

    def checking(nlp, examples, *arguments, **settings):
        overlaps.extend(example.text in tuned_on for example in examples)
        return predict(nlp, examples, *arguments, **settings)

    monkeypatch.setattr(TextClassifier, "calibrate", noting)
    monkeypatch.setattr(scoring, "predict_records", checking)
    train(topic_records(40), task="textcat", max_steps=2)
    assert overlaps == [False] * 8 and len(tuned_on) == 8


def test_the_report_counts_repeats_and_scores_unseen_names(tiny, capsys):
    clause = "Ada was in Oslo on Friday at 1."
    marks = {"entities": [(0, 3, "PER"), (11, 15, "LOC"), (19, 25, "DAY")]}
    data = [*entity_records(20), (clause, marks)]
    dev = [data[0], (f"{clause.upper()} It is new.", marks), ("Zed was in Lima on Sunday", marks)]
    report = train(data, dev=dev).meta["report"]
    repeats = {"texts": 3, "repeated_texts": 1, "sentences": 4, "repeated_sentences": 2}
    assert report["dev_repeats"] == repeats and report["dev"]["unseen"]["gold"] == 3
    printed = capsys.readouterr().out
    assert "1 of its 3 texts, and 2 of their 4 sentences, repeat" in printed
    assert "On unseen names" in printed


@pytest.mark.parametrize(
    ("texts", "advice"),
    [
        (
            ["Ich habe die Karte nicht mehr", "Wo ist mein Geld und wie kann ich es sehen"],
            "lang de",
        ),
        (["我住在北京", "你好吗"], "such as de or zh"),
        (["Rais wa nchi alisema kwamba serikali na wananchi ni lazima kufanya kazi"] * 20, "code"),
        (["Apple iPhone 12 de luxe", "La Roche Posay 50 ml", "El Paso", "5 mg po bid"] * 30, None),
        (["The café in São Paulo was closed when we came"], None),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_text_that_is_plainly_not_english_needs_its_language(tiny, texts, advice):
    records = [{"text": text, "label": f"c{number % 2}"} for number, text in enumerate(texts * 2)]
    if advice:
        with pytest.raises(CtxembError, match=advice):
            train(records, task="textcat", lang=None)
    else:
        check_is_english(list(spacy.blank("en").pipe(texts)))


def test_a_dollar_sign_in_a_name_is_no_variable(tiny, tmp_path):
    (data := tmp_path / "a${x}.tsv").write_text("w${o}\tt${a}\nAda\tB-${P}\nran\tO\n")
    blank_with_vectors().to_disk(other := tmp_path / "b${y}$")
    for number, key in enumerate(["vectors", "base"]):
        output = tmp_path / f"${{z}}{number}"
        train(data, column="t${a}", output=output, max_steps=12, **{key: other})
        assert labelled(spacy.load(output)("Ada ran").ents) == [("Ada", "${P}")]
    assert train(data, column="t${a}", from_pipeline=output, max_steps=1)("Ada ran").ents


def test_texts_takes_several_files_and_none_of_them_becomes_the_data(monkeypatch):
    calls = []

    def note(data, **settings):
        calls.append((data, list(map(str, settings["texts"]))))
        raise CtxembError("noted")

    monkeypatch.setattr(run, "train", note)
    ctxemb("train", "--texts", "a.txt", "b.txt", "c.txt", "-o", "out")
    assert calls == [(None, ["a.txt", "b.txt", "c.txt"])]


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ([spacy.blank("en")("Nothing here")], {}, "no labels for --task ner"),
        (topic_records(9, labels=["food"]), {"task": "textcat"}, "texts of another class"),
        (topic_records(4), {"task": "textcat", "labels": ["Food"]}, "is spelled 'food' in the"),
        (None, {}, "Give labelled DATA"),
        (None, {"patterns": {"X": ["a"]}}, "both --patterns and --texts"),
        (entity_records(3), {"labels": ["a", "b"]}, "--labels names the classes"),
        (entity_records(3), {"task": "pos", "texts": ["a b"]}, "--texts is for"),
        (entity_records(3), {"transformer": "any"}, "this model has none"),
        (entity_records(3), {"folds": 5}, "5 folds need 5"),
        (entity_records(3), {"preset": "huge"}, "small, balanced"),
        (entity_records(3), {"preset": "fast", "patterns": {"X": ["a"]}}, "another preset"),
        (entity_records(3), {"max_steps": 0}, "--max-steps must be at least 1"),
        (entity_records(3), {"base": "a", "from_pipeline": "b"}, "only one of them"),
        (entity_records(3), {"vectors": "blank:en"}, "has no static vectors"),
        (entity_records(3), {"vectors": "no_such_pipeline"}, "no_such_pipeline"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_cannot_work_is_refused_and_leaves_no_folder(tiny, tmp_path, data, settings, message):
    with pytest.raises(CtxembError, match=message):
        train(data, output=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_a_classifier_that_is_trained_on_everything_is_calibrated_by_the_folds(tiny):
    nlp = train(topic_records(30), task="textcat", folds=2, max_steps=12)
    assert nlp.get_pipe("textcat").calibration.is_fitted
    assert nlp.meta["report"]["cross_validation"]["f1"] == 1


def test_a_fold_may_hold_out_the_only_text_of_a_named_class(tiny):
    data = [*topic_records(10), *topic_records(1, ["music"])]
    nlp = train(data, task="textcat", labels=["food", "sport", "music"], folds=2, max_steps=2)
    assert nlp.meta["report"]["cross_validation"]["labels"]["music"]["gold"] == 1
    with pytest.raises(CtxembError, match="'art' has no examples"):
        train(data, task="textcat", labels=["art"], folds=2, max_steps=2)


def test_classes_in_a_taggers_data_do_not_make_it_multilabel(tiny):
    docs = list(read_docs(entity_records(3), spacy.blank("en"), ReadOptions("ner")))
    docs[0].cats = {"a": 1.0, "b": 1.0}
    assert train(docs, dev=docs, max_steps=1).pipe_names == ["ctxemb_tagger"]
