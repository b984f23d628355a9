"""`distill`, with teachers whose labels are known: rules, and tiny models of each kind."""

import gzip
import json
import random
import signal
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import spacy
import torch
from spacy.cli.init_config import init_config
from spacy.tokens import DocBin, Span
from spacy.training import Example
from thinc.api import Config
from transformers import AutoModelForSequenceClassification, AutoTokenizer, pipeline

import spacy_ctxemb
from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.annotate.shards import Job, annotate_shard, cut_shards
from spacy_ctxemb.pipeline.soft_tags import get_soft_tags
from spacy_ctxemb.pipeline.tagger import SequenceTagger
from spacy_ctxemb.tasks import get_task
from spacy_ctxemb.templates import make_config, presets
from spacy_ctxemb.workflows.distill import examples, run, shards
from spacy_ctxemb.workflows.distill.hugging_face import teacher_from_hub
from spacy_ctxemb.workflows.distill.label_names import match_labels
from spacy_ctxemb.workflows.distill.shards import DevRepeats
from spacy_ctxemb.workflows.distill.teacher import Teacher, teacher_from_pipeline

from ..helpers import (
    arch,
    blank_with_vectors,
    ctxemb,
    entity_examples,
    fit,
    labelled,
    tagger_config,
)
from ..io.test_outputs import contents
from ..io.test_privacy import leaks
from ..tiny_transformers import save_tiny_transformer

NAMES, PLACES = ["Ada", "Bob", "Eve", "Kim"], ["Oslo", "Rome", "Lima", "Bern"]
VERBS = ["lives in", "went to", "likes", "left", "never saw"]
TEXTS = [f"{name} {verb} {place}." for name in NAMES for verb in VERBS for place in PLACES]
random.Random(0).shuffle(TEXTS)


@pytest.fixture
def rules():
    nlp = spacy.blank("en")
    patterns = [(name, "PER") for name in NAMES] + [(place, "LOC") for place in PLACES]
    nlp.add_pipe("entity_ruler").add_patterns([{"pattern": p, "label": k} for p, k in patterns])
    return nlp


@pytest.fixture(autouse=True)
def tiny_fast_preset(monkeypatch):
    """The preset's own config, on a stack that needs no download."""
    stack = presets.Preset(("charcnn",), encoder="words")
    monkeypatch.setitem(presets.PRESETS, "fast", stack)
    monkeypatch.setattr(shards, "_SHARD_CHARACTERS", 200)


@pytest.fixture
def seen(monkeypatch):
    """The texts that a teacher labels."""
    texts, label = [], Teacher.label
    monkeypatch.setattr(
        Teacher, "label", lambda own, docs: texts.extend(d.text for d in docs) or label(own, docs)
    )
    return texts


@pytest.fixture
def keep_work(monkeypatch):
    """Leave the teacher's labels in the folder of a finished run, to be looked at."""
    monkeypatch.setattr(run, "_remove_work", lambda *_, **__: None)


def small_config(task="ner", embeddings=("charcnn",)):
    config = Config().from_str(make_config(task, embeddings=embeddings), interpolate=False)
    config["components"]["ctxemb_tagger"]["model"]["tok2vec"] |= {
        "hidden_size": 16,
        "reproject": 16,
    }
    config["training"]["optimizer"]["learn_rate"] |= {"initial_rate": 0.03, "warmup_steps": 2}
    config["training"]["batcher"]["size"] = 100
    return config


def distill(teacher, texts=TEXTS, **settings):
    return spacy_ctxemb.distill(teacher, texts, **{"max_steps": 1, "quiet": True, **settings})


def stored(folder):
    vocab = spacy.blank("en").vocab
    files = sorted((folder / "teacher-labels").glob(".*.shard"))
    return [doc for file in files for doc in shards.read_shard(file, vocab)]


def test_a_student_learns_from_raw_text_alone(rules, tmp_path, capsys):
    rules.to_disk(teacher := tmp_path / "teacher")
    (text := tmp_path / "raw.txt").write_text("\n".join(TEXTS))
    small_config().to_disk(config := tmp_path / "student.cfg", interpolate=False)
    arguments = teacher, text, "-o", tmp_path / "out", "--config", config, "--max-steps", 30
    assert ctxemb("distill", *arguments, "--rename", "LOC=CITY") is None
    student = spacy.load(tmp_path / "out")
    assert labelled(student("Kim likes Rome.").ents) == [("Kim", "PER"), ("Rome", "CITY")]
    assert "Lima" not in (tmp_path / "out" / "vocab" / "strings.json").read_text()
    report = student.meta["report"]
    assert report == json.loads((tmp_path / "out" / "report.json").read_text())
    assert report["agreement"] == 1 and report["student"]["words_per_second"] > 0
    assert "Agreement" in capsys.readouterr().out
    assert "--resume" in ctxemb("distill", *arguments)


@pytest.mark.usefixtures("keep_work")
def test_text_that_repeats_the_dev_data_is_left_out(rules, tmp_path, capsys):
    dev = list(rules.pipe(TEXTS[:5]))
    texts = [TEXTS[0].upper(), *TEXTS]
    report = distill(rules, texts, dev=dev, output=tmp_path, quiet=False).meta["report"]
    assert sorted(doc.text for doc in stored(tmp_path)) == sorted(TEXTS[5:])
    assert report["dev_repeats"] == 6 and report["teacher"]["score"] == 1
    assert "6 texts repeat the dev data" in capsys.readouterr().out


def test_a_long_dev_sentence_is_found_inside_a_text_however_it_is_tokenised():
    dev = spacy.blank("en")("Thank you . We do n't know why the old bridge fell down .")
    repeats = DevRepeats([dev])
    assert "Sad news: we don't know why the old bridge fell down. Really." in repeats
    assert "Thank you. We don't know why the old bridge fell over." not in repeats


def stopping():
    yield from TEXTS[:60]
    raise KeyboardInterrupt


def test_stopped_labelling_is_resumed_and_each_text_is_labelled_once(rules, tmp_path, seen):
    with pytest.raises(KeyboardInterrupt):
        distill(rules, stopping(), output=tmp_path)
    assert 0 < len(seen) == len(stored(tmp_path)) <= 60
    # Text that is added at the front moves at most the first boundary, and gold data none.
    gold = [("Ada left Oslo", {"entities": [(0, 3, "PER"), (9, 13, "LOC")]})]
    distill(rules, ["Hi Bob.", *TEXTS], train=gold, output=tmp_path, resume=True)
    assert len(TEXTS) < len(seen) < 1.4 * len(TEXTS)


def test_the_labels_of_another_teacher_are_not_reused(rules, tmp_path, seen):
    with pytest.raises(KeyboardInterrupt):
        distill(rules, stopping(), output=tmp_path)
    labelled_first = len(seen)
    with pytest.raises(CtxembError, match="too little"):
        distill(rules, [""], output=tmp_path, force=True)
    assert len(stored(tmp_path)) == labelled_first
    rules.get_pipe("entity_ruler").add_patterns([{"pattern": "never", "label": "PER"}])
    distill(rules, output=tmp_path, resume=True)
    assert seen[labelled_first:] == TEXTS


def test_a_finished_student_holds_no_text_and_no_path(rules, tmp_path, seen):
    (private := tmp_path / "vrakmuth${x}").mkdir()
    (private / "a${x}.txt").write_text("\n".join(f"Zyqwoxel and {text}" for text in TEXTS))
    rules.to_disk(private / "teacher")
    blank_with_vectors().to_disk(private / "vectors")
    config = small_config(embeddings=["lookup", "vectors"])
    settings = {"output": tmp_path / "out", "config": config, "vectors": private / "vectors"}
    student = distill(private / "teacher", private / "a${x}.txt", **settings)
    student.to_disk(tmp_path / "copy")
    assert leaks(tmp_path / "out") == leaks(tmp_path / "copy") == []
    assert not (tmp_path / "out" / "teacher-labels").exists() and student.vocab.has_vector("Oslo")

    # Resuming a finished run reads the text again, and finds that there is nothing to train.
    weights = tmp_path / "out" / "ctxemb_tagger" / "model"
    written = weights.stat().st_mtime_ns
    distill(private / "teacher", private / "a${x}.txt", resume=True, **settings)
    assert len(seen) == 2 * len(TEXTS) and weights.stat().st_mtime_ns == written
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "out", private.name]


def test_stopped_training_keeps_a_student_and_goes_on_from_it(rules, tmp_path, monkeypatch):
    losses, update = [], SequenceTagger.update

    def counted(tagger, examples, **settings):
        if len(losses) == 20 and not (tmp_path / "meta.json").exists():
            raise KeyboardInterrupt
        losses.append(update(tagger, examples, **settings | {"losses": None})[tagger.name])

    monkeypatch.setattr(SequenceTagger, "update", counted)
    settings = {"output": tmp_path, "config": small_config(), "max_steps": 30}
    stopped = distill(rules, **settings).meta["report"]
    assert stopped["interrupted"] and spacy.load(tmp_path).meta["report"]["step"] == stopped["step"]
    finished = distill(rules, resume=True, **settings).meta["report"]
    assert not finished["interrupted"] and len(losses) == 20 + 31 - stopped["step"]
    assert losses[20] < losses[0] / 3


@pytest.mark.parametrize("again", ["force", "resume"])
def test_a_finished_student_is_never_lost(again, rules, tmp_path, monkeypatch):
    out, beside = tmp_path / "out", tmp_path / "out-interrupted"
    compare, update, calls = run.compare, SequenceTagger.update, count()

    def stop_and_compare(*arguments, **settings):
        signal.raise_signal(signal.SIGINT)
        return compare(*arguments, **settings)

    def update_or_stop(*arguments, **settings):
        if next(calls) == 2:
            signal.raise_signal(signal.SIGTERM)
        return update(*arguments, **settings)

    monkeypatch.setattr(run, "compare", stop_and_compare)
    assert "agreement" in distill(rules, output=out).meta["report"]
    before = contents(out)
    monkeypatch.setattr(SequenceTagger, "update", update_or_stop)
    assert distill(rules, output=out, max_steps=4, **{again: True}).meta["report"]["interrupted"]
    assert contents(out) == before and spacy.load(beside).meta["report"]["interrupted"]
    report = distill(rules, output=out, max_steps=4, resume=True).meta["report"]
    assert not report["interrupted"] and spacy.load(out).meta["report"] == report
    assert contents(out).keys() == before.keys() and not beside.exists()


def test_the_student_has_its_own_tokens_and_every_label_that_occurs(rules, tmp_path, monkeypatch):
    @spacy.Language.component("verb_phrases")
    def merge_and_label(doc):
        with doc.retokenize() as merger:
            merger.merge(doc[1:-2])
        doc.ents = [*doc.ents, Span(doc, 1, 2, "VERB")]
        return doc

    rules.add_pipe("verb_phrases")
    tokens, update = set(), SequenceTagger.update

    def noting(tagger, examples, **settings):
        tokens.update(token.text for example in examples for token in example.predicted)
        return update(tagger, examples, **settings)

    monkeypatch.setattr(SequenceTagger, "update", noting)
    monkeypatch.chdir(tmp_path)
    Path("fast").mkdir()
    assert distill(rules, output="fast").get_pipe("ctxemb_tagger").labels == ("LOC", "PER", "VERB")
    assert "went" in tokens and "went to" not in tokens


def test_spacys_own_classifier_can_be_the_student(tmp_path):
    name = save_tiny_transformer(tmp_path, "bert", "AutoModelForSequenceClassification")
    config = init_config(pipeline=["textcat"])
    config["components"]["textcat"]["model"]["length"] = 64
    with pytest.raises(CtxembError, match=r"no names for its labels .* --rename LABEL_0=NAME"):
        distill(name, TEXTS[:12], config=config)
    student = distill(name, TEXTS[:12], config=config, rename={"LABEL_0": "no", "LABEL_1": "yes"})
    assert student("A cat").cats.keys() == {"no", "yes"}


def test_a_pass_mixes_in_gold_data_and_never_the_held_out_texts(rules, tmp_path, monkeypatch):
    written = shards.Shards(tmp_path, teacher_from_pipeline("a", rules, None), "", [], [])
    written.write(shards.RawText.of(TEXTS), "utf-8", reuse=True, quiet=True)
    student = examples.StudentCorpus(written, [rules("Gold from Ada")], [], rules.vocab, seed=0)
    held, nlp = [doc.text for doc in student.dev], spacy.blank("en")
    first, second = ([example.text for example in student(nlp)] for _ in range(2))
    assert held and first != second
    assert sorted(first + held) == sorted(TEXTS + 3 * ["Gold from Ada"])

    read, reader = [], examples.read_shard
    monkeypatch.setattr(examples, "read_shard", lambda *given: read.append(1) or reader(*given))
    monkeypatch.setattr(examples, "_POOL", 2)
    next(student(nlp))
    assert len(read) <= 3 < len(written.files)  # One is the sample of the teacher's tokens.


@pytest.mark.parametrize("format", ["spacy", "jsonl"])
@pytest.mark.usefixtures("keep_work")
def test_the_output_of_annotate_is_not_labelled_again(rules, tmp_path, format, seen):
    rules.to_disk(tmp_path / "teacher")
    (text := tmp_path / "raw.txt").write_text("\n".join(TEXTS))
    (folder := tmp_path / "annotated").mkdir()
    for shard in cut_shards([text], 30, "utf-8"):
        done = annotate_shard(Job(str(tmp_path / "teacher"), "", format, None, -1), shard)
        (folder / f"{shard.name}.{format}").write_bytes(done.content)
    distill(rules, folder, output=tmp_path / "out")
    found = {doc.text: labelled(doc.ents) for doc in stored(tmp_path / "out")}
    assert not seen and found == {doc.text: labelled(doc.ents) for doc in rules.pipe(TEXTS)}


@pytest.mark.parametrize("target", ["ents", "spans", "pos"])
@pytest.mark.usefixtures("keep_work")
def test_our_tagger_gives_its_probabilities_and_the_student_writes_where_it_does(target, tmp_path):
    nlp = spacy.blank("en")
    config = tagger_config(arch("CharCNN", width=8), target=target, spans_key="found")
    tagger = nlp.add_pipe("ctxemb_tagger", config=config)
    tags = Example.from_dict(nlp.make_doc("Ada left"), {"pos": ["PROPN", "VERB"]})
    fit(nlp, [tags] if target == "pos" else entity_examples(nlp), steps=2)
    student = distill(nlp, TEXTS[:12], output=tmp_path).get_pipe("ctxemb_tagger")
    assert student.labels == tagger.labels and vars(student.target) == vars(tagger.target)
    doc = stored(tmp_path)[0]
    expected = tagger.tag_probabilities([nlp.make_doc(doc.text)])[0]
    np.testing.assert_allclose(get_soft_tags(doc).probabilities, expected, atol=1e-3)


def test_a_student_learns_intents_and_slots_at_once():
    def record(text):
        start, intent = len(text) - 5, "praise" if "likes" in text else "travel"
        slots = [{"start": start, "end": start + 4, "entity": "place"}]
        return {"text": text, "intent": intent, "entities": slots}

    data = [record(text) for text in TEXTS[:40]]
    settings = {"task": "intent", "preset": "fast", "lang": "en", "quiet": True}
    teacher = spacy_ctxemb.train(data, dev=data[:8], max_steps=30, **settings)
    with pytest.raises(CtxembError, match="Only a kind of span can be dropped"):
        distill(teacher, rename={"travel": ""})
    student = distill(teacher, rename={"place": "city", "praise": "like"}, max_steps=30)
    for text, intent in [("Kim likes Rome.", "like"), ("Ada went to Rome.", "travel")]:
        doc = student(text)
        assert doc.cats.keys() == {"like", "travel"} and doc.cats[intent] > 0.5
        assert labelled(doc.ents) == [("Rome", "city")]
    assert student.meta["report"]["agreement"] > 0.9


def test_a_damaged_shard_is_labelled_again(rules, tmp_path, seen):
    with pytest.raises(KeyboardInterrupt):
        distill(rules, stopping(), output=tmp_path)
    damaged = min((tmp_path / "teacher-labels").glob(".*.shard"))
    lost = len(shards.read_shard(damaged, rules.vocab))
    damaged.write_bytes(damaged.read_bytes()[:-20])
    distill(rules, output=tmp_path, resume=True)
    assert len(seen) == len(TEXTS) + lost


def test_spacys_own_pipeline_teaches_tags_or_some_of_its_entities(base_pipeline):
    nlp = spacy.load(base_pipeline)
    tagger = distill(nlp, TEXTS[:12], task="pos").get_pipe("ctxemb_tagger")
    assert set(tagger.labels) == set(nlp.get_pipe("tagger").labels) > {"PRP$", "$"}
    teacher = teacher_from_pipeline("a", nlp, None)
    teacher.rename({"GPE": ""})
    (doc,) = teacher.label([nlp.make_doc("Angela Merkel flew to France.")])
    assert labelled(doc.ents) == [("Angela Merkel", "PERSON")] and "GPE" not in teacher.labels


@pytest.mark.parametrize("tags", [["O", "B-PER", "I-PER"], ["DET", "NOUN", "VERB"]])
def test_a_token_classifier_labels_each_word_by_its_first_piece(tmp_path, tags, monkeypatch):
    monkeypatch.setattr(f"{teacher_from_hub.__module__}.has_bfloat16", lambda: False)
    head = "AutoModelForTokenClassification"
    name = save_tiny_transformer(tmp_path, "bert", head, id2label=dict(enumerate(tags)))
    teacher, text = teacher_from_hub(name, "en", None, -1), "the cat sat on Eve"
    pieces = pipeline("token-classification", name, ignore_labels=[], device="cpu")(text)
    expected = [piece["entity"] for piece in pieces if not piece["word"].startswith("##")]
    long, doc = teacher.label([teacher.nlp.make_doc(t) for t in ("word " * 90 + "\u200b", text)])
    if "O" in tags:
        assert [token.ent_type_ for token in doc] == [tag[2:] for tag in expected]
    else:
        assert [token.tag_ for token in doc] == expected and all(token.tag for token in long)


@pytest.mark.usefixtures("keep_work")
def test_a_text_classifier_teaches_its_probabilities_under_the_gold_names(tmp_path):
    head, names = "AutoModelForSequenceClassification", {0: "NEGATIVE", 1: "POSITIVE"}
    name = save_tiny_transformer(tmp_path / "model", "roberta", head, id2label=names)
    gold = [{"text": "Fine", "label": "positive"}, {"text": "Dull", "label": "negative"}]
    texts = [f"{TEXTS[0]} The old cat sat down.", *TEXTS[1:12]]
    student = distill(name, texts, train=gold, output=tmp_path / "out")
    assert student("A cat").cats.keys() == {"negative", "positive"}
    docs = {doc.text: doc for doc in stored(tmp_path / "out")}
    inputs = AutoTokenizer.from_pretrained(name)("The old cat sat down.", return_tensors="pt")
    with torch.no_grad():
        expected = AutoModelForSequenceClassification.from_pretrained(name)(**inputs).logits
    found = docs["The old cat sat down."].cats["positive"]
    assert found == pytest.approx(expected.softmax(1)[0, 1].item(), abs=0.02)


def test_a_classifier_reads_the_first_word_as_it_was_trained_to(tmp_path, monkeypatch):
    monkeypatch.setattr(f"{teacher_from_hub.__module__}.has_bfloat16", lambda: False)
    name = save_tiny_transformer(tmp_path, "roberta", "AutoModelForSequenceClassification")
    teacher = teacher_from_hub(name, "xx", None, -1)
    (doc,) = teacher.label([teacher.nlp.make_doc("cat sat")])
    scores = pipeline("text-classification", name, top_k=None, device="cpu")(["cat sat"])[0]
    assert doc.cats == pytest.approx({each["label"]: each["score"] for each in scores}, abs=1e-5)


def test_numbered_tags_must_be_named(tmp_path):
    name = save_tiny_transformer(tmp_path, "bert", "AutoModelForTokenClassification")
    with pytest.raises(CtxembError, match=r"no names for its tags \(LABEL_1\)"):
        teacher_from_hub(name, "xx", None, -1, {"LABEL_0": "O"})
    teacher = teacher_from_hub(name, "xx", None, -1, {"LABEL_0": "O", "LABEL_1": "B-PER"})
    assert (teacher.task.name, teacher.labels) == ("ner", ["PER"])


def test_a_teacher_without_a_trained_head_is_refused(tmp_path):
    name = save_tiny_transformer(tmp_path, id2label={0: "no", 1: "yes"})
    config = json.loads((tmp_path / "config.json").read_text())
    config["architectures"] = ["BertForSequenceClassification"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(CtxembError, match="lack the weights classifier"):
        teacher_from_hub(name, "xx", None, -1)
    AutoTokenizer.from_pretrained(name).save_pretrained(saved := tmp_path / "with-a-new-head")
    AutoModelForSequenceClassification.from_pretrained(name).save_pretrained(saved)
    with pytest.raises(CtxembError, match="random weights"):
        teacher_from_hub(str(saved), "xx", None, -1)


def test_labels_that_may_be_the_same_under_two_names_are_not_mixed(rules):
    teacher, gold = teacher_from_pipeline("a", rules, None), rules.make_doc("Ada left Oslo")
    gold.ents = [Span(gold, 0, 1, "PERSON"), Span(gold, 2, 3, "LOC")]
    with pytest.raises(CtxembError, match=r"only the teacher has PER, .* data has PERSON"):
        match_labels(teacher, [gold])
    teacher.rename({"PER": "PER"})
    with pytest.warns(CtxembWarning, match="never gives PERSON"):
        assert match_labels(teacher, [gold]) == {}

    gold.cats = {"us": 1.0, "eu": 1.0}
    classes = ["US", "us", "EU"]
    cased = Teacher("a", rules, get_task("textcat"), list, list, classes, is_multilabel=True)
    assert match_labels(cased, [gold]) == {"EU": "eu"}


def test_classes_with_other_names_are_matched_only_if_the_teacher_tells_them_apart():
    nlp = spacy.blank("en")

    def with_cats(text, cats):
        (doc := nlp(text)).cats = cats
        return doc

    def predict(docs):
        return [with_cats(d.text, {"UP": d.text == "good", "DOWN": d.text != "good"}) for d in docs]

    teacher = Teacher("a", nlp, get_task("textcat"), predict, list, ["DOWN", "UP"])
    bad = with_cats("bad", {"0": 1.0})
    assert match_labels(teacher, [with_cats("good", {"1": 1.0}), bad]) == {"UP": "1", "DOWN": "0"}
    with pytest.raises(CtxembError, match="--rename OLD=NEW"):
        match_labels(teacher, [with_cats("fine", {"1": 1.0}), bad])


def test_a_gold_label_that_the_teacher_lacks_is_reported(rules):
    gold = [("Ada left Acme.", {"entities": [(0, 3, "PER"), (9, 13, "ORG")]})]
    with pytest.warns(CtxembWarning, match="never gives ORG"):
        student = distill(rules, train=gold)
    assert student.get_pipe("ctxemb_tagger").labels == ("LOC", "ORG", "PER")


def test_bad_input_is_refused_before_anything_is_labelled(rules, tmp_path, seen):
    DocBin(docs=[rules.make_doc("No labels")]).to_disk(bare := tmp_path / "bare.spacy")
    (table := tmp_path / "texts.csv").write_text("id,text")
    (packed := tmp_path / "texts.csv.gz").write_bytes(gzip.compress(b"id,text"))
    for teacher, texts, settings, message in [
        (spacy.blank("en"), TEXTS, {}, "no component for entities, tags or classes"),
        (rules, TEXTS, {"task": "textcat"}, "It can teach --task ner"),
        (rules, TEXTS, {"task": "srl"}, "is for --task ner, chunk, pos, textcat and intent"),
        (rules, TEXTS, {"rename": {"ORG": "X"}}, "no label 'ORG' to rename"),
        (rules, TEXTS, {"config": "missing.cfg"}, "is no file, and none of small"),
        (rules, TEXTS, {"vectors": tmp_path / "missing"}, "Cannot load the pipeline"),
        (rules, "missing.txt", {}, "does not exist"),
        (rules, ["missing.txt"], {}, "does not exist"),
        (rules, [" ", ""], {}, "too little raw text"),
        (rules, ["A text", None], {}, "Text 2 is of type NoneType"),
        (rules, table, {}, "is a table"),
        (rules, packed, {}, "is a table"),
        (rules, TEXTS, {"config": small_config("pos")}, "--task pos, and the teacher gives ner"),
        (rules, bare, {}, "holds no labels for --task ner"),
        (bare, TEXTS, {}, "import flair-tagger"),
        (tmp_path / "missing", TEXTS, {}, "Cannot load the pipeline"),
        (save_tiny_transformer(tmp_path / "bert"), TEXTS, {}, "is a BertModel, and not a token"),
    ]:
        with pytest.raises(CtxembError, match=message):
            distill(teacher, texts, **settings)
    assert not seen
