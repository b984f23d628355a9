import gc
import os
from contextlib import nullcontext
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import catalogue
import pytest
import torch
from spacy.lang.en import EnglishDefaults
from thinc.api import fix_random_seed

from spacy_ctxemb import CtxembError
from spacy_ctxemb.nn.devices import select_device
from spacy_ctxemb.nn.pretrained import pack_bilm, pack_char_lms

from .helpers import ROOT, random_bilm, random_lms
from .simulated_gpu import simulated_gpu

if find_spec("hypothesis"):  # `make test-gpu` does without it.
    from hypothesis import settings

    settings.register_profile(
        "quick", max_examples=30, deadline=None, derandomize=True, database=None
    )
    settings.load_profile("quick")

# These are about what layers compute, which must not depend on threads. The other tests train tiny
# models, on which a second thread costs more than it gives.
WITH_TWO_THREADS = [
    ROOT / "tests" / name
    for name in (
        *("nn", "predict", "pretraining", "layers/embed", "layers/encode", "test_contract.py"),
        *("pipeline/test_load.py", "pipeline/test_embedder.py", "pipeline/test_serving.py"),
    )
]
# spaCy takes a quarter of a second to add English's 1,300 special cases to each new tokenizer.
# The tests that are not about text build hundreds of pipelines, and get only a few of them.
WITH_ALL_SPECIAL_CASES = [
    ROOT / "tests" / name for name in ("corpora", "interop", "text", "vectors", "test_formats.py")
]
ALL_SPECIAL_CASES = EnglishDefaults.tokenizer_exceptions
FEW_SPECIAL_CASES = {
    text: tokens
    for text, tokens in ALL_SPECIAL_CASES.items()
    if text.isspace() or text in ("'s", "don't", "didn't", "can't", "Dr.", "Mr.")
}
# spaCy's registries would search all installed entry points again for each name and saved file.
ENTRY_POINTS = metadata.entry_points()
catalogue.AVAILABLE_ENTRY_POINTS = {g: ENTRY_POINTS.select(group=g) for g in ENTRY_POINTS.groups}
# torch, transformers and Flair hold millions of objects, which the collector would keep visiting.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    torch.set_num_threads(2 if any(map(item.path.is_relative_to, WITH_TWO_THREADS)) else 1)
    needs_all = any(map(item.path.is_relative_to, WITH_ALL_SPECIAL_CASES))
    EnglishDefaults.tokenizer_exceptions = ALL_SPECIAL_CASES if needs_all else FEW_SPECIAL_CASES


def pytest_addoption(parser):
    devices = ["cpu", "cuda", "simulated"]
    parser.addoption("--device", choices=devices, default="cpu", help="Where layers run.")
    parser.addoption("--real-size", action="store_true", help="Full-size models in tests/gpu.")


def pytest_ignore_collect(collection_path, config):
    if collection_path == ROOT / "tests" / "gpu" and config.getoption("--device") == "cpu":
        return True
    return None


@pytest.fixture(scope="session", autouse=True)
def device(request):
    """With --device cuda or simulated, every layer that a test builds is on that GPU."""
    name = request.config.getoption("--device")
    with simulated_gpu() if name == "simulated" else nullcontext():
        try:
            select_device(-1 if name == "cpu" else 0)
        except CtxembError as error:
            pytest.exit(str(error), returncode=1)
        yield "cpu" if name == "cpu" else "cuda"


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef):
    """A shared fixture is built before any test's seed is set, and must not depend on the order."""
    if fixturedef.scope != "function":
        fix_random_seed(0)


@pytest.fixture(autouse=True)
def seeded():
    fix_random_seed(0)


@pytest.fixture(scope="session")
def lm_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("lm") / "tiny"
    pack_char_lms(random_lms(), "en").save(path)
    pack_bilm(random_bilm(), "en").save(path.with_name("tiny-elmo"))
    return str(path)


@pytest.fixture(scope="session")
def elmo_path(lm_path):
    return f"{lm_path}-elmo"


def give_up(reason):
    """Skip a test that lacks its corpus or download, unless all of them are required."""
    (pytest.fail if os.environ.get("CTXEMB_REQUIRE_DATA") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    path = Path(os.environ.get("CTXEMB_DATA", ROOT.parent / "shared" / "data"))
    if not path.is_dir():
        give_up(f"No corpora at {path}. Set CTXEMB_DATA.")
    return path


@pytest.fixture(
    scope="session",
    params=os.environ.get("CTXEMB_BASE_PIPELINE", "en_core_web_sm").split(os.pathsep),
    ids=lambda name: Path(name).name,
)
def base_pipeline(request):
    import spacy

    if not (Path(request.param).exists() or spacy.util.is_package(request.param)):
        pytest.skip("en_core_web_sm is not installed, and CTXEMB_BASE_PIPELINE is not set.")
    return request.param
