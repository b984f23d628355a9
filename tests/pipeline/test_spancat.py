import pytest
import spacy
from spacy.tokens import Doc, Span

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.corpora.corpus import make_corpus
from spacy_ctxemb.templates import make_config

from ..helpers import NESTED, fit, with_head


def spans(doc, key="sc"):
    return [(span.start, span.end, span.label_) for span in doc.spans[key]]


def test_it_learns_long_nested_and_doubly_labelled_spans():
    nlp, examples = with_head("spancat")
    fit(nlp, examples)
    docs = list(nlp.pipe(NESTED))
    assert list(map(spans, docs)) == list(NESTED.values())
    assert nlp.evaluate(examples)["spans_sc_f"] == 1
    group = docs[0].spans["sc"]
    assert group.attrs["scores"] == pytest.approx([span._.ctxemb_score for span in group])
    nlp.get_pipe("ctxemb_spancat").threshold = group.attrs["scores"].min() + 1e-7
    assert len(nlp(docs[0].text).spans["sc"]) == len(group) - 1


def test_spans_may_cross_and_have_another_key():
    nlp, examples = with_head("spancat", spans_key="mine")
    gold, crossing = examples[0].reference, [(0, 3, "A"), (2, 6, "A")]
    gold.spans["mine"] = [Span(gold, *span) for span in crossing]
    fit(nlp, examples)
    assert spans(nlp(gold.text), "mine") == crossing


def test_what_cannot_be_learned_is_named():
    nlp, examples = with_head("spancat")
    nlp.initialize(lambda: examples)
    examples[0].predicted[3].is_sent_start = True
    with pytest.warns(CtxembWarning, match="cross a sentence boundary"):
        nlp.update(examples)
    examples[1].reference.spans["sc"] = [Span(examples[1].reference, 0, 1, "NEW")]
    with pytest.raises(CtxembError, match="cannot learn 'NEW'"):
        nlp.update(examples[1:])
    with pytest.raises(CtxembError, match="found no spans"):
        with_head("spancat")[0].initialize()


def test_missing_annotation_is_not_learned_as_no_span():
    nlp, examples = with_head("spancat")
    fit(nlp, examples)
    gold = examples[0].reference
    gold.spans["sc"] = list(gold.spans["sc"])[:3]
    denied = nlp.update(examples[:1], sgd=False)["ctxemb_spancat"]
    gold.set_ents([], missing=[gold[9:]])
    assert nlp.update(examples[:1], sgd=False)["ctxemb_spancat"] < 1 < denied


def test_entities_keep_their_missing_annotation_when_they_become_spans():
    nlp = spacy.blank("en")
    gold = Doc(nlp.vocab, ["Mira", "in", "Oslo"], ents=["B-PER", "O", ""])
    (example,) = make_corpus([gold], task="spancat")(nlp)
    assert spans(example.reference) == [(0, 1, "PER")]
    assert [token.ent_iob_ for token in example.reference] == ["B", "O", ""]


def test_replacing_the_spans_of_a_base_pipeline_is_announced(tmp_path):
    (nlp := spacy.blank("en")).add_pipe("span_ruler", config={"spans_key": "sc"})
    nlp.to_disk(tmp_path)
    with pytest.warns(CtxembWarning, match="will replace"):
        make_config("spancat", base=str(tmp_path))
