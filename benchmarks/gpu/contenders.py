"""The same tagger in this library, in plain torch and in Flair, behind one interface."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import spacy
import torch
from spacy.tokens import Doc
from spacy.training import Example
from thinc.api import Config

from spacy_ctxemb.templates import make_config

from ..peers import Tagged
from .materials import LABELS, sentences
from .plain_torch import CharacterCNN, CharacterLMs, PlainTagger, TransformerWords

# For prediction in plain torch and in Flair. Larger batches fill a GPU better than the usual 32.
_BATCH = 128
_ENCODER = "components.ctxemb_tagger.model.tok2vec"


class Contender(Protocol):
    """A tagger whose speed is measured."""

    def predict(self, batch: Sequence[Tagged]) -> object:
        """Go from words to entities or tags on the host."""

    def make_update(self, batch: Sequence[Tagged]) -> Callable[[], object]:
        """Prepare a batch, and return what takes one step of training on it."""


def preset_config(preset: str, transformer: Path, *, on_gpu: bool) -> Config:
    """A preset's config for entities, over another transformer of the same size."""
    text = make_config("ner", preset=preset, gpu=on_gpu)
    return Config().from_str(text, overrides={"vars.transformer": str(transformer)})


def flair_config(language_models: Path, width: int) -> Config:
    """The layers of Flair's published tagger, without its word vectors."""
    text = make_config("ner", embeddings=["flair"], lm=str(language_models))
    sizes = {"reproject": 2 * width, "hidden_size": 256, "depth": 1}
    return Config().from_str(text, overrides={f"{_ENCODER}.{k}": v for k, v in sizes.items()})


class Ours:
    """A spaCy pipeline with its config's own optimiser and precision."""

    def __init__(self, config: Config) -> None:
        self.nlp = spacy.util.load_model_from_config(config, auto_fill=True)
        examples = self._examples(list(islice(sentences(seed=-2), 32)))
        self.optimizer = self.nlp.initialize(lambda: examples)

    def predict(self, batch: Sequence[Tagged]) -> object:
        """See `Contender`."""
        docs = (Doc(self.nlp.vocab, sentence.words) for sentence in batch)
        return [doc.ents for doc in self.nlp.pipe(docs)]

    def make_update(self, batch: Sequence[Tagged]) -> Callable[[], object]:
        """The frozen layers read each sentence once, and their output is kept."""
        examples = self._examples(batch)
        return lambda: self.nlp.update(examples, sgd=self.optimizer, drop=0.1)

    def _examples(self, batch: Sequence[Tagged]) -> list[Example]:
        vocab = self.nlp.vocab
        return [Example(Doc(vocab, words), Doc(vocab, words, ents=tags)) for words, tags in batch]


class Plain:
    """The network that one of our configs describes. Over a transformer it runs in bfloat16."""

    def __init__(self, config: Config, lm_width: int, device: torch.device) -> None:
        encoder = spacy.util.dot_to_object(config, _ENCODER)
        stack = encoder["embed"].get("*", {"flair": encoder["embed"]})
        embedders: list[Any] = []
        if layer := stack.get("transformer"):
            sizes = layer["depth"], layer["layers"], layer["fine_tune"]
            embedders.append(TransformerWords(Path(layer["name"]), *sizes))
        if "flair" in stack:
            embedders.append(CharacterLMs(lm_width, 100))
        if "charcnn" in stack:
            embedders.append(CharacterCNN())
        self.model = PlainTagger(embedders, encoder["reproject"], encoder["hidden_size"]).to(device)
        trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        self.optimizer = torch.optim.AdamW(trained, lr=1e-4, fused=True)
        self.device = device
        self.is_narrow = "transformer" in stack and device.type == "cuda"

    def predict(self, batch: Sequence[Tagged]) -> object:
        """Sentences are sorted by length, which saves padding."""
        words = sorted((sentence.words for sentence in batch), key=len)
        self.model.eval()
        with torch.no_grad(), self._autocast():
            return [self.model.predict(words[i : i + _BATCH]) for i in range(0, len(words), _BATCH)]

    def make_update(self, batch: Sequence[Tagged]) -> Callable[[], object]:
        """The frozen layers run again in each pass."""

        def update() -> None:
            self.model.train()
            with self._autocast():
                loss = self.model.loss(batch)
            _descend(loss, self.optimizer)

        return update

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.is_narrow)


class Flair:
    """Flair's own tagger over its own LMs."""

    def __init__(self, lm_width: int, device: torch.device) -> None:
        from ..peers import flair

        flair.use_device(device)
        self.peer, self.tagger = flair, flair.random_tagger(LABELS, lm_width)
        self.optimizer = torch.optim.SGD(self.tagger.parameters(), lr=0.01)

    def predict(self, batch: Sequence[Tagged]) -> object:
        """See `Contender`."""
        unlabelled = [self.peer.as_sentence(Tagged(sentence.words, [])) for sentence in batch]
        self.tagger.eval().predict(unlabelled, mini_batch_size=_BATCH)
        return [sentence.get_spans("ner") for sentence in unlabelled]

    def make_update(self, batch: Sequence[Tagged]) -> Callable[[], object]:
        """The sentences keep their embeddings on the device, which is Flair's fastest mode."""
        labelled = list(map(self.peer.as_sentence, batch))

        def update() -> None:
            loss, words = self.tagger.train().forward_loss(labelled)
            _descend(loss / words, self.optimizer)

        return update


def _descend(loss: torch.Tensor, optimizer: torch.optim.Optimizer) -> None:
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
