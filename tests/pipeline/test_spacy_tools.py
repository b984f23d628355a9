"""The tagger under spaCy's own commands, listeners and plain training loop."""

import pickle

import numpy as np
import pytest
import spacy
from spacy.cli.find_threshold import find_threshold
from spacy.tokens import DocBin
from thinc.api import Adam, fix_random_seed

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.training.optimizer import make_warmup_linear

from ..helpers import ENTITIES, arch, entity_examples, fit
from .test_tagger import make

TEXT = ENTITIES[0][0]
LISTENER = {"@architectures": "spacy.Tok2VecListener.v1", "width": 16}


def listening():
    fix_random_seed(0)
    nlp, embed = spacy.blank("en"), arch("CharCNN", width=8)
    nlp.add_pipe("tok2vec", config={"model": arch("BiLSTM", embed=embed, hidden_size=8)})
    nlp.add_pipe("ctxemb_tagger", config={"model": arch("CRFTagger", tok2vec=LISTENER)})
    nlp.initialize(lambda: entity_examples(nlp))
    return nlp


def test_both_ways_to_update_a_shared_encoder_give_the_same_weights():
    nlp, optimizer = listening(), Adam(0.02)
    for _ in range(4):
        nlp.update(entity_examples(nlp), sgd=optimizer)
    other, optimizer = listening(), Adam(0.02)
    for _ in range(4):
        other.update(entity_examples(other), sgd=False)
        for _, component in other.pipeline:
            component.finish_update(optimizer)
    np.testing.assert_allclose(nlp(TEXT).tensor, other(TEXT).tensor, atol=1e-6)
    assert np.abs(nlp(TEXT).tensor - listening()(TEXT).tensor).max() > 0.01


def test_a_tagger_without_its_encoder_says_so():
    source, nlp = listening(), spacy.blank("en")
    nlp.add_pipe("ctxemb_tagger", source=source)
    with pytest.raises(CtxembError, match="16 columns, and none has run"):
        nlp(TEXT)
    nlp.add_pipe("tok2vec", first=True, config={"model": arch("CharCNN", width=4)})
    nlp.get_pipe("tok2vec").initialize(lambda: entity_examples(nlp))
    with pytest.raises(CtxembError, match="another has set 4"):
        list(nlp.pipe([TEXT]))

    source, nlp = listening(), spacy.blank("en")
    expected = [token._.ctxemb_score for token in source(TEXT)]
    source.replace_listeners("tok2vec", "ctxemb_tagger", ["model.tok2vec"])
    nlp.add_pipe("ctxemb_tagger", source=source)
    assert [token._.ctxemb_score for token in nlp(TEXT)] == pytest.approx(expected)


def test_find_threshold(tmp_path):
    nlp = make()
    fit(nlp, entity_examples(nlp), steps=10)
    nlp.to_disk(tmp_path / "model")
    DocBin(docs=[eg.reference for eg in entity_examples(nlp)]).to_disk(tmp_path / "dev.spacy")
    _, best, scores = find_threshold(
        tmp_path / "model",
        tmp_path / "dev.spacy",
        "ctxemb_tagger",
        "threshold",
        "ents_f",
        n_trials=3,
    )
    nlp.get_pipe("ctxemb_tagger").threshold = 0.5
    assert scores[0.5] == nlp.evaluate(entity_examples(nlp))["ents_f"]
    assert scores[1.0] == 0 < scores[0.0] <= best


def test_a_git_lfs_pointer_in_place_of_the_weights_is_named(tmp_path):
    listening().to_disk(tmp_path)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    (tmp_path / "ctxemb_tagger" / "model").write_text(pointer)
    with pytest.raises(CtxembError, match="Git LFS pointer"):
        spacy.load(tmp_path)


def test_analyze_pipes_sees_what_the_components_assign():
    nlp = make()
    nlp.add_pipe("ctxemb")
    nlp.add_pipe("merge_entities")
    analysis = nlp.analyze_pipes()
    assert analysis["problems"]["merge_entities"] == []
    assert analysis["attrs"]["doc._.ctxemb"]["assigns"] == ["ctxemb"]


def default_tagger(lm_path):
    nlp = spacy.blank("en")
    config = {"model": {"tok2vec": {"hidden_size": 4, "embed": {"source": lm_path}}}}
    return nlp, nlp.add_pipe("ctxemb_tagger", config=config)


def test_the_default_tagger_centres_the_language_models_columns(lm_path):
    nlp, tagger = default_tagger(lm_path)
    nlp.initialize(lambda: entity_examples(nlp))
    vectors = tagger.model.layers[0].layers[0].predict([nlp.make_doc(t) for t, _ in ENTITIES])
    assert np.abs(np.concatenate(vectors).mean(axis=0)).max() < 1e-5


def test_the_default_tagger_still_initialises_without_examples(lm_path):
    nlp, tagger = default_tagger(lm_path)
    tagger.add_label("PER")
    with pytest.warns(CtxembWarning, match="learns slowly"):
        nlp.initialize()
    # Weights that have been trained on the plain columns must go on getting those.
    before, nlp = tagger.model.layers[0].to_bytes(), pickle.loads(pickle.dumps(nlp))
    nlp.get_pipe("ctxemb_tagger").initialize(lambda: entity_examples(nlp), labels=["PER"])
    assert nlp.get_pipe("ctxemb_tagger").model.layers[0].to_bytes() == before


@pytest.mark.parametrize("total", [1, 10, 1000, 0, "${training.max_steps}"])
def test_no_step_has_a_learning_rate_of_zero(total):
    schedule, steps = make_warmup_linear(0.01, 50, total), total if total in (1, 10) else 1000
    rates = [next(schedule) for _ in range(steps)]
    assert min(rates) > 0 and 0.005 <= max(rates) <= 0.01
