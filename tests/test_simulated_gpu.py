"""How the GPU path uses its device: the copies that a batch costs, and the size of its batches."""

import numpy as np
import pytest
import spacy
import torch
from thinc.api import Adam, use_ops
from torch.nn import functional

from spacy_ctxemb import set_precision
from spacy_ctxemb.nn.devices import select_device
from spacy_ctxemb.nn.embed.transformer import Transformer

from .helpers import (
    DEMO,
    arch,
    build,
    fit,
    intent_config,
    intent_examples,
    on_host,
    stacked,
    tagger_config,
)
from .simulated_gpu import cupy, simulated_gpu
from .test_contract import assert_same
from .tiny_transformers import save_tiny_transformer

TEXTS = [f"fly to Oslo on day {number}" for number in range(10, 50)]
GIGABYTE = 2**30


@pytest.fixture
def gpu():
    with simulated_gpu() as meter:
        select_device(0)
        yield meter


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    name = save_tiny_transformer(tmp_path_factory.mktemp("transformer"), "modernbert")
    return {"@architectures": "spacy-ctxemb.TransformerLayers.v2", "name": name}


def embedder(config):
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb", config={"model": config}).initialize()
    return nlp


def copies(gpu, work):
    """The copies to the host and to the GPU."""
    gpu.downloads = gpu.uploads = 0
    work()
    return gpu.downloads, gpu.uploads


def spy(monkeypatch, owner, name, note):
    """Returns a list, to which each call adds what `note` makes of its arguments."""
    notes, original = [], getattr(owner, name)

    def noting(*args, **kwargs):
        notes.append(note(*args, **kwargs))
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, noting)
    return notes


def test_the_stand_in_refuses_what_a_gpu_would(gpu):
    tensor, array = torch.ones(3, device="cuda"), cupy.ones(3)
    assert tensor[1:].is_cuda and torch.from_dlpack(array).is_cuda and not torch.ones(3).is_cuda
    mistakes = [tensor.numpy, lambda: tensor + torch.ones(3), lambda: tensor * np.ones(3)]
    mistakes += [lambda: np.asarray(array), lambda: array + np.ones(3)]
    mistakes += [
        lambda: cupy.concatenate([array, np.ones(3)]),
        lambda: cupy.from_dlpack(tensor.cpu()),
    ]
    for mistake in mistakes:
        with pytest.raises((TypeError, RuntimeError)):
            mistake()
    assert copies(gpu, lambda: (tensor.sum().item(), array.get(), cupy.asarray([1]))) == (2, 1)


# An intent parser has two halves, and each copies its own scores.
@pytest.mark.parametrize(
    "kind, downloads",
    [("tagger", 1), ("student", 1), ("ensemble", 1), ("prototypes", 1), ("intent", 2)],
)
def test_a_batch_is_copied_to_the_host_once_and_gives_the_cpus_answers(
    kind, downloads, gpu, layers, lm_path
):
    tuned = layers | {"fine_tune": 1, "standardize": True, "precision": "fastest"}
    embed = stacked(a=tuned, b=arch("Flair", source=lm_path), c=arch("CharCNN", width=8))
    table = layers | {"depth": 0, "standardize": True}
    words = arch("WordBiLSTM", embed=table, mlp_size=8, hidden_size=4)
    factory, config = {
        "tagger": ("ctxemb_tagger", tagger_config(embed)),
        "student": ("ctxemb_tagger", {"model": arch("CRFTagger", tok2vec=words)}),
        "ensemble": ("ctxemb_textcat", {"model": arch("TextEnsemble", tok2vec=embed, buckets=64)}),
        "prototypes": ("ctxemb_textcat", {"model": arch("TextPrototypes", tok2vec=embed)}),
        "intent": ("ctxemb_intent", intent_config(embed)),
    }[kind]
    (trained := spacy.blank("en")).add_pipe(factory, config=config)
    fit(trained, intent_examples(trained), steps=2)
    saved = trained.to_bytes()
    nlp = spacy.util.load_model_from_config(trained.config).from_bytes(saved)

    nlp("The first call moves the weights")
    few, many = (copies(gpu, lambda n=n: list(nlp.pipe(TEXTS[:n]))) for n in (2, 40))
    assert few == many and many[0] == downloads

    set_precision(nlp, "float32")
    with use_ops("cpu"):
        on_cpu = spacy.util.load_model_from_config(nlp.config).from_bytes(saved)
        set_precision(on_cpu, "float32")
        expected = list(on_cpu.pipe(TEXTS[:3]))
    assert_same(nlp.pipe(TEXTS[:3]), expected, error=1e-4)


def test_a_word_list_is_not_copied_for_each_doc(gpu):
    nlp = embedder(arch("Gazetteer", patterns=str(DEMO / "names.tsv")))
    assert copies(gpu, lambda: list(nlp.pipe(TEXTS))) == copies(gpu, lambda: nlp(TEXTS[0]))


def test_more_blocks_need_no_more_copies(gpu, layers):
    shallow, deep = (embedder(layers | {"depth": depth}) for depth in (2, 3))
    for nlp in (shallow, deep):
        nlp("The first call moves the weights")
    assert copies(gpu, lambda: shallow("a cat")) == copies(gpu, lambda: deep("a cat"))


def test_the_cache_of_frozen_layers_costs_one_copy_for_all_windows(gpu, layers):
    model, nlp = build(layers | {"fine_tune": 1}).initialize(), spacy.blank("en")
    docs = list(nlp.pipe(["a", "a cat sat", *TEXTS]))
    assert copies(gpu, lambda: model.begin_update(docs))[0] == 1
    few, many = (copies(gpu, lambda n=n: model.begin_update(docs[:n])) for n in (1, 42))
    assert few == many and many[0] == 0


def test_weights_are_narrowed_once_and_again_after_an_update(gpu, layers, monkeypatch):
    narrowed = spy(monkeypatch, Transformer, "narrowed", lambda _, blocks, dtype: blocks)
    model = build(layers | {"fine_tune": 1, "precision": "float16", "cache_mb": 0}).initialize()
    docs = list(spacy.blank("en").pipe(TEXTS[:2]))
    before = on_host(model.predict(docs))
    types = spy(monkeypatch, functional, "linear", lambda _, weight, bias: weight.dtype)
    model.predict(docs)
    assert narrowed == [range(2), range(2, 3)] and set(types) == {torch.float16}
    outputs, backprop = model.begin_update(docs)
    backprop(outputs)
    model.finish_update(Adam(0.1))
    assert not np.allclose(on_host(model.predict(docs)), before, atol=0.005)
    assert narrowed[2:] == [range(2, 3)]


def test_an_update_does_not_wait_for_the_gpu_and_is_that_of_the_cpu(gpu, layers):
    def updated():
        model = build(layers | {"fine_tune": 2, "dropout": 0.0}).initialize()
        optimizer, docs = Adam(0.01, grad_clip=0.1), list(spacy.blank("en").pipe(TEXTS[:2]))
        for _ in range(2):
            outputs, backprop = model.begin_update(docs)
            backprop([output + 1 for output in outputs])
            assert copies(gpu, lambda: model.finish_update(optimizer)) == (0, 0)
        with model.use_params(optimizer.averages):
            return on_host(model.predict(docs))

    with use_ops("cpu"):
        expected = updated()
    np.testing.assert_allclose(updated(), expected, atol=1e-3)


def test_attention_does_not_use_cudnn(gpu, layers, monkeypatch):
    nlp, is_on = embedder(layers), torch.backends.cuda.cudnn_sdp_enabled
    seen = spy(monkeypatch, functional, "scaled_dot_product_attention", lambda *_: is_on())
    nlp("a cat")
    assert seen == [False] * 3 and is_on()


@pytest.mark.parametrize("gigabytes, docs, pieces", [(0, 4, 2048), (3, 12, 6144)])
def test_batches_follow_the_free_memory(gigabytes, docs, pieces, gpu, layers, monkeypatch):
    nlp, gpu.free = embedder(layers | {"depth": 1}), gigabytes * GIGABYTE
    batches = spy(monkeypatch, nlp.get_pipe("ctxemb"), "_embed", len)
    read = spy(monkeypatch, Transformer, "embed", lambda _, ids, lengths: len(ids))
    list(nlp.pipe([" cat" * 200 + " " * 9200] * 3 + [" cat" * 2500] * 10))
    assert batches[0] == docs and max(read) == pytest.approx(pieces, abs=64)


@pytest.mark.parametrize("name", ["transformer", "flair"])
def test_frozen_layers_halve_their_batch_if_memory_runs_out(name, gpu, layers, lm_path):
    model = build(layers if name == "transformer" else arch("Flair", source=lm_path))
    docs = list(spacy.blank("en").pipe(TEXTS))
    expected = model.initialize(X=docs).predict(docs)
    whole = copies(gpu, lambda: model.predict(docs))
    gpu.largest = 25_000
    assert copies(gpu, lambda: model.predict(docs)) > whole
    np.testing.assert_allclose(on_host(model.predict(docs)), on_host(expected), atol=1e-5)


class CupyOutOfMemoryError(MemoryError):
    pass


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, CupyOutOfMemoryError])
def test_a_batch_is_halved_until_it_fits_and_the_next_are_that_small(error, gpu, monkeypatch):
    nlp = embedder(arch("CharCNN"))
    expected, most_docs = list(nlp.pipe(TEXTS)), 5

    def check(docs):
        if len(docs) > most_docs:
            raise error("Out of memory")
        return len(docs)

    fitted = spy(monkeypatch, nlp.get_pipe("ctxemb"), "_embed", check)
    tried = spy(monkeypatch, nlp.get_pipe("ctxemb"), "_embed", len)
    assert_same(nlp.pipe(TEXTS, batch_size=16), expected)
    assert fitted == [4] * 10 and tried == [16, 8, 4, 4, 8, 4, 4, *[4] * 6]
    most_docs = 0
    with pytest.raises(error):
        list(nlp.pipe(TEXTS))
