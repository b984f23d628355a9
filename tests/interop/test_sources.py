"""What a source means, and the messages for files that only look like models."""

import inspect
import re
import shutil
from pathlib import Path

import pytest
from flair.embeddings import FlairEmbeddings
from flair.models import SequenceTagger

from spacy_ctxemb.interop.flair_names import FLAIR_NAMES, LANGUAGE_MODELS, TAGGERS
from spacy_ctxemb.interop.sources import locate

from ..helpers import ctxemb

TAGGER = Path(__file__).with_name("older_flair") / "0.11.3.pt"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"


class Fetches(Exception):
    """Carries the address that Flair was about to download."""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_names_mean_what_they_mean_to_flair(monkeypatch):
    def stop(address, **_):
        raise Fetches(address if "://" in address else f"hf://{address}")

    monkeypatch.setattr("flair.embeddings.token.cached_path", stop)
    monkeypatch.setattr("flair.models.sequence_tagger_model.cached_path", stop)
    monkeypatch.setattr("flair.models.sequence_tagger_model.hf_download", stop)
    for load, names in [(FlairEmbeddings, LANGUAGE_MODELS), (SequenceTagger._fetch_model, TAGGERS)]:
        theirs = re.findall(r'^ +"([\w-]+)": f?"', inspect.getsource(load), re.MULTILINE)
        assert len(theirs) > 50 and set(theirs) - {"model_params"} <= names.keys()
        for name in names:
            with pytest.raises(Fetches) as fetched:
                load(name)
            assert locate(name, FLAIR_NAMES) == str(fetched.value)


def test_a_name_is_fetched_into_a_folder_of_that_name(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *place, **_: asked.append(place) or TAGGER
    )
    for _ in range(2):
        assert not ctxemb("import", "flair-tagger", "ner", "-o", "ner", "--force")
    assert not ctxemb("import", "flair", "de-ner", "-o", "lm")
    assert asked[1:] == [(f"flair/ner-{x}", "pytorch_model.bin") for x in ("english", "german")]


def test_only_a_model_here_hides_a_published_one():
    Path("flair").mkdir()
    assert locate("flair/ner-english") == "hf://flair/ner-english"
    assert locate("flair/typo.pt") == "flair/typo.pt"
    Path("flair/mine").mkdir()
    assert locate("flair/mine/typo.pt") == "flair/mine/typo.pt"
    Path("ner").mkdir()
    Path("ner/final-model.pt").touch()
    assert "is a folder" in ctxemb("import", "flair-tagger", "ner", "-o", "out")


def test_a_model_of_elmo_for_many_langs_is_named():
    Path("144").mkdir()
    Path("144/config.json").write_text('{"seed": 1, "config_path": "cnn.json"}')
    Path("144/cnn.json").write_text('{"encoder": {}, "token_embedder": {}}')
    Path("144/encoder.pkl").touch()
    for command in [
        "import elmo 144 -o out",
        "import elmo 144 144/encoder.pkl -o out",
        "import elmo 144/config.json 144/encoder.pkl -o out",
        "import elmo 144/cnn.json 144/encoder.pkl -o out",
        "init-config a.cfg --lm 144",
    ]:
        assert "ELMoForManyLangs" in ctxemb(*command.split())
    assert "two files" in ctxemb("import", "elmo", "options.json", "-o", "out")


@pytest.mark.parametrize(
    "command, file",
    [
        ("import flair a.pt -o out", "a.pt"),
        ("import flair-tagger a.pt -o out", "a.pt"),
        ("import stanza a.pt -o out", "a.pt"),
        ("import elmo a.json a.hdf5 -o out", "a.json"),
        ("export flair lm -o out", "lm/model.safetensors"),
        ("export flair lm -o out", "lm/config.json"),
        ("vectors import a.bin -o out", "a.bin"),
        ("vectors import a.vec.gz -o out", "a.vec.gz"),
        ("vectors neighbors v cat", "v/vocab/vectors"),
        ("vectors bias v --words a.json", "a.json"),
        ("vectors name v a.txt --map a.safetensors", "a.safetensors"),
        ("annotate v a.txt -o out", "v/tokenizer"),
    ],
)
def test_a_git_lfs_pointer_is_named(command, file, lm_path):
    shutil.copytree(lm_path, "lm")
    Path("a.txt").write_text("cat 1.5 2.5\n")
    if " v " in command:
        assert not ctxemb("vectors", "import", "a.txt", "-o", "v")
    Path(file).write_text(POINTER)
    assert f"{file} is a Git LFS pointer" in ctxemb(*command.split())
