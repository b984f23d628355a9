"""Made-up text, and models of real size with random weights."""

import random
import string
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, islice
from pathlib import Path

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer, Tokenizer, processors

from spacy_ctxemb.pretraining.flair import pretrain_flair

from ..peers import Tagged

LABELS = ("LOC", "MISC", "ORG", "PER")
TAGS = ("O", *(f"{place}-{label}" for label in LABELS for place in "BI"))
_WORDS, _NAME_SHARE = 30_000, 0.08
_MARKERS = ["<s>", "<pad>", "</s>", "<unk>"]
# So many pieces cut the made-up text as finely as RoBERTa's cut English news.
_LEARNED_PIECES, _ROBERTA_PIECES = 12_000, 50_265


@dataclass(frozen=True)
class TransformerSize:
    """The width and the number of layers of a RoBERTa."""

    width: int
    layers: int


@cache
def _vocabulary() -> tuple[list[str], list[float]]:
    """Words whose frequencies follow Zipf's law. The rarer ones are longer."""
    generator, ranks = random.Random(0), range(1, _WORDS + 1)
    lengths = [len(str(rank)) + generator.randint(0, 4) for rank in ranks]
    words = ["".join(generator.choices(string.ascii_lowercase, k=length)) for length in lengths]
    return words, list(accumulate(1 / rank for rank in ranks))


def sentences(seed: int) -> Iterator[Tagged]:
    """Endless new sentences of about 20 words, so that no cache of sentences can help."""
    generator, (vocabulary, weights) = random.Random(seed), _vocabulary()
    while True:
        length = min(3 + int(generator.lognormvariate(2.7, 0.55)), 80)
        words = generator.choices(vocabulary, cum_weights=weights, k=length)
        tags = ["O"] * length
        for index, word in enumerate(words):
            if generator.random() < _NAME_SHARE:
                words[index], tags[index] = word.title(), f"B-{generator.choice(LABELS)}"
        yield Tagged([*words, "."], [*tags, "O"])


def _lines(count: int) -> list[str]:
    return [" ".join(sentence.words) for sentence in islice(sentences(seed=-1), count)]


def save_transformer(folder: Path, size: TransformerSize) -> None:
    """A RoBERTa, with a tokenizer for the made-up text."""
    learner = ByteLevelBPETokenizer(add_prefix_space=True)
    learner.train_from_iterator(
        _lines(5000), _LEARNED_PIECES, special_tokens=_MARKERS, show_progress=False
    )
    pieces = Tokenizer.from_str(learner.to_str())
    pieces.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer = transformers.PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=pieces, pad_token="<pad>", unk_token="<unk>"
    )
    tokenizer.save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        "roberta",
        vocab_size=_ROBERTA_PIECES,
        hidden_size=size.width,
        intermediate_size=4 * size.width,
        num_attention_heads=max(size.width // 64, 1),
        num_hidden_layers=size.layers,
        max_position_embeddings=514,
    )
    torch.manual_seed(0)
    transformers.RobertaModel(config).save_pretrained(folder)  # type: ignore[no-untyped-call]


def save_language_models(folder: Path, width: int) -> None:
    """A forward and a backward character LM, after one tiny step of training."""
    text, valid = folder.with_name("text.txt"), folder.with_name("valid.txt")
    text.write_text("\n".join(_lines(200)))
    valid.write_text("a short line .\n")
    shape = {"hidden_size": width, "embedding_size": 100, "batch_size": 2, "sequence_length": 8}
    pretrain_flair([text], folder, valid=valid, max_steps=1, **shape)  # type: ignore[arg-type]
