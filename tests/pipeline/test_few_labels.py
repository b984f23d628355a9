"""Learning from few examples, from names and from raw text, and declining texts of no class.

The static vectors stand in for a sentence encoder: the words of a topic lie around its name.
"""

import pickle
import random

import numpy as np
import pytest
import spacy
import torch
from spacy.training import Example
from thinc.api import fix_random_seed
from torch.nn import functional

from spacy_ctxemb import CtxembError, CtxembWarning, explain
from spacy_ctxemb.pipeline.class_evidence import ClassEvidence
from spacy_ctxemb.text.class_phrases import name_in_words
from spacy_ctxemb.training.calibration import familiarity_percentiles
from spacy_ctxemb.training.prototypes import left_out_cosines

from ..helpers import arch, fit

TOPICS = ("food", "sport", "music")
PROTOTYPES = arch("TextPrototypes", tok2vec=arch("WordVectors"), buckets=997)


def classifier(model=PROTOTYPES, name_noise=0.5, **settings):
    """Each topic, and "weather", has forty words such as "food7"."""
    fix_random_seed(0)
    nlp, generator = spacy.blank("en"), np.random.default_rng(0)
    for topic in (*TOPICS, "weather"):
        centre, *noises = generator.normal(size=(42, 32)).astype("float32")
        nlp.vocab.set_vector(topic, centre + name_noise * noises.pop())
        for number, noise in enumerate(noises):
            nlp.vocab.set_vector(f"{topic}{number}", centre + 1.5 * noise)
    return nlp, nlp.add_pipe("ctxemb_textcat", config={"model": model, **settings})


def texts_of(topic, count, seed=0):
    generator = random.Random(f"{topic}{seed}")
    return [" ".join(f"{topic}{generator.randrange(40)}" for _ in range(3)) for _ in range(count)]


def examples_of(nlp, count, topics=TOPICS, labels=None, seed=0):
    return [
        Example.from_dict(nlp.make_doc(text), {"cats": {label: 1.0}})
        for topic, label in zip(topics, labels or topics, strict=True)
        for text in texts_of(topic, count, seed)
    ]


def recall(nlp, topic, label=None):
    docs = list(nlp.pipe(texts_of(topic, 100, seed=9)))
    return np.mean([max(doc.cats, key=doc.cats.get) == (label or topic) for doc in docs])


def answered(nlp, *topics):
    texts = [text for topic in topics for text in texts_of(topic, 200, seed=9)]
    return np.mean([doc._.ctxemb_label is not None for doc in nlp.pipe(texts)])


@pytest.mark.parametrize(
    "label, words",
    [
        ("card_arrival", "card arrival"),
        ("AddToPlaylist", "add to playlist"),
        ("ATMSupport", "atm support"),
        ("rec.sport/Hockey", "rec sport hockey"),
        ("__label__spam", "spam"),
        ("हिन्दी_समाचार", "हिन्दी समाचार"),
        ("体育", "体育"),
        ("cat", "cat"),
        *((label, "") for label in ("0", "-1", "1.0", "LABEL_3", "class2", "Topic B", "A", "?")),
    ],
)
def test_names_become_words_and_placeholders_do_not(label, words):
    assert name_in_words(label) == words


def test_names_and_descriptions_alone_give_a_classifier():
    nlp, pipe = classifier()
    pipe.initialize(list, nlp=nlp, descriptions={"Food": "", "sport": "", "LABEL_2": "music"})
    assert min(map(recall, [nlp] * 3, TOPICS, pipe.labels)) > 0.9
    assert answered(nlp, "weather") == 1  # There is no text to set a threshold by.


def test_a_class_that_nothing_describes_is_refused():
    nlp, pipe = classifier()
    with pytest.raises(CtxembError, match="'LABEL_2' has no examples, and its name"):
        pipe.initialize(list, nlp=nlp, descriptions={"food": "", "LABEL_2": ""})


def test_raw_text_mends_poor_names_even_if_the_classes_differ_in_size():
    raw, scores = [*texts_of("food", 150), *texts_of("sport", 40), *texts_of("music", 20)], []
    for texts in ([], raw):
        nlp, pipe = classifier(name_noise=2.0)
        pipe.evidence = ClassEvidence(dict.fromkeys(TOPICS, ""), list(map(nlp.make_doc, texts)))
        pipe.initialize(list, nlp=nlp)
        scores.append(min(recall(nlp, topic) for topic in TOPICS))
    assert scores[0] < 0.9 and scores[1] > 0.95
    assert answered(nlp, *TOPICS) > 0.85 and answered(nlp, "weather") < 0.2


def test_a_class_without_examples_holds_its_own_beside_those_with_some():
    nlp, pipe = classifier()
    pipe.evidence = ClassEvidence({"music": ""})
    fit(nlp, examples_of(nlp, 10, TOPICS[:2]), 20, rate=0.002)
    pipe.calibrate(examples_of(nlp, 10, TOPICS[:2], seed=1))
    assert min(recall(nlp, topic) for topic in TOPICS) > 0.9


def test_names_that_the_examples_contradict_are_ignored():
    prototypes = []
    for labels in (["music", "sport"], ["0", "1"]):
        nlp, pipe = classifier()
        fit(nlp, examples_of(nlp, 10, ["sport", "music"], labels), 0)
        prototypes.append(pipe.model.shims[0].module_for(pipe.model).prototypes)
    assert torch.allclose(*prototypes, atol=0.02)


@pytest.mark.parametrize("dev_texts", [0, 1, 100])
def test_texts_of_no_class_are_declined_with_or_without_dev_data(dev_texts):
    nlp, pipe = classifier()
    fit(nlp, examples_of(nlp, 10), 10, rate=0.002)
    if dev_texts:
        pipe.calibrate(examples_of(nlp, dev_texts, seed=1))
    assert answered(nlp, *TOPICS) > 0.91 and answered(nlp, "weather") < 0.3
    assert nlp("food1 food2 food3")._.ctxemb_label == "food"
    assert nlp("")._.ctxemb_label is None and sum(nlp("").cats.values()) == pytest.approx(1)


def test_a_handful_of_examples_is_enough_to_decline_by():
    nlp, _ = classifier()
    fit(nlp, examples_of(nlp, 3), 10, rate=0.002)
    assert answered(nlp, *TOPICS) > 0.85 and answered(nlp, "weather") < 0.4


def test_the_coverage_is_kept_and_can_be_moved_at_load_time(tmp_path):
    nlp, pipe = classifier()
    fit(nlp, examples_of(nlp, 5), 5, rate=0.002)
    pipe.calibrate(examples_of(nlp, 200, seed=1))
    nlp.to_disk(tmp_path)
    assert answered(pickle.loads(pickle.dumps(nlp)), *TOPICS) == pytest.approx(0.95, abs=0.03)
    for coverage in (0.5, 1.0):
        loaded = spacy.load(tmp_path, config={"components.ctxemb_textcat.coverage": coverage})
        assert answered(loaded, *TOPICS) == pytest.approx(coverage, abs=0.06)
        assert loaded("weather1").cats == pytest.approx(nlp("weather1").cats)
    assert answered(loaded, "weather") == 1
    with pytest.raises(CtxembError, match="coverage is a share"):
        classifier(coverage=95)


def test_another_model_declines_by_its_confidence_once_it_is_calibrated():
    nlp, pipe = classifier(arch("TextMean", tok2vec=arch("WordVectors")))
    fit(nlp, examples_of(nlp, 10), 10)
    assert answered(nlp, "weather") == 1
    pipe.calibrate(examples_of(nlp, 100, seed=1))
    assert answered(nlp, *TOPICS) == pytest.approx(0.95, abs=0.04)
    assert answered(nlp, "weather") < 0.5


def test_with_several_labels_the_answer_is_the_best_one_above_the_threshold():
    nlp, pipe = classifier(PROTOTYPES | {"exclusive_classes": False})
    pipe.initialize(list, nlp=nlp, descriptions=dict.fromkeys(TOPICS, ""))
    both, neither = (
        " ".join(texts_of(a, 3) + texts_of(b, 2)) for a, b in [TOPICS[:2], ["weather"] * 2]
    )
    doc = nlp(both)
    assert [label for label, value in doc.cats.items() if value > 0.5] == ["food", "sport"]
    assert (doc._.ctxemb_label, nlp(neither)._.ctxemb_label) == ("food", None)


@pytest.mark.parametrize("is_topical, count", [(True, 30), (False, 30), (False, 5)])
def test_the_data_chooses_the_model_and_the_config_follows(is_topical, count, tmp_path):
    """Only a character CNN can read words that have no static vector. A tie keeps the model."""
    embed = arch("WordVectors") if is_topical else arch("CharCNN", width=8)
    nlp, pipe = classifier(alternative=arch("TextMean", tok2vec=embed))
    examples = examples_of(nlp, count, TOPICS if is_topical else ("good", "awful"))
    fit(nlp, examples, 1)
    assert pipe.has_prototypes == (is_topical or count == 5)
    nlp.to_disk(tmp_path)
    loaded = spacy.load(tmp_path)
    assert loaded.config["components"]["ctxemb_textcat"]["alternative"] is None
    assert loaded("good1 food1").cats == pytest.approx(nlp("good1 food1").cats)


def test_a_model_without_prototypes_says_that_it_cannot_use_names_or_raw_text():
    nlp, pipe = classifier(arch("TextMean", tok2vec=arch("WordVectors")))
    pipe.evidence = ClassEvidence({"weather": ""})
    with pytest.raises(CtxembError, match="cannot learn from a name"):
        fit(nlp, examples_of(nlp, 2), 0)
    nlp, pipe = classifier(arch("TextMean", tok2vec=arch("WordVectors")))
    pipe.evidence = ClassEvidence(raw_docs=[nlp.make_doc("food1")])
    with pytest.warns(CtxembWarning, match="raw text is not used"):
        fit(nlp, examples_of(nlp, 2), 0)


def test_the_evidence_adds_up_to_the_logit():
    nlp, _ = classifier()
    fit(nlp, examples_of(nlp, 5), 5)
    rests = []
    for doc in nlp.pipe(["food1 sport2 food3", "music4 food5"]):
        logits = np.log(list(doc.cats.values()))
        total = sum(share for _, share in explain(nlp, doc, "food", top=None))
        rests.append(logits[0] - logits.mean() - total)
    assert rests[0] == pytest.approx(rests[1], abs=1e-3)


def test_left_out_cosines_are_those_of_classes_without_the_text():
    torch.manual_seed(0)
    texts, truths = functional.normalize(torch.randn(6, 5)), torch.rand(6, 2)
    found = left_out_cosines(texts, truths, truths.T @ texts)
    assert torch.allclose(
        found[0], functional.normalize(truths[1:].T @ texts[1:]) @ texts[0], atol=1e-5
    )


def test_few_texts_do_not_set_a_threshold_that_they_cannot_show():
    values = np.linspace(0.5, 0.9, 9)
    assert familiarity_percentiles(values)[9:11] == [-1, 0.5]
    assert familiarity_percentiles(values, [0.3] * 101)[9:11] == [0.3, 0.5]
