"""Cutting words into a transformer's pieces, and sequences of pieces into its windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tokenizers import Tokenizer

from ...runtime.packing import Indices, positions_within, starts_of

# Only the start of a longer word is read, so that one run of junk cannot fill many windows.
_LONGEST_WORD = 200
# The share of a window that the next one reads again, so that no piece lacks context on one side.
_OVERLAP = 1 / 8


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
    """

    def __init__(self, tokenizer: str, markers: Sequence[int], unknown: int) -> None:
        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # A user's "[SEP]" or "<s>" is text like any other.
        self._tokenizer.encode_special_tokens = True
        self._markers, self._unknown = markers, unknown

    def split(self, words: Sequence[str]) -> tuple[Indices, Indices]:
        """The ids of all the words' pieces, and how many each word has: at least one."""
        encoded = self._tokenizer.encode(
            [word[:_LONGEST_WORD] for word in words], is_pretokenized=True, add_special_tokens=False
        )
        ids = np.array(encoded.ids, dtype=np.int64)
        counts = np.bincount(np.array(encoded.word_ids, dtype=np.int64), minlength=len(words))
        # BERT's tokenizer drops control characters, and with them a word made of nothing else.
        ids = np.insert(ids, starts_of(counts)[counts == 0], self._unknown)
        return ids, counts.clip(min=1)

    def windows(
        self, distinct: Sequence[str], which: Indices, lengths: Indices, size: int
    ) -> Windows:
        """Windows of at most `size` pieces. A longer sequence gets several, which overlap.

        distinct: the different words. which: (words,), the one at each place of the sequences.
        lengths: (sequences,), in words.
        """
        ids, counts = self.split(distinct)
        ids, counts = ids[gather_runs(starts_of(counts)[which], counts[which])], counts[which]
        owners = np.repeat(np.arange(len(which)), counts)
        sizes = np.add.reduceat(counts, starts_of(lengths))

        # The windows of one sequence are equally long, so that its last one is not a stub.
        # A sequence has `sizes` pieces and `parts` windows, and a window has `spans` pieces.
        room = size - len(self._markers)
        overlap = int(room * _OVERLAP)
        parts = np.ceil((sizes - overlap) / (room - overlap)).astype(np.int64).clip(min=1)
        spans = np.repeat(-(-(sizes + (parts - 1) * overlap) // parts), parts)
        last_start = np.repeat(sizes, parts) - spans
        starts = last_start * positions_within(parts) // np.repeat(parts - 1, parts).clip(min=1)
        rows = gather_runs(np.repeat(starts_of(sizes), parts) + starts, spans)

        # A marker goes before the first piece of each window, and after its last.
        edges = np.stack([starts_of(spans), np.cumsum(spans)], axis=1).ravel()
        marked = np.insert(ids[rows], edges, np.tile(self._markers, len(spans)))
        return Windows(marked, spans + len(self._markers), np.insert(owners[rows], edges, -1))


def gather_runs(starts: Indices, lengths: Indices) -> Indices:
    """The positions of the runs that begin at `starts`, end to end."""
    return np.repeat(starts, lengths) + positions_within(lengths)
