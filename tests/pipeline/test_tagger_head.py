"""What a tagger offers through its head: probabilities, soft targets and new labels."""

import itertools
import math
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import spacy
import torch
from spacy.tokens import Doc, DocBin
from spacy.training import Example
from thinc.api import Adam, Softmax, chain, fix_random_seed, with_array

from spacy_ctxemb import CtxembError
from spacy_ctxemb.layers.api import Context, declare
from spacy_ctxemb.layers.heads.tagger_head import BestTags, TaggerHead
from spacy_ctxemb.layers.shim import module_of
from spacy_ctxemb.nn.heads.tag_head import TagHead
from spacy_ctxemb.pipeline.soft_tags import set_soft_tags
from spacy_ctxemb.pipeline.tagger import SequenceTagger

from ..helpers import ENTITIES, arch, build, entity_examples, fit, labelled, tagger_config
from .test_tagger import make

TEXTS = [text for text, _ in ENTITIES]


@pytest.fixture(scope="module")
def unsure():
    fix_random_seed(0)
    nlp = make()
    fit(nlp, entity_examples(nlp), steps=6)
    return nlp


def tagger_of(nlp):
    return nlp.get_pipe("ctxemb_tagger")


def path_probabilities(tagger, doc):
    emissions = tagger.model.predict([doc])[0]
    crf = module_of(tagger.model, TagHead).chain(learned=True, constrained=True)
    weights = {}
    for path in itertools.product(range(len(tagger.tags)), repeat=len(doc)):
        edges = crf.start[path[0]] + crf.end[path[-1]]
        moves = (edges + crf.transitions[path[:-1], path[1:]].sum()).item()
        weights[path] = math.exp(emissions[range(len(doc)), path].sum() + moves)
    total = sum(weights.values())
    return {path: weight / total for path, weight in weights.items()}


def test_probabilities_agree_with_a_sum_over_all_paths(unsure):
    tagger, words = tagger_of(unsure), ["New", "York", "City"]
    paths = path_probabilities(tagger, Doc(unsure.vocab, words))
    expected = np.zeros((3, len(tagger.tags)))
    for path, probability in paths.items():
        expected[range(3), path] += probability
    docs = [Doc(unsure.vocab, w) for w in (["a"], [], ["\n", *words])]
    _, empty, found = tagger.tag_probabilities(docs)
    assert empty.shape == (0, len(tagger.tags)) and not found[0].any()
    np.testing.assert_allclose(found[1:], expected, atol=1e-5)

    golds = [["B-LOC", "L-LOC", "O"], ["-", "U-PER", "-"], ["-", "-", "-"]]
    examples = [Example.from_dict(Doc(unsure.vocab, words), {"entities": tags}) for tags in golds]
    numbers, logs = tagger.gold_tag_numbers(examples), tagger.gold_log_probabilities(examples)
    for gold, own, log in zip(golds, numbers, logs, strict=True):
        assert [tagger.tags[number] if number >= 0 else "-" for number in own] == gold
        agreeing = sum(p for path, p in paths.items() if ((own == path) | (own < 0)).all())
        assert log == pytest.approx(math.log(agreeing), abs=1e-5)


def soft_examples(nlp, tags, arrays):
    references = [nlp.make_doc(text) for text in TEXTS]
    for reference, array in zip(references, arrays, strict=True):
        set_soft_tags(reference, tags, array)
    stored = DocBin(docs=references, store_user_data=True).to_bytes()
    return [
        Example(nlp.make_doc(d.text), d) for d in DocBin().from_bytes(stored).get_docs(nlp.vocab)
    ]


def test_a_student_learns_the_teachers_probabilities(unsure):
    teacher, student = tagger_of(unsure), make()
    expected = teacher.tag_probabilities(map(unsure.make_doc, TEXTS))
    fit(student, soft_examples(student, teacher.tags[::-1], [a[:, ::-1] for a in expected]), 80)
    found = tagger_of(student).tag_probabilities(map(student.make_doc, TEXTS))
    assert np.concatenate(expected).max(axis=1).min() < 0.7
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=0.05)


def test_certain_soft_tags_are_gold_tags_and_mix_with_them(unsure):
    tagger, hard = tagger_of(unsure), entity_examples(unsure)
    certain = [np.eye(len(tagger.tags))[numbers] for numbers in tagger.gold_tag_numbers(hard)]
    soft = soft_examples(unsure, tagger.tags, certain)
    scores = tagger.model.predict([example.predicted for example in hard])
    loss, gradients = tagger.get_loss(hard, scores)
    for examples in (soft, [soft[0], hard[1], hard[2], soft[3]]):
        own_loss, own_gradients = tagger.get_loss(examples, scores)
        assert own_loss == pytest.approx(loss, abs=1e-5)
        np.testing.assert_allclose(np.vstack(own_gradients), np.vstack(gradients), atol=1e-6)
    with pytest.raises(CtxembError, match="a probability for each of 8 tokens"):
        set_soft_tags(hard[0].reference, tagger.tags, certain[1])


def test_a_new_label_changes_nothing_until_it_is_learned(tmp_path):
    nlp = make()
    nlp.initialize(lambda: entity_examples(nlp))
    optimizer = Adam(0.02)
    for _ in range(25):
        nlp.update(entity_examples(nlp), sgd=optimizer)
    before = [labelled(doc.ents) for doc in nlp.pipe(TEXTS)]
    assert [tagger_of(nlp).add_label("DAY") for _ in range(2)] == [1, 0]
    assert [labelled(doc.ents) for doc in nlp.pipe(TEXTS)] == before and any(before)
    new = Example.from_dict(nlp.make_doc("We met on Monday."), {"entities": [(10, 16, "DAY")]})
    for _ in range(25):
        nlp.update([new, *entity_examples(nlp)], sgd=optimizer)
    with nlp.use_params(optimizer.averages):
        nlp.to_disk(tmp_path)
    loaded = spacy.load(tmp_path)
    assert labelled(loaded(new.text).ents) == [("Monday", "DAY")]
    assert [labelled(doc.ents) for doc in loaded.pipe(TEXTS)] == before


@pytest.mark.parametrize(
    "target, tags, added",
    [
        ("tag", ["A", "B", "C"], ["X"]),
        ("ents", ["B-A", "O", "I-A"], ["B-X", "I-X"]),
        ("ents", ["O", "S-A", "B-A", "E-A", "I-A"], ["B-X", "I-X", "E-X", "S-X"]),
    ],
)
def test_a_new_label_follows_the_tag_scheme(target, tags, added):
    nlp = make(target=target)
    tagger = tagger_of(nlp)
    tagger.initialize_with_tags(tags, [nlp.make_doc("a")])
    for weight in module_of(tagger.model, TagHead).parameters():
        torch.nn.init.normal_(weight, std=3)
    before = [doc.to_json() for doc in nlp.pipe(TEXTS)]
    tagger.add_label("X")
    assert list(tagger.tags) == tags + added
    assert [doc.to_json() for doc in nlp.pipe(TEXTS)] == before


def test_initialising_again_with_more_labels_keeps_the_weights(unsure):
    nlp = pickle.loads(pickle.dumps(unsure))
    new = Example.from_dict(nlp.make_doc("Monday"), {"entities": ["U-DAY"]})
    nlp.initialize(lambda: [new])
    assert tagger_of(nlp).labels == ("LOC", "PER", "DAY")
    assert [nlp(text).to_json() for text in TEXTS] == [unsure(text).to_json() for text in TEXTS]


@dataclass(kw_only=True)
class SoftmaxHead(TaggerHead):
    """A head that has nothing to do with the CRF, over a model that gives probabilities."""

    def marginals(self, model, scores, sequences):
        return np.concatenate(scores)[sequences.rows]

    def loss(self, model, scores, sequences, gold):
        gradient = np.zeros_like(np.concatenate(scores))
        truths = np.eye(gradient.shape[1])[gold.tags]
        gradient[sequences.rows] = self.marginals(model, scores, sequences) - truths
        return float((gradient**2).sum()), np.split(gradient, np.cumsum([*map(len, scores)])[:-1])

    def decode(self, model, scores, sequences, how):
        chances = self.marginals(model, scores, sequences)
        return BestTags(chances.argmax(axis=1), chances.max(axis=1), chances.max(axis=1))

    def log_likelihoods(self, model, scores, sequences, tags):
        logs = np.log(self.marginals(model, scores, sequences)[range(len(tags)), tags])
        return np.add.reduceat(logs, sequences.lengths.cumsum() - sequences.lengths)


def test_the_tagger_works_with_another_head(device):
    if device != "cpu":
        pytest.skip("This head is written in NumPy.")
    nlp, embed = spacy.blank("en"), build(arch("WordLookup", width=16))
    model = chain(embed, with_array(Softmax(nO=9, nI=16)))
    model.attrs.update(declare(SoftmaxHead(context=Context())))
    tagger, examples, optimizer = SequenceTagger(nlp.vocab, model), entity_examples(nlp), Adam(0.1)
    tagger.initialize(lambda: examples)
    for _ in range(20):
        tagger.update(examples, sgd=optimizer)
    doc = tagger(nlp.make_doc(TEXTS[1]))
    assert labelled(doc.ents) == [("Bob", "PER"), ("Oslo", "LOC")]
    confidences = [token._.ctxemb_score for token in doc]
    assert tagger.tag_probabilities([doc])[0].max(axis=1) == pytest.approx(confidences)
    assert tagger.gold_log_probabilities(examples)[1] == pytest.approx(np.log(confidences).sum())


def test_too_many_tags_are_refused_before_any_memory_is_taken():
    nlp = make(target="tag")
    tags = [f"T{number}" for number in range(10_000)]
    example = Example(Doc(nlp.vocab, tags), Doc(nlp.vocab, tags, tags=tags))
    with pytest.raises(CtxembError, match="10,000 tags, and 5,000 are the most"):
        nlp.initialize(lambda: [example])


def test_a_new_tagger_expects_as_many_words_outside_spans_as_its_data_has():
    nlp = spacy.blank("en")
    tagger = nlp.add_pipe("ctxemb_tagger", config=tagger_config(arch("CharCNN", width=8)))
    doc = nlp.make_doc("Ada" + " and" * 19)
    nlp.initialize(lambda: [Example.from_dict(doc, {"entities": [(0, 3, "PER")]})])
    assert tagger.tag_probabilities([doc])[0][:, tagger.tags.index("O")].mean() > 0.9
