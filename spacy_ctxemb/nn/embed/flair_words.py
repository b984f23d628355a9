"""Flair's `WordEmbeddings` and `CharacterEmbeddings`, for taggers that were trained there."""

import re
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...predict.packing import Indices, Packing, bounded_groups, starts_of
from ..embedding import embedding_table
from ..recurrent import RecurrentLayer
from .char_lm import CharacterIds

_DIGIT = re.compile(r"\d")
_GROUP_CHARACTERS = 50_000


class FlairWordTable(nn.Module):
    """Flair's `WordEmbeddings`: a row for each word, and a last row for all other words.

    norm: None, or "plain" or "affine" for a layer norm without or with weights.
    """

    def __init__(self, words: Sequence[str], width: int, norm: str | None) -> None:
        super().__init__()
        self.width, self._rows = width, {word: row for row, word in enumerate(words)}
        self.embedding = embedding_table(len(words) + 1, width)
        self.layer_norm = nn.LayerNorm(width, elementwise_affine=norm == "affine") if norm else None

    def forward(self, words: Sequence[str]) -> Tensor:
        """Returns (words, width). An unknown word is tried in lower case and with masked digits."""
        rows = torch.tensor(list(map(self._row, words)), device=self.embedding.weight.device)
        vectors: Tensor = self.embedding(rows)
        return vectors if self.layer_norm is None else self.layer_norm(vectors)

    def _row(self, word: str) -> int:
        if word in self._rows:
            return self._rows[word]
        lower = word.lower()
        for form in (lower, _DIGIT.sub("#", lower), _DIGIT.sub("0", lower)):
            if form in self._rows:
                return self._rows[form]
        return self.embedding.num_embeddings - 1


class FlairCharLSTM(nn.Module):
    """Flair's `CharacterEmbeddings`: a BiLSTM over the characters of a word.

    Flair takes both states at the last character, so the backward LSTM has seen only that one.
    """

    def __init__(self, characters: Sequence[str], char_width: int, hidden_size: int) -> None:
        super().__init__()
        self.width, self.encode = 2 * hidden_size, CharacterIds(characters, unknown_id=0)
        self.embedding = embedding_table(len(characters), char_width)
        self.forwards = RecurrentLayer(char_width, hidden_size)
        self.backwards = RecurrentLayer(char_width, hidden_size)

    def forward(self, words: Sequence[str]) -> Tensor:
        """Returns (words, 2 x hidden_size)."""
        groups = bounded_groups(list(map(len, words)), _GROUP_CHARACTERS)
        return torch.cat([self._read(words[group]) for group in groups])

    def _read(self, words: Sequence[str]) -> Tensor:
        table, lengths = self.embedding.weight, np.fromiter(map(len, words), np.int64)
        ids, packing, lasts = self.encode("".join(words)), Packing(lengths), np.cumsum(lengths) - 1
        packed, last_ids, ends = (
            torch.as_tensor(index, device=table.device).long()
            for index in (ids[packing.pack[0]], ids[lasts], packing.unpack[0, lasts])
        )
        start = table.new_zeros(2, len(words), self.width // 2)
        forward = self.forwards(table, packed, packing.sizes, start)[0].index_select(0, ends)
        return torch.cat([forward, self.backwards(table, last_ids, [len(words)], start)[0]], dim=1)

    def misplaced(self, words: Sequence[str], which: Indices, lengths: Indices) -> Indices:
        """(tokens,): the word whose vector Flair gives to each token.

        Flair sorts a sentence's words by length. It fails to undo that for a word that comes again
        later in the sentence, so such a token in place n gets the vector of the n-th longest word.

        words: the distinct words.
        which: (tokens,), the word of each token.
        lengths: (sentences,), in tokens.
        """
        spellings: dict[bytes, int] = {}
        kinds = [spellings.setdefault(self.encode(w).tobytes(), len(spellings)) for w in words]
        sentence = np.repeat(starts_of(lengths), lengths)
        sizes = np.fromiter(map(len, words), np.int64)[which]
        chosen = which[np.lexsort((-sizes, sentence))]
        keys = sentence * len(spellings) + np.array(kinds)[which]
        lasts = len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
        chosen[lasts] = which[lasts]
        return chosen
