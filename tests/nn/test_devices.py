"""What can be checked of the GPU path without a GPU.

On the meta device a tensor that was made on the CPU is an error, and so is reading a value, which
on a GPU would be a synchronisation.
"""

import numpy as np
import pytest
import spacy
import torch
from thinc.api import Model, MPSOps, use_ops
from thinc.compat import has_cupy, has_torch_mps_gpu
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from spacy_ctxemb import CtxembError, CtxembWarning, set_precision
from spacy_ctxemb.layers.heads.pooling import Pool, k_max_pooling, region_pooling
from spacy_ctxemb.layers.shim import device_of
from spacy_ctxemb.nn import devices
from spacy_ctxemb.nn.cudnn import exact_float32
from spacy_ctxemb.nn.embed.char_cnn import CharCNN
from spacy_ctxemb.nn.embed.flair import CharLMs, ReadingRule
from spacy_ctxemb.nn.embed.flair_words import FlairCharLSTM, FlairWordTable
from spacy_ctxemb.nn.embed.tables import WordTable
from spacy_ctxemb.nn.encode.bilstm import BiLSTM, Dropouts
from spacy_ctxemb.nn.encode.window import WindowEncoder
from spacy_ctxemb.nn.heads.antecedents import AntecedentRanker, Mentions
from spacy_ctxemb.nn.heads.bidaf import BiDAF
from spacy_ctxemb.nn.heads.classifiers import NgramMember, TextCNN
from spacy_ctxemb.nn.heads.esim import ESIM
from spacy_ctxemb.nn.heads.sentence_network import Scopes, SentenceNetwork
from spacy_ctxemb.nn.heads.tag_head import TagHead
from spacy_ctxemb.nn.recurrent import RecurrentLayer
from spacy_ctxemb.predict.convolution import sliding_windows
from spacy_ctxemb.text.tags import biluo_tags

from ..helpers import arch, ctxemb, entity_examples, fit, random_bilm, random_lms, tagger_config

SENTENCES, WORDS, LENGTHS = [("a", "cat"), ("The", "dog", "ran")], ["a", "cat"], np.array([2, 3])
TAGS = biluo_tags("A")


class OneDevice(TorchDispatchMode):
    """The meta device alone lets some operators take an index from the CPU."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kinds = {t.device.type for t in tree_leaves(args) if torch.is_tensor(t) and t.dim()}
        assert len(kinds) <= 1, function
        return function(*args, **(kwargs or {}))


def text_cnn(module, x):
    windows = sliding_windows(LENGTHS, 2, "wide")
    pool = Pool(region_pooling(2, k_max_pooling(2)), SENTENCES, windows.counts, windows.centres)
    pool.add(module.convolutions[0](x, windows), 0)
    return pool.result()


def roles(module, x):
    return module(
        module.convolve(x, LENGTHS), Scopes(np.array([0, 2]), LENGTHS, np.array([1, 2])), 0.1
    )


def answers(module, x):
    return module.read(module(x)[:2], module(x)[2:], x[2:], LENGTHS[None], 0.1).starts


def antecedents(module, x):
    words, mentions = module(x), Mentions(*[np.arange(3)] * 7)
    vectors = module.embed_mentions(words, mentions, 0.1)
    ranking = module.rank(vectors, mentions, range(3), reach=2, keep=2)[1]
    return ranking.scores.sum() + module.mention_logits(words, np.array([2, 1, 3, 2, 1]))


MODULES = {
    "flair": (
        lambda: CharLMs(random_lms(rank=3, layers=2)),
        lambda m, _: m.embed(SENTENCES, ReadingRule()),
    ),
    "elmo": (random_bilm, lambda m, _: m.embed(SENTENCES)),
    "bilstm": (lambda: BiLSTM(4, 3, 2, 5), lambda m, x: m(x, LENGTHS, Dropouts(0.1, 0.1, 0.1))),
    "gru": (lambda: BiLSTM(4, 3, 1, None, "gru"), lambda m, x: m(x, LENGTHS, Dropouts())),
    "char-cnn": (lambda: CharCNN(4, 3, [2], [3], 1, 9), lambda m, _: m(WORDS)),
    "flair-chars": (lambda: FlairCharLSTM("?abc", 3, 2), lambda m, _: m(WORDS)),
    "flair-words": (lambda: FlairWordTable(WORDS, 3, "affine"), lambda m, _: m(WORDS)),
    "lookup": (lambda: WordTable(list(WORDS), 3, 9, 0.1), lambda m, _: m(m.find(WORDS))),
    "window": (lambda: WindowEncoder(4, 3, 3, 2, 5, "tanh"), lambda m, x: m(x, LENGTHS, 0.1)),
    "text-cnn": (lambda: TextCNN(4, [2], [3], 1, "relu", 4, 2), text_cnn),
    "ngrams": (lambda: NgramMember(5, 2), lambda m, _: m(np.arange(3), np.array([0, 1, 1]), 2)),
    "srl": (lambda: SentenceNetwork(4, TAGS, 4, 3, 3, 2, 2), roles),
    "esim": (lambda: ESIM(4, 2, 6, 4), lambda m, x: m(x, x, LENGTHS[None], 0.1)),
    "bidaf": (lambda: BiDAF(4, 6, 4), answers),
    "coref": (lambda: AntecedentRanker(4, 6, 3), antecedents),
}


@pytest.mark.parametrize("name", MODULES)
def test_modules_stay_on_their_device_and_read_no_value(name):
    make, run = MODULES[name]
    module = make().to("meta")
    with OneDevice():
        outputs = run(module, torch.zeros(5, 4, device="meta"))
        outputs.sum().backward()
    assert outputs.is_meta and any(p.grad is not None for p in module.parameters())


class CountCopies(OneDevice):
    """Lets a tensor be copied to the host, where it arrives as zeros."""

    copies = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._to_copy.default and str(kwargs.get("device")) == "cpu":
            self.copies += 1
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        return super().__torch_dispatch__(function, types, args, kwargs)


def test_the_crf_copies_its_emissions_and_moves_to_the_host_and_its_gradients_back():
    head = TagHead(4, TAGS, True).to("meta")
    scores = head(torch.zeros(5, 4, device="meta"))
    chain = head.chain(learned=True, constrained=True)
    with CountCopies() as decoding:
        assert chain.best_path(scores, LENGTHS).shape == (5,)
    with CountCopies() as training:
        loss = chain.negative_log_likelihood(scores, np.ones(scores.shape, bool), LENGTHS)
        loss.backward()
    assert decoding.copies == training.copies == 2
    assert loss.is_meta and all(p.grad.is_meta for p in head.parameters())


def test_tf32_is_off_only_while_a_recurrent_layer_predicts(monkeypatch):
    switch, seen, lstm = torch.backends.cudnn.rnn, [], torch.lstm
    monkeypatch.setattr(torch, "lstm", lambda *a: seen.append(switch.fp32_precision) or lstm(*a))
    layer, inputs = RecurrentLayer(3, 3).to("meta"), torch.zeros(2, 1, 3, device="meta")
    for learns in (False, True):
        with torch.set_grad_enabled(learns):
            layer(inputs[0], None, [1], inputs)
    assert seen == ["ieee", "tf32"]
    with exact_float32:
        with exact_float32:  # This stands for a second thread that ends first.
            pass
        assert switch.fp32_precision == "ieee"
    assert switch.fp32_precision == "tf32" and torch.backends.cudnn.allow_tf32


def test_apples_gpu_is_not_passed_over_in_silence(monkeypatch):
    model = Model("layer", lambda *_: None, ops=MPSOps())
    with pytest.warns(CtxembWarning, match=r"\(MPS\), so its layers run on the CPU"):
        assert device_of(model).type == "cpu"
    monkeypatch.setattr(devices, "has_torch_mps_gpu", True)
    monkeypatch.setattr(devices, "has_cupy", False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    for select in (devices.select_device, devices.torch_device):
        with pytest.raises(CtxembError, match="MPS"):
            select(0)


@pytest.mark.skipif(has_cupy or has_torch_mps_gpu, reason="This machine has a GPU.")
def test_gpu_id_without_cupy_names_the_extra(tmp_path):
    assert "[cuda12x]" in ctxemb("errors", "x", "y", "--gpu-id", 0)
    assert "[cuda12x]" in ctxemb("pretrain", "nlm", "x", "-o", tmp_path / "a", "--gpu-id", 0)


def test_a_precision_of_the_other_device_has_a_stated_fallback(lm_path, device):
    nlp = spacy.blank("en")
    nlp.add_pipe("ctxemb", config={"model": arch("Flair", source=lm_path)})
    exact = nlp("A cat")._.ctxemb
    set_precision(nlp, "bfloat16" if device == "cpu" else "int8")
    with pytest.warns(CtxembWarning, match="has no kernel on"):
        np.testing.assert_allclose(nlp("A cat")._.ctxemb, exact, atol=0.01)


def test_a_tagger_trains_in_mixed_precision():
    nlp, config = spacy.blank("en"), tagger_config(arch("CharCNN"))
    config["model"]["tok2vec"] |= {"mixed_precision": True, "reproject": 16}
    nlp.add_pipe("ctxemb_tagger", config=config)
    fit(nlp, entity_examples(nlp))
    assert nlp.evaluate(entity_examples(nlp))["ents_f"] == 1


@pytest.mark.parametrize(
    "precision, error", [("float32", 1e-4), ("float16", 0.01), ("bfloat16", 0.1)]
)
def test_the_gpus_vectors_are_the_cpus(precision, error, device):
    if device != "cuda":
        pytest.skip("Needs a GPU, and --device cuda.")
    with use_ops("numpy"):
        (nlp := spacy.blank("en")).add_pipe("ctxemb")
        expected, saved = nlp("The bank raised its rates.")._.ctxemb, nlp.to_bytes()
    moved = spacy.util.load_model_from_config(nlp.config).from_bytes(saved)
    set_precision(moved, precision)
    np.testing.assert_allclose(moved("The bank raised its rates.")._.ctxemb, expected, atol=error)
