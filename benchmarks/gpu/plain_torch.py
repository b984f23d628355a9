"""The baseline: our taggers' networks as they are plainly written in torch, on padded batches."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..peers import Tagged
from .materials import TAGS

Words = Sequence[Sequence[str]]


def _padded(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(device)


def _device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


class TransformerWords(nn.Module):
    """The mean of a transformer's top layers, at each word's first piece."""

    def __init__(self, folder: Path, depth: int | None, averaged: int, trained: int) -> None:
        super().__init__()
        auto: Any = transformers.AutoTokenizer
        self.tokenizer = auto.from_pretrained(folder)
        self.model: Any = transformers.AutoModel.from_pretrained(folder)
        self.model.encoder.layer = kept = self.model.encoder.layer[:depth]
        self.model.pooler = None
        self.model.requires_grad_(False)
        kept[len(kept) - trained :].requires_grad_(True)
        self.averaged, self.width = averaged, self.model.config.hidden_size

    def forward(self, batch: Words) -> Tensor:
        """(sentences, words, width)"""
        device = _device_of(self)
        pieces = self.tokenizer(batch, is_split_into_words=True, padding=True, return_tensors="pt")
        firsts = [
            [encoding.word_to_tokens(index)[0] for index in range(len(words))]
            for words, encoding in zip(batch, pieces.encodings, strict=True)
        ]
        layers = self.model(**pieces.to(device), output_hidden_states=True).hidden_states
        states = torch.stack(layers[-self.averaged :]).mean(0)
        return states.take_along_dim(_padded(firsts, device)[..., None], dim=1)


class CharacterLMs(nn.Module):
    """Two frozen LSTMs over the bytes, each read where it has passed a word."""

    def __init__(self, hidden: int, embedding: int) -> None:
        super().__init__()
        self.table = nn.Embedding(256, embedding)
        self.ahead = nn.LSTM(embedding, hidden, batch_first=True)
        self.behind = nn.LSTM(embedding, hidden, batch_first=True)
        self.width = 2 * hidden
        self.requires_grad_(False)

    def forward(self, batch: Words) -> Tensor:
        """(sentences, words, width)"""
        texts = [f" {' '.join(words)} ".encode() for words in batch]
        ends = [list(accumulate(len(word) + 1 for word in words)) for words in batch]
        turned_starts = [
            [len(text) - end + len(word) for word, end in zip(words, own, strict=True)]
            for text, words, own in zip(texts, batch, ends, strict=True)
        ]
        ahead = self._read(self.ahead, texts, ends)
        behind = self._read(self.behind, [text[::-1] for text in texts], turned_starts)
        return torch.cat([ahead, behind], dim=2)

    def _read(self, lstm: nn.LSTM, texts: list[bytes], places: list[list[int]]) -> Tensor:
        device = _device_of(self)
        states: Tensor = lstm(self.table(_padded([list(text) for text in texts], device)))[0]
        return states.take_along_dim(_padded(places, device)[..., None], dim=1)


class CharacterCNN(nn.Module):
    """Convolutions over each word's bytes, in the default sizes of `CharCNN.v1`."""

    width = 64

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding(256, 16)
        sizes = {2: 32, 3: 48, 4: 48}
        self.convolutions = nn.ModuleList(
            nn.Conv1d(16, filters, window, padding=2) for window, filters in sizes.items()
        )
        self.projection = nn.Linear(sum(sizes.values()), self.width)

    def forward(self, batch: Words) -> Tensor:
        """(sentences, words, width)"""
        spelt = [word.encode() for words in batch for word in words]
        longest = max(map(len, spelt))
        ids = torch.tensor([list(word.ljust(longest, b"\0")) for word in spelt])
        letters = self.table(ids.to(_device_of(self))).transpose(1, 2)
        pooled = torch.cat([each(letters).amax(2) for each in self.convolutions], dim=1)
        vectors = self.projection(pooled.relu()).split([len(words) for words in batch])
        return pad_sequence(list(vectors), batch_first=True)


class PlainTagger(nn.Module):
    """Stacked embedders under a BiLSTM and a CRF."""

    def __init__(self, embedders: Sequence[Any], reproject: int, hidden: int) -> None:
        super().__init__()
        self.embedders = nn.ModuleList(embedders)
        self.projection = nn.Linear(sum(embedder.width for embedder in embedders), reproject)
        self.lstm = nn.LSTM(reproject, hidden, batch_first=True, bidirectional=True)
        self.output = nn.Linear(2 * hidden, len(TAGS))
        self.transitions = nn.Parameter(torch.zeros(len(TAGS), len(TAGS)))

    def forward(self, batch: Words) -> tuple[Tensor, Tensor]:
        """The scores of the tags, as (sentences, words, tags), and which places are words."""
        vectors = torch.cat([embedder(batch) for embedder in self.embedders], dim=2)
        scores = self.output(self.lstm(self.projection(vectors))[0]).float()
        return scores, _padded([[1] * len(words) for words in batch], scores.device).bool()

    def loss(self, batch: Sequence[Tagged]) -> Tensor:
        """The mean negative log-likelihood of the gold tags."""
        scores, is_word = self([sentence.words for sentence in batch])
        tags = _padded([[TAGS.index(tag) for tag in each.tags] for each in batch], scores.device)
        emitted = scores.take_along_dim(tags[..., None], dim=2)[..., 0] * is_word
        moved = self.transitions[tags[:, :-1], tags[:, 1:]] * is_word[:, 1:]
        total = scores[:, 0]
        for step in range(1, scores.shape[1]):
            extended = (total[..., None] + self.transitions).logsumexp(1) + scores[:, step]
            total = torch.where(is_word[:, step, None], extended, total)
        losses: Tensor = total.logsumexp(1) - emitted.sum(1) - moved.sum(1)
        return losses.mean()

    def predict(self, batch: Words) -> list[list[str]]:
        """The best tags, by Viterbi's algorithm."""
        scores, is_word = self(batch)
        best, pointers = scores[:, 0], []
        for step in range(1, scores.shape[1]):
            extended, previous = (best[..., None] + self.transitions).max(1)
            best = torch.where(is_word[:, step, None], extended + scores[:, step], best)
            pointers.append(previous)
        paths = []
        lasts, tables = best.argmax(1).tolist(), torch.stack(pointers, dim=1).tolist()
        for words, last, table in zip(batch, lasts, tables, strict=True):
            path = [last]
            for previous in reversed(table[: len(words) - 1]):
                path.append(previous[path[-1]])
            paths.append([TAGS[tag] for tag in reversed(path)])
        return paths
