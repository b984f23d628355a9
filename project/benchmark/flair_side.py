"""Real Flair, set up for its best case."""

import logging
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flair
import torch
from flair.data import Corpus, Dictionary, Sentence
from flair.embeddings import FlairEmbeddings, StackedEmbeddings, WordEmbeddings
from flair.models import LanguageModel, SequenceTagger
from flair.trainers import ModelTrainer
from flair.trainers.language_model_trainer import LanguageModelTrainer, TextCorpus

from .measure import Runner, Sample
from .sizes import BATCH, CHARACTER_WIDTH, LABELS, TAGGER_HIDDEN, WORD_WIDTH

logging.getLogger("flair").setLevel(logging.ERROR)


def use_device(device: torch.device) -> None:
    """Flair keeps its device in a global."""
    flair.device = device


def dictionary_of(items: Sequence[str], *, add_unk: bool) -> Any:
    """A Flair dictionary of these items, in their order."""
    dictionary = Dictionary(add_unk=add_unk)
    for item in items:
        dictionary.add_item(item)
    return dictionary


def save_random_lms(folder: Path, hidden: int) -> list[Path]:
    """Write a forward and a backward LM with random weights, and return their files."""
    torch.manual_seed(0)
    characters = dictionary_of([*string.printable, *map(chr, range(161, 336))], add_unk=True)
    paths = [folder / f"forward-{hidden}.pt", folder / f"backward-{hidden}.pt"]
    for path, is_forward in zip(paths, (True, False), strict=True):
        LanguageModel(characters, is_forward, hidden, 1, CHARACTER_WIDTH).save(path)
    return paths


def embedder(lms: Sequence[Path]) -> Runner:
    """A runner that embeds sentences in batches of like length."""
    stack = StackedEmbeddings([FlairEmbeddings(str(path)) for path in lms])

    def embed(samples: Sequence[Sample]) -> list[Any]:
        by_length = sorted(samples, key=lambda sample: -len(" ".join(sample.words)))
        sentences = [Sentence(sample.words) for sample in by_length]
        with torch.no_grad():
            for start in range(0, len(sentences), BATCH):
                stack.embed(sentences[start : start + BATCH])
        return sentences

    return embed


def make_tagger(lms: Sequence[Path], words: Sequence[str]) -> Any:
    """An untrained tagger with the layers of `flair/ner-english`."""
    vocabulary = {word: row for row, word in enumerate(words)}
    vectors = WordEmbeddings(None, vocab=vocabulary, embedding_length=WORD_WIDTH, name="words")
    vectors.embedding.weight.data.normal_()
    stack = StackedEmbeddings([vectors, *(FlairEmbeddings(str(path)) for path in lms)])
    labels = dictionary_of(LABELS, add_unk=False)
    labels.span_labels = True
    return SequenceTagger(stack, labels, "ner", hidden_size=TAGGER_HIDDEN).eval()


def load_tagger(path: Path) -> Any:
    """Load a tagger that Flair saved."""
    return SequenceTagger.load(path)


def tagging(tagger: Any, *, raw: bool) -> Runner:
    """`predict` sorts the sentences by length itself."""

    def tag(samples: Sequence[Sample]) -> list[Any]:
        sentences = [Sentence(sample.text if raw else sample.words) for sample in samples]
        tagger.predict(sentences, mini_batch_size=BATCH)
        return [sentence.get_spans("ner") for sentence in sentences]

    return tag


def train_tagger(tagger: Any, samples: Sequence[Sample], epochs: int, folder: Path) -> None:
    """Train on made-up labels, with the embeddings kept in memory."""
    sentences = [Sentence(sample.words) for sample in samples]
    for sentence, sample in zip(sentences, samples, strict=True):
        for index in (i for i, is_proper in enumerate(sample.is_proper) if is_proper):
            sentence[index : index + 1].add_label("ner", LABELS[index % len(LABELS)])
    corpus = Corpus(sentences, sample_missing_splits=False)
    ModelTrainer(tagger, corpus).train(
        folder,
        max_epochs=epochs,
        mini_batch_size=BATCH,
        embeddings_storage_mode="cpu",
        save_final_model=False,
        create_file_logs=False,
        create_loss_file=False,
    )


def pretrain(folder: Path, hidden: int, rows: int, length: int) -> None:
    """One pass in each direction. folder: holds train/, valid.txt and test.txt."""
    characters = dictionary_of(string.printable, add_unk=True)
    for is_forward in (True, False):
        lm = LanguageModel(characters, is_forward, hidden, 1, CHARACTER_WIDTH)
        trainer = LanguageModelTrainer(lm, TextCorpus(folder, characters, is_forward))
        trainer.train(folder / "flair", length, mini_batch_size=rows, max_epochs=1, num_workers=0)
