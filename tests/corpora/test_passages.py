"""A sentence keeps its neighbours from the data to the score, where the model reads them."""

import pytest
import spacy
from thinc.api import Config

from spacy_ctxemb import train
from spacy_ctxemb.corpora.corpus import make_corpus
from spacy_ctxemb.layers.embed.transformer import TransformerOptions
from spacy_ctxemb.layers.options import layers_with
from spacy_ctxemb.pipeline.tagger import SequenceTagger
from spacy_ctxemb.templates import make_config

from ..helpers import ctxemb
from ..tiny_transformers import save_tiny_transformer

SENTENCE = "We O\nmet O\nAda B-PER\nByron I-PER\n. O\n\n"


@pytest.fixture
def documents(tmp_path):
    """Two documents, of 200 and of 10 words."""
    path = tmp_path / "news.conll"
    path.write_text("".join(f"-DOCSTART- O\n\n{SENTENCE * count}" for count in (40, 2)))
    return path


def test_passages_are_whole_sentences_of_one_document(documents):
    docs = [each.reference for each in make_corpus(documents, passages=True)(spacy.blank("en"))]
    assert [(len(doc), len(doc.ents)) for doc in docs] == [(150, 30), (50, 10), (10, 2)]


def test_accurate_trains_more_on_a_gpu():
    def settings(gpu):
        config = Config().from_str(make_config(preset="accurate", gpu=gpu), interpolate=False)
        stack = config["components"]["ctxemb_tagger"]["model"]["tok2vec"]["embed"]["*"]
        return stack["transformer"]["fine_tune"], config["training"]["max_steps"]

    assert all(0 < cpu < gpu for cpu, gpu in zip(settings(False), settings(True), strict=True))


def test_accurate_is_trained_and_scored_with_neighbours(documents, tmp_path, monkeypatch):
    name, output = save_tiny_transformer(tmp_path / "model"), tmp_path / "pipeline"
    lengths = {"update": set(), "predict": set()}

    def watch(method):
        def watched(self, items, **settings):
            lengths[method].update(map(len, items))
            return own(self, items, **settings)

        own = getattr(SequenceTagger, method)
        monkeypatch.setattr(SequenceTagger, method, watched)

    watch("update")
    settings = {"dev": documents, "max_steps": 2, "quiet": True}
    nlp = train(
        documents, preset="accurate", lang="xx", transformer=name, output=output, **settings
    )
    ((_, options),) = layers_with(nlp.get_pipe("ctxemb_tagger").model, TransformerOptions)
    assert options.context.extent == "doc" and options.fine_tune == 3
    assert max(lengths["update"]) == 150

    lengths["update"].clear()
    train(documents, from_pipeline=output, **settings)
    assert max(lengths["update"]) == 150

    watch("predict")
    assert not ctxemb("errors", output, documents)
    assert max(lengths["predict"]) == 200
