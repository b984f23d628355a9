"""Turning a Flair sequence tagger into a spaCy pipeline. This is `ctxemb import flair-tagger`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import spacy
import torch
from spacy.language import Language
from spacy.parts_of_speech import IDS as UNIVERSAL_TAGS
from spacy.pipeline import AttributeRuler
from spacy.tokens import Doc
from thinc.api import Config
from torch import Tensor

from ..errors import CtxembError, warn
from ..io.outputs import claim_folder, pipeline_kind, save_pipeline
from ..layers.shim import module_of
from ..pipeline.tagger import SequenceTagger
from ..text.languages import blank_pipeline
from .flair_file import dictionary_items, read_flair_file, tagger_embeddings
from .flair_names import FLAIR_NAMES
from .flair_stack import Part, architecture, convert_stack, flair_columns
from .sources import Source, foreign_file, locate
from .torch_file import load_tensors
from .weights import cell_name, renamed

COMPONENT = "ctxemb_tagger"
_START, _STOP = "<START>", "<STOP>"
# Flair adds these to a tag set. The network has outputs for them, but they are no labels.
_OWN_TAGS = (_START, _STOP, "<unk>")
_MOST_TAGS = 5000
_OUTPUT = pipeline_kind("ctxemb import flair-tagger")


def import_flair_tagger(
    source: Source, output: str | Path, *, lang: str = "en", force: bool = False
) -> Language:
    """Save a Flair `SequenceTagger` as a spaCy pipeline, and return that pipeline.

    source: a path, a URL, a Hugging Face id, or one of Flair's own names, such as `de-ner`.
    """
    blank_pipeline(lang)  # A wrong code should fail before a download starts.
    source = locate(source, FLAIR_NAMES)
    with claim_folder(output, _OUTPUT, force=force, inputs=[source]) as folder:
        nlp = read_flair_tagger(source, lang)
        folder.save(lambda draft: save_pipeline(nlp, draft, _OUTPUT))
    return nlp


def read_flair_tagger(source: Source, lang: str = "en") -> Language:
    """Convert a Flair `SequenceTagger` in memory."""
    with foreign_file(source, "a Flair sequence tagger") as path:
        saved = read_flair_file(path)
        if "is_forward_lm" in saved:
            raise CtxembError("this is a language model. Import it with `ctxemb import flair`.")
        if (kind := saved.get("__cls__", "SequenceTagger")) != "SequenceTagger":
            raise CtxembError(f"this is a {kind}, and only a SequenceTagger is supported.")
        return _convert(saved, lang)


def _convert(saved: dict[str, Any], lang: str) -> Language:
    tags, state_dict = dictionary_items(saved["tag_dictionary"]), saved["state_dict"]
    if len(tags) > _MOST_TAGS:
        raise CtxembError(f"the tagger has {len(tags):,} tags, and {_MOST_TAGS:,} are the most.")
    parts = convert_stack(tagger_embeddings(saved), lang)
    weights = load_tensors({k: v for k, v in state_dict.items() if not k.startswith("embeddings.")})
    if "lstm_init_h" in weights:
        warn("The tagger's trained initial state is not used, as in Flair since 0.11.")
    _reorder_inputs(weights, parts)

    has_spans = any(tag.startswith(("B-", "S-", "I-")) for tag in tags)
    config = _config(saved, weights, parts, lang, has_spans)
    nlp = spacy.util.load_model_from_config(config, auto_fill=True)
    tagger = nlp.get_pipe(COMPONENT)
    assert isinstance(tagger, SequenceTagger)
    encoder = tagger.model.layers[0]
    stack = encoder.layers[0] if "rnn.weight_hh_l0" in weights else encoder
    for part, layer in zip(parts, stack.layers, strict=True):
        part.install(layer)
    tagger.initialize_with_tags(tags, [Doc(nlp.vocab, words=["word"])])
    if encoder.shims:
        module_of(encoder, torch.nn.Module).load_state_dict(_encoder_weights(weights))
    module_of(tagger.model, torch.nn.Module).load_state_dict(_head_weights(weights, tags))
    tagger.cfg["labels"] = [label for label in tagger.labels if label not in _OWN_TAGS]
    if not has_spans:
        _copy_universal_tags(nlp, set(tagger.labels))
    return nlp


def _copy_universal_tags(nlp: Language, labels: set[str]) -> None:
    """If the tags are universal ones, set `token.pos_` as well, as spaCy's own pipelines do."""
    tags = labels - {"O", "_"}  # Flair's marks for a token without a tag.
    if tags and tags <= UNIVERSAL_TAGS.keys():
        ruler = nlp.add_pipe("attribute_ruler")
        assert isinstance(ruler, AttributeRuler)
        ruler.load_from_tag_map({tag: {"POS": tag} for tag in sorted(tags)})


def _reorder_inputs(weights: dict[str, Tensor], parts: list[Part]) -> None:
    """Our stack has its own order, so the matrices that read it get that order too."""
    columns = torch.from_numpy(flair_columns(parts))
    readers = [["embedding2nn.weight"], ["rnn.weight_ih_l0", "rnn.weight_ih_l0_reverse"]]
    if "rnn.weight_hh_l0" in weights and "rnn.weight_hh_l0_reverse" not in weights:
        raise CtxembError("its recurrent layer reads in one direction, which is not supported.")
    for name in next((names for names in readers if names[0] in weights), ["linear.weight"]):
        if weights[name].shape[1] != len(columns):
            raise ValueError(f"{name} does not fit the width of the embeddings")
        weights[name] = weights[name][:, columns]


def _config(
    saved: Mapping[str, Any],
    weights: Mapping[str, Tensor],
    parts: list[Part],
    lang: str,
    has_spans: bool,
) -> Config:
    reprojected = len(weights["embedding2nn.weight"]) if "embedding2nn.weight" in weights else None
    layers = {f"embedding{number}": part.config for number, part in enumerate(parts, start=1)}
    encoder = architecture("Stacked", **{"*": layers})
    if "rnn.weight_hh_l0" in weights:
        gates, hidden_size = weights["rnn.weight_hh_l0"].shape
        depth = sum(bool(re.fullmatch(r"rnn\.weight_hh_l\d+", name)) for name in weights)
        _check_recurrent_shapes(weights, gates, hidden_size, depth, reprojected)
        encoder = architecture(
            "BiLSTM",
            embed=encoder,
            hidden_size=hidden_size,
            depth=depth,
            cell=cell_name(gates, hidden_size),
            reproject=reprojected,
            dropout=float(saved.get("use_dropout", 0.0)),
            word_dropout=float(saved.get("use_word_dropout", 0.0)),
            locked_dropout=float(saved.get("use_locked_dropout", 0.0)),
            context="doc",
        )
    else:
        encoder["width"] = reprojected
    model = architecture(
        "CRFTagger",
        tok2vec=encoder,
        crf=bool(saved["use_crf"]),
        constrained=False,
        context="doc",
        span_decoder={"@misc": "spacy-ctxemb.flair_spans.v1"},
    )
    component = {"factory": "ctxemb_tagger", "target": "ents" if has_spans else "tag"}
    tokenizer = {"@tokenizers": "spacy-ctxemb.SegtokTokenizer.v1"}
    return Config(
        {
            "vars": {"precision": "float32"},
            "nlp": {"lang": lang, "pipeline": [COMPONENT], "tokenizer": tokenizer},
            "components": {COMPONENT: {**component, "confidence": "flair", "model": model}},
        },
        is_interpolated=False,
    )


def _check_recurrent_shapes(
    weights: Mapping[str, Tensor], gates: int, hidden_size: int, depth: int, inputs: int | None
) -> None:
    """Refuse sizes that the weights do not bear out, before layers of those sizes are built."""
    inputs = inputs or weights["rnn.weight_ih_l0"].shape[1]
    for layer in range(depth):
        found = [weights[f"rnn.weight_{part}_l{layer}"].shape for part in ("ih", "hh")]
        if found != [(gates, 2 * hidden_size if layer else inputs), (gates, hidden_size)]:
            raise ValueError("its recurrent layers do not fit each other")


def _encoder_weights(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    rules = {
        r"^rnn\.(\w+)_l(\d+)$": r"forwards.\2.\1",
        r"^rnn\.(\w+)_l(\d+)_reverse$": r"backwards.\2.\1",
        r"^embedding2nn\.": "reprojection." if "rnn.weight_hh_l0" in weights else "",
    }
    own = {name: t for name, t in weights.items() if name.startswith(("rnn.", "embedding2nn."))}
    return renamed(own, rules)


def _head_weights(weights: Mapping[str, Tensor], tags: list[str]) -> dict[str, Tensor]:
    """Flair's transitions are (to, from), and two of its tags stand for a sentence's edges."""
    transitions = torch.zeros(len(tags) + 1, len(tags) + 1)
    if (saved := weights.get("crf.transitions", weights.get("transitions"))) is not None:
        transitions[:-1, :-1] = saved.t()
        transitions[-1, :-1] = saved[:, tags.index(_START)]
        transitions[:-1, -1] = saved[tags.index(_STOP)]
    linear = {name: weights[name] for name in ("linear.weight", "linear.bias")}
    return {**linear, "transitions": transitions}
