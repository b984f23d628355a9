"""Cutting words into a transformer's pieces, and sequences of pieces into its windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ..text.letter_case import spellings_of
from .packing import Indices, gather_runs, overlapping_windows, positions_within, starts_of

# Only the start of a longer word is read, so that one run of junk cannot fill many windows.
_LONGEST_WORD = 200


@dataclass(frozen=True)
class Windows:
    """The transformer's input: runs of pieces, each between the model's two markers.

    ids: (pieces,), all windows end to end. lengths: (windows,), with the markers.
    owners: (pieces,), the word that each piece belongs to, or -1 for a marker.
    """

    ids: Indices
    lengths: Indices
    owners: Indices

    def select(self, numbers: Indices) -> "Windows":
        """The windows with these numbers, in that order."""
        lengths = self.lengths[numbers]
        rows = gather_runs(starts_of(self.lengths)[numbers], lengths)
        return Windows(self.ids[rows], lengths, self.owners[rows])


class WordPieces:
    """A Hugging Face tokenizer, applied to each word as if a space came before it.

    A word's pieces then depend on nothing else, so a corpus with its own tokens and raw text
    give the model the same input.

    tokenizer: as `tokenizers` saves it. markers: the ids that open and close a window.
    separators: how many closing markers stand between the two texts of a pair.
    """

    def __init__(
        self, tokenizer: str, markers: Sequence[int], unknown: int, separators: int = 1
    ) -> None:
        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # A user's "[SEP]" or "<s>" is text like any other.
        self._tokenizer.encode_special_tokens = True
        self._markers, self._unknown, self._separators = markers, unknown, separators

    @classmethod
    def of(cls, spec: Mapping[str, Any]) -> "WordPieces":
        """The tokenizer in a transformer's spec."""
        return cls(spec["tokenizer"], spec["markers"], spec["unknown"], spec.get("separators", 1))

    def split(self, words: Sequence[str]) -> tuple[Indices, Indices]:
        """The ids of all the words' pieces, and how many each word has: at least one."""
        encoded = self._tokenizer.encode(
            [word[:_LONGEST_WORD] for word in words], is_pretokenized=True, add_special_tokens=False
        )
        ids = np.array(encoded.ids, dtype=np.int64)
        counts = np.bincount(np.array(encoded.word_ids, dtype=np.int64), minlength=len(words))
        # BERT's tokenizer drops control characters, and with them a word made of nothing else.
        if not counts.all():
            ids = np.insert(ids, starts_of(counts)[counts == 0], self._unknown)
        return ids, np.maximum(counts, 1)

    def in_usual_case(self, words: Sequence[str]) -> list[str]:
        """Each word in the letter case that was commonest in the text that the model learned from.

        That spelling has the fewest pieces, or else the earliest: a vocabulary is sorted roughly by
        frequency. So "london" and "LONDON" become "London", and "The" becomes "the".
        """
        spellings = [spelling for word in words for spelling in spellings_of(word)]
        ids, counts = self.split(spellings)
        rarest = np.maximum.reduceat(ids, starts_of(counts))
        costs = (counts * (rarest.max() + 1) + rarest).reshape(len(words), -1)
        chosen = np.arange(len(words)) * costs.shape[1] + costs.argmin(axis=1)
        return [spellings[number] for number in chosen.tolist()]

    def windows(
        self,
        distinct: Sequence[str],
        which: Indices,
        lengths: Indices,
        size: int,
        first_lengths: Indices | None = None,
    ) -> Windows:
        """Windows of at most `size` pieces. A longer sequence gets several, which overlap.

        distinct: the different words. which: (words,), the one at each place of the sequences.
        lengths: (sequences,), in words.
        first_lengths: for a sequence that is a pair, the words of its first text, and else 0.
            Each window of a pair holds a part of both texts.
        """
        ids, counts = self.split(distinct)
        ids, counts = ids[gather_runs(starts_of(counts)[which], counts[which])], counts[which]
        owners = np.arange(len(which)).repeat(counts)
        starts = starts_of(lengths)
        middles = starts if first_lengths is None else starts + first_lengths
        edges = np.append(0, counts.cumsum())[np.array([starts, middles, starts + lengths])]
        starts, sizes = self._runs(edges[:2], edges[1:] - edges[:2], size)
        rows = gather_runs(starts.ravel(), sizes.ravel())

        # A window has five parts: a marker, the first text, separators, the second, and a marker.
        parts = np.ones((len(sizes), 5), np.int64)
        parts[:, 1::2], parts[:, 2] = sizes, self._separators * (sizes[:, 0] > 0)
        kinds = (np.arange(parts.size) % 5).repeat(parts.ravel())
        all_ids, all_owners = np.where(kinds == 0, *self._markers), np.full(len(kinds), -1)
        is_piece = kinds % 2 == 1
        all_ids[is_piece], all_owners[is_piece] = ids[rows], owners[rows]
        return Windows(all_ids, parts.sum(axis=1), all_owners)

    def _runs(self, starts: Indices, sizes: Indices, size: int) -> tuple[Indices, Indices]:
        """From the (2, sequences) starts and sizes of the texts, to those of (windows, 2) runs.

        A sequence that is no pair has an empty first text.
        """
        room = size - len(self._markers) - self._separators * (sizes[0] > 0)
        if (sizes.sum(axis=0) <= room).all():
            return starts.T, sizes.T
        # A text may take half of the room, and whatever the other one leaves.
        first_room = np.minimum(sizes[0], np.maximum(room // 2, room - sizes[1]))
        cuts = list(map(overlapping_windows, sizes, (first_room.clip(min=1), room - first_room)))
        counts = np.stack([np.bincount(owners) for owners, _, _ in cuts])
        # The text that has fewer runs repeats them, so a short question is in every window.
        most = counts.max(axis=0)
        sequence = np.repeat(np.arange(len(most)), most)
        runs = []
        for own_starts, own_counts, (_, offsets, spans) in zip(starts, counts, cuts, strict=True):
            number = positions_within(most) * own_counts[sequence] // most[sequence]
            chosen = starts_of(own_counts)[sequence] + number
            runs.append((own_starts[sequence] + offsets[chosen], spans[chosen]))
        run_starts, run_sizes = np.stack(runs, axis=2)
        return run_starts, run_sizes
