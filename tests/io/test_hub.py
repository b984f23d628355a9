"""Loading from the Hugging Face hub, which here is a cache folder and no network."""

import json
import shutil

import huggingface_hub
import pytest
import transformers

from spacy_ctxemb import CtxembError
from spacy_ctxemb.io import hub
from spacy_ctxemb.nn.embed.transformer_import import import_transformer

from ..tiny_transformers import save_tiny_transformer

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The id a/model has three layers, and had two in its branch `old`."""
    folder = tmp_path / "models--a--model"
    (folder / "refs").mkdir(parents=True)
    for branch, commit, depth in (("main", NEW, 3), ("old", OLD, 2)):
        save_tiny_transformer(folder / "snapshots" / commit, num_hidden_layers=depth)
        (folder / "refs" / branch).write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    # transformers 4 has copies of both.
    for name, value in {"TRANSFORMERS_CACHE": str(tmp_path), "_is_offline_mode": True}.items():
        monkeypatch.setattr(transformers.utils.hub, name, value, raising=False)
    return folder / "snapshots" / NEW


@pytest.mark.parametrize("name, depth", [("a/model", 3), ("a/model@old", 2), (f"a/model@{OLD}", 2)])
def test_a_name_may_have_a_revision(cache, name, depth, capsys):
    capsys.readouterr()
    assert hub.read_config(name).num_hidden_layers == depth
    assert len(import_transformer(name, None, False)[0].blocks) == depth
    assert capsys.readouterr().err == ""


def test_a_folder_may_have_an_at_sign_but_no_revision(cache, tmp_path):
    assert hub.read_config(str(shutil.copytree(cache, tmp_path / "mine@2"))).num_hidden_layers == 3
    with pytest.raises(CtxembError, match="a folder has none"):
        hub.read_config(f"{cache}@old")


def test_a_download_says_its_size_and_a_failed_one_names_the_way_out(cache, monkeypatch, capsys):
    (cache / "model.safetensors").unlink()
    metadata = huggingface_hub.HfFileMetadata("commit", "etag", "place", 331_000_000, None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: metadata)
    with pytest.raises(CtxembError, match=r"a/model.*--preset small"):
        import_transformer("a/model", None, False)
    assert "Downloading a/model (331 MB)" in capsys.readouterr().err


def test_a_load_goes_on_if_the_size_cannot_be_had(cache, monkeypatch):
    def slow(*arguments, **settings):
        raise TimeoutError

    model = transformers.AutoModel.from_pretrained(cache)
    (cache / "model.safetensors").unlink()
    model.save_pretrained(cache, max_shard_size="20KB")
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", slow)
    assert hub.load_model("a/model", "AutoModel")[1] == []


def test_a_models_own_code_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    settings = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    with pytest.raises(CtxembError, match="needs code of its own"):
        hub.read_config(str(tmp_path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("add, first", [(True, "Ġcat"), (False, "c")])
@pytest.mark.parametrize("family", ["roberta", "modernbert"])
def test_a_space_before_the_first_word_is_a_choice(tmp_path, family, add, first):
    name = save_tiny_transformer(tmp_path, family)
    assert hub.load_tokenizer(name, add_prefix_space=add).tokenize("cat")[0] == first


def test_a_slow_tokenizer_is_refused_plainly(tmp_path):
    transformers.ByT5Tokenizer().save_pretrained(tmp_path)
    with pytest.raises(CtxembError, match="has no fast tokenizer"):
        hub.load_tokenizer(str(tmp_path))
