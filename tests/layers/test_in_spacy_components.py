"""Our layers train inside spaCy's own components."""

import pytest
import spacy
from spacy.training import Example
from thinc.api import Adam

from ..helpers import arch, blank_with_vectors, fit, stacked

DATA = [
    ("Bob met the cat", ["N", "V", "D", "N"], [1, 1, 3, 1], ["s", "ROOT", "d", "o"], (0, 3, "PER")),
    (
        "She lives in Oslo",
        ["P", "V", "I", "N"],
        [1, 1, 1, 2],
        ["s", "ROOT", "p", "o"],
        (13, 17, "LOC"),
    ),
]
PARSER = {"@architectures": "spacy.TransitionBasedParser.v2", "extra_state_tokens": False}
PARSER |= {"hidden_width": 16, "maxout_pieces": 2, "use_upper": True}
HEADS = {
    "ner": ({**PARSER, "state_type": "ner"}, {}, "ents_f"),
    "parser": ({**PARSER, "state_type": "parser"}, {"min_action_freq": 1}, "dep_las"),
    "tagger": ({"@architectures": "spacy.Tagger.v2"}, {}, "tag_acc"),
    "spancat": ({"@architectures": "spacy.SpanCategorizer.v1"}, {}, "spans_sc_f"),
    "textcat": ({"@architectures": "spacy.TextCatEnsemble.v2"}, {}, "cats_macro_f"),
}


def full_stack(lm):
    return stacked(
        flair=arch("Flair", source=lm),
        tuned=arch("Flair", source=lm, fine_tune=True),
        chars=arch("CharCNN", width=8),
        vectors=arch("WordVectors", fine_tune=True),
        lookup=arch("WordLookup", width=8),
    )


def examples_for(nlp):
    examples = []
    for text, tags, heads, deps, entity in DATA:
        cats = {label: float(label == entity[2]) for label in ("PER", "LOC")}
        gold = {"tags": tags, "heads": heads, "deps": deps, "entities": [entity], "cats": cats}
        examples.append(Example.from_dict(nlp.make_doc(text), {**gold, "spans": {"sc": [entity]}}))
    return examples


@pytest.mark.parametrize("placing", ["inline", "bare", "shared"])
@pytest.mark.parametrize("factory", HEADS)
def test_component_learns_and_reloads(factory, placing, lm_path, tmp_path):
    nlp, (head, settings, score) = blank_with_vectors(), HEADS[factory]
    tok2vec = full_stack(lm_path)
    if placing != "bare":
        tok2vec = arch("BiLSTM", embed=tok2vec, hidden_size=12, locked_dropout=0.1)
    if placing == "shared":
        nlp.add_pipe("tok2vec", config={"model": tok2vec})
        tok2vec = {"@architectures": "spacy.Tok2VecListener.v1", "width": 24}
    nlp.add_pipe(factory, config={"model": {**head, "tok2vec": tok2vec}, **settings})
    examples = examples_for(nlp)
    nlp.initialize(lambda: examples)
    ours = [n for n in nlp.pipeline[0][1].model.walk() if n.shims]
    before = [layer.shims[0].to_bytes() for layer in ours]
    # At the higher rate, spancat's logistic output saturates and stops learning.
    most_steps, rate = (150, 0.003) if factory == "spancat" else (90, 0.01)
    optimizer = Adam(rate)
    for step in range(1, most_steps + 1):
        nlp.update(examples, sgd=optimizer)
        if step % 10 == 0 and nlp.evaluate(examples_for(nlp))[score] == 1:
            break
    moved = [layer.shims[0].to_bytes() != saved for layer, saved in zip(ours, before, strict=True)]
    assert moved.count(False) == 1 and len(moved) >= 5
    nlp.to_disk(tmp_path)
    assert spacy.load(tmp_path).evaluate(examples_for(nlp))[score] == 1


def test_our_tagger_listens_and_can_replace_its_listener(lm_path, tmp_path):
    nlp = blank_with_vectors()
    nlp.add_pipe("tok2vec", config={"model": arch("CharCNN", width=16)})
    listener = {"@architectures": "spacy.Tok2VecListener.v1", "width": 16}
    nlp.add_pipe("ctxemb_tagger", config={"model": arch("CRFTagger", tok2vec=listener)})
    fit(nlp, [*examples_for(nlp), Example(nlp.make_doc(""), nlp.make_doc(""))])
    assert nlp.evaluate(examples_for(nlp))["ents_f"] == 1
    nlp.replace_listeners("tok2vec", "ctxemb_tagger", ["model.tok2vec"])
    nlp.remove_pipe("tok2vec")
    nlp.to_disk(tmp_path)
    assert spacy.load(tmp_path).evaluate(examples_for(nlp))["ents_f"] == 1
