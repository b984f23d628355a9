"""Flair: its recipe for fine-tuning a transformer, and a tagger of its published size."""

import logging
import string
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flair
import torch
from flair.data import Corpus, Dictionary, Sentence, get_spans_from_bio
from flair.embeddings import FlairEmbeddings, StackedEmbeddings, TransformerWordEmbeddings
from flair.models import LanguageModel, SequenceTagger
from flair.trainers import ModelTrainer

from . import TAGGER_TRANSFORMER, Reader, Tagged, has_bfloat16

MODEL_FILE = "final-model.pt"
logging.getLogger("flair").setLevel(logging.ERROR)


def use_device(device: torch.device) -> None:
    """Flair keeps its device in a global."""
    flair.device = device


def as_sentence(tagged: Tagged) -> Any:
    """Flair's form of a sentence and its entities."""
    sentence = Sentence(tagged.words)
    for words, _, label in get_spans_from_bio(tagged.tags):
        sentence[words[0] : words[-1] + 1].add_label("ner", label)
    return sentence


def train(sentences: list[Tagged], dev: list[Tagged], folder: Path, seed: int) -> None:
    """Fine-tune with no RNN and no CRF, and keep the last weights, as Flair's tutorial does.

    Its rate of 5e-6 is for a large model on a large corpus, so this one is Hugging Face's.
    """
    flair.set_seed(seed)
    use_device(torch.device("cpu"))
    corpus = Corpus(list(map(as_sentence, sentences)), sample_missing_splits=False)
    embeddings = TransformerWordEmbeddings(TAGGER_TRANSFORMER, fine_tune=True)
    # The table of pieces is half of the weights, and updating it would double the time.
    embeddings.model.get_input_embeddings().requires_grad_(False)
    tagger = SequenceTagger(
        embeddings,
        corpus.make_label_dictionary("ner"),
        "ner",
        use_crf=False,
        use_rnn=False,
        reproject_embeddings=False,
    )
    ModelTrainer(tagger, corpus).fine_tune(
        folder,
        learning_rate=1e-4,
        mini_batch_size=8,
        max_epochs=20,
        use_amp=has_bfloat16(),
        create_file_logs=False,
        create_loss_file=False,
        fused=True,
    )


def score(folder: Path, sentences: list[Tagged]) -> float:
    """The F1 of a saved tagger."""
    gold = list(map(as_sentence, sentences))
    return float(_loaded(folder).evaluate(gold, "ner", mini_batch_size=16).main_score)


def load(folder: Path) -> Reader:
    """`predict` sorts the sentences by length itself."""
    tagger = _loaded(folder)
    # Flair's LSTMs stay in float32, in which the imported copy is compared with them.
    is_narrow = has_bfloat16() and not tagger.use_rnn

    def read(texts: list[str], size: int) -> list[Any]:
        sentences = [Sentence(text) for text in texts]
        with torch.autocast("cpu", enabled=is_narrow):
            tagger.predict(sentences, mini_batch_size=size)
        return [sentence.get_spans("ner") for sentence in sentences]

    return read


def random_tagger(labels: Sequence[str], lm_width: int) -> Any:
    """The layers of `flair/ner-english` without its word vectors, with random weights."""
    torch.manual_seed(0)
    characters = _dictionary(string.printable, add_unk=True)
    with TemporaryDirectory() as folder:
        paths = {True: Path(folder, "forward.pt"), False: Path(folder, "backward.pt")}
        for is_forward, path in paths.items():
            LanguageModel(characters, is_forward, lm_width, 1, 100).save(path)
        stack = StackedEmbeddings([FlairEmbeddings(str(path)) for path in paths.values()])
    tags = _dictionary(labels, add_unk=False)
    tags.span_labels = True
    return SequenceTagger(stack, tags, "ner", hidden_size=256).eval()


def _loaded(folder: Path) -> Any:
    use_device(torch.device("cpu"))
    return SequenceTagger.load(folder / MODEL_FILE)


def _dictionary(items: Sequence[str], *, add_unk: bool) -> Any:
    dictionary = Dictionary(add_unk=add_unk)
    for item in items:
        dictionary.add_item(item)
    return dictionary
