"""Stanza's models against the real package, and downloads from a server of our own."""

import string
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import spacy
import torch
from huggingface_hub import constants, file_download
from spacy.tokens import Doc
from stanza.models.common.char_model import CharacterLanguageModel
from stanza.models.common.vocab import CharVocab

from spacy_ctxemb.interop.stanza_lm import read_stanza_lm
from spacy_ctxemb.nn.pretrained import load_char_lms
from spacy_ctxemb.pretraining.flair import pretrain_flair

from ..helpers import arch, build, ctxemb, refusals_of_mutations

SENTENCES = [["Der", "Bär", "tanzt", "."], ["a"], ["🙂", "10 000"]]


def stanza_pair(folder, **settings):
    vocab = {"char": CharVocab([list(string.printable + "ä")])}
    args = {"char_emb_dim": 6, "char_hidden_dim": 14, "char_num_layers": 1, "char_dropout": 0.0}
    args |= {"char_rec_dropout": 0.0, "char_unit_dropout": 0.0, **settings}
    models = [CharacterLanguageModel(args, vocab, is_forward_lm=way) for way in (True, False)]
    files = [folder / f"{name}_charlm" / "newswiki.pt" for name in ("forward", "backward")]
    for lm, file in zip(models, files, strict=True):
        for parameter in lm.parameters():
            parameter.data.uniform_(-0.4, 0.4)
        lm.eval()
        lm.charlstm_h_init.data *= 5  # A learned state can leave the range that int8 expects.
        lm.save(str(file))
    return models, files


@pytest.mark.parametrize("settings", [{}, {"char_num_layers": 2, "char_rec_dropout": 0.1}], ids=str)
@pytest.mark.parametrize("precision, error", [("float32", 1e-5), ("float16", 1e-3), ("int8", 0.02)])
def test_vectors_equal_stanzas(settings, precision, error, tmp_path):
    models, files = stanza_pair(tmp_path, **settings)
    assert not ctxemb("import", "stanza", *files[::-1], "-o", tmp_path / "lm", "--lang", "de")
    with torch.no_grad():
        sides = [lm.build_char_representation(SENTENCES) for lm in models]
    vocab = spacy.blank("de").vocab
    layer = build(arch("Flair", source=str(tmp_path / "lm"), precision=precision)).initialize()
    for found, *parts in zip(
        layer.predict([Doc(vocab, words=w) for w in SENTENCES]), *sides, strict=True
    ):
        np.testing.assert_allclose(found, torch.cat(parts, dim=1)[: len(found)], atol=error)
    assert "learned state" in ctxemb("export", "flair", tmp_path / "lm", "-o", tmp_path / "out")


def test_adapting_keeps_the_initial_state_and_the_unknown_id(tmp_path):
    assert not ctxemb("import", "stanza", *stanza_pair(tmp_path)[1], "-o", tmp_path / "lm")
    (text := tmp_path / "text.txt").write_text("".join(f"Größe {n} bitte\n" for n in range(200)))
    pretrain_flair([text], tmp_path / "new", init_from=tmp_path / "lm", max_steps=3)
    old, new = (load_char_lms(tmp_path / name)["forward"] for name in ("lm", "new"))
    assert torch.equal(old.initial_state, new.initial_state) and old.initial_state.any()
    assert new.encode("🙂").tolist() == old.encode("ß").tolist() == [1] != new.encode("ß").tolist()


def test_damaged_files_give_our_error_or_a_model(tmp_path):
    file = stanza_pair(tmp_path, char_emb_dim=1, char_hidden_dim=1)[1][0]
    assert refusals_of_mutations(file, read_stanza_lm) > 50


class Hub(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", f'"{abs(hash(self.path))}"')
        super().end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The address of the German pair's folder, on a server that stands in for the hub."""
    folder = "stanfordnlp/stanza-de/resolve/v1.15.0/models"
    stanza_pair(tmp_path / "served" / folder)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Hub, directory=tmp_path / "served")
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        fetch = partial(
            file_download.hf_hub_download, endpoint=address, cache_dir=tmp_path / "cache"
        )
        monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield f"{address}/{folder}"
        server.shutdown()


def test_init_config_fetches_the_languages_pair(hub, tmp_path):
    assert not ctxemb("init-config", tmp_path / "de.cfg", "--lang", "de", "--lm", "stanza")
    assert f'lm = "{tmp_path / "stanza-de"}"' in (tmp_path / "de.cfg").read_text()
    assert list(load_char_lms(tmp_path / "stanza-de")) == ["forward", "backward"]
    for options, cause in [
        (["--lang=de", "--name=x"], "could not be fetched"),
        (["--lang=el"], "no default"),
    ]:
        assert cause in ctxemb("import", "stanza", *options, "-o", tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_urls(hub, tmp_path):
    assert not ctxemb("import", "stanza", f"{hub}/forward_charlm/newswiki.pt", "-o", tmp_path / "a")
    assert list(load_char_lms(tmp_path / "a")) == ["forward"]
    assert "Cannot download" in ctxemb("import", "stanza", f"{hub}/none.pt", "-o", tmp_path / "b")
    assert "not a Stanza" in ctxemb("import", "stanza", f"{hub}/", "-o", tmp_path / "b")
    assert "does not exist" in ctxemb("import", "stanza", "models/typo.pt", "-o", tmp_path / "b")
