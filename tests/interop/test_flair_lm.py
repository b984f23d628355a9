"""Imported models against real Flair."""

import os
import pickle

import numpy as np
import pytest
import spacy
import torch
from flair.data import Dictionary, Sentence
from flair.embeddings import FlairEmbeddings
from flair.models import SequenceTagger
from spacy.tokens import Doc

from spacy_ctxemb.interop.flair_lm import read_flair_lms
from spacy_ctxemb.nn.pretrained import pack_char_lms

from ..helpers import arch, build, ctxemb, on_host, random_lms, refusals_of_mutations
from .flair_models import flair_lm

SENTENCES = [["The", "grass", "is", "green", "."], ["a"], ["Zoë", "🙂", "naïve", "10 000", "İ"]]


def assert_same_vectors(models, source, sentences):
    expected = []
    for words in sentences:
        parts = []
        for lm in models:
            FlairEmbeddings(lm).embed(sentence := Sentence(words))
            parts.append(torch.stack([token.embedding for token in sentence]))
        expected.append(torch.cat(parts, dim=1))
    docs = [Doc(spacy.blank("en").vocab, words=sentences[0])]
    docs += [Doc(docs[0].vocab, words=words) for words in sentences[1:]]
    layer = build(arch("Flair", source=str(source), context="doc", fine_tune=True)).initialize()
    for outputs in (layer.predict(docs), layer.begin_update(docs)[0]):
        np.testing.assert_allclose(on_host(outputs), torch.cat(expected), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"nlayers": 3},
        {"nout": 7},
        {"recurrent_type": "GRU"},
        {"recurrent_type": "gru", "nlayers": 2, "nout": 5},
        {"document_delimiter": "<|>", "has_decoder": False},
    ],
    ids=str,
)
def test_vectors_equal_flairs(settings, tmp_path):
    models = [flair_lm(True, **settings), flair_lm(False, **{**settings, "hidden_size": 17})]
    models[0].save(tmp_path / "f.pt")
    models[1].save(tmp_path / "b.pt")
    assert not ctxemb(
        "import", "flair", tmp_path / "b.pt", tmp_path / "f.pt", "-o", tmp_path / "lm"
    )
    assert_same_vectors(models, tmp_path / "lm", SENTENCES)


def test_vectors_equal_flairs_on_real_text(data, tmp_path):
    blocks = (data / "conll2000" / "test.txt").read_text().split("\n\n")[:25]
    sentences = [[line.split()[0] for line in block.splitlines()] for block in blocks]
    lm = flair_lm(False)
    lm.save(tmp_path / "b.pt")
    assert not ctxemb("import", "flair", tmp_path / "b.pt", "--output", tmp_path / "lm")
    assert_same_vectors([lm], tmp_path / "lm", sentences)


@pytest.mark.parametrize("protocol", [2, 4])
def test_old_container_with_cuda_storages_and_optimizer_state(protocol, tmp_path, monkeypatch):
    lm, path = flair_lm(), tmp_path / "f.pt"
    optimizer = torch.optim.Adam(lm.parameters())
    sum(parameter.sum() for parameter in lm.parameters()).backward()
    optimizer.step()
    lm.save_checkpoint(path, optimizer, epoch=1, split=2, loss=3.0)
    saved = torch.load(path, weights_only=False)
    for newer_key in ("document_delimiter", "recurrent_type", "has_decoder"):
        del saved[newer_key]
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    torch.save(saved, path, pickle_protocol=protocol, _use_new_zipfile_serialization=False)
    assert not ctxemb("import", "flair", path, "--output", tmp_path / "lm")
    assert_same_vectors([lm], tmp_path / "lm", SENTENCES)


@pytest.mark.parametrize("save", [torch.save, lambda it, path: path.write_bytes(pickle.dumps(it))])
def test_code_in_a_file_does_not_run(save, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save({"state_dict": MakesFolder()}, tmp_path / "f.pt")
    message = ctxemb("import", "flair", tmp_path / "f.pt", "--output", tmp_path / "lm")
    assert "f.pt" in message and "mkdir" in message
    assert [path.name for path in tmp_path.iterdir()] == ["f.pt"]


@pytest.mark.parametrize("zipped", [True, False])
def test_damaged_files_give_our_error_or_a_model(zipped, tmp_path):
    path = tmp_path / "f.pt"
    flair_lm(hidden_size=2, embedding_size=1).save(path)
    saved = torch.load(path, weights_only=False)
    torch.save(saved, path, pickle_protocol=4, _use_new_zipfile_serialization=zipped)
    assert refusals_of_mutations(path, read_flair_lms) > 50


def test_refusals(tmp_path):
    file, output = tmp_path / "f.pt", tmp_path / "lm"
    flair_lm().save(file)
    assert "second forward" in ctxemb("import", "flair", file, file, "--output", output)
    assert not output.exists()
    assert not ctxemb("import", "flair", file, "--output", output)
    assert "--force" in ctxemb("import", "flair", file, "--output", output)
    assert not ctxemb("import", "flair", file, "--output", output, "--force")
    assert "other files" in ctxemb("import", "flair", file, "--output", tmp_path, "--force")
    torch.save({"weights": torch.ones(2)}, file)
    assert "not a Flair language model" in ctxemb("import", "flair", file, "-o", tmp_path / "other")


@pytest.mark.parametrize(
    "shape", [{}, {"rank": 3, "unknown_id": 2}, {"cell": "gru", "layers": 2, "projection_size": 5}]
)
def test_exported_models_give_the_same_vectors_in_flair(shape, tmp_path):
    pack_char_lms(random_lms(**shape), "en").save(tmp_path / "lm")
    assert not ctxemb("export", "flair", tmp_path / "lm", "-o", tmp_path / "out")
    files = [str(tmp_path / "out" / name) for name in ("forward.pt", "backward.pt")]
    assert_same_vectors(files, tmp_path / "lm", SENTENCES)
    assert "--force" in ctxemb("export", "flair", tmp_path / "lm", "-o", tmp_path / "out")


@pytest.mark.parametrize(
    "theirs, ours",
    [
        ({"is_lower": True}, {"lower": True}),
        ({"with_whitespace": False}, {"with_whitespace": False}),
        ({"tokenized_lm": False}, {"tokenized": False}),
    ],
)
def test_flairs_other_ways_of_reading(theirs, ours, tmp_path):
    models, text = [flair_lm(True), flair_lm(False)], "The Cat, (it's Ours) sat."
    pack = []
    for lm, name in zip(models, "fb", strict=True):
        lm.save(tmp_path / f"{name}.pt")
        FlairEmbeddings(lm, **theirs).embed(sentence := Sentence(text))
        pack.append(torch.stack([token.embedding for token in sentence]))
    assert not ctxemb("import", "flair", *tmp_path.glob("*.pt"), "-o", tmp_path / "lm")
    layer = build(arch("Flair", source=str(tmp_path / "lm"), **ours)).initialize()
    found = on_host(layer.predict([spacy.blank("en")(text)]))
    np.testing.assert_allclose(found, torch.cat(pack, dim=1), atol=1e-5)

    (tags := Dictionary()).add_item("X")
    SequenceTagger(FlairEmbeddings(models[0], **theirs), tags, "tag").save(tmp_path / "tagger")
    assert not ctxemb("import", "flair", tmp_path / "tagger", "-o", tmp_path / "inner")
    layer = build(arch("Flair", source=str(tmp_path / "inner"))).initialize()
    loaded = build(arch("Flair", source=None)).from_bytes(layer.to_bytes())
    found = on_host(loaded.predict([spacy.blank("en")(text)]))
    SequenceTagger.load(tmp_path / "tagger").embeddings.embed(sentence := Sentence(text))
    np.testing.assert_allclose(found, torch.stack([t.embedding for t in sentence]), atol=1e-5)
