"""Reading the vector files of word2vec, GloVe and fastText.

gensim and spaCy have readers for the first two. Neither names a broken line, and gensim's ends a
word at its first space, so that it misreads a file with `New York`.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from ..errors import CtxembError, warn
from ..io.extras import import_extra
from ..io.files import local_file, open_text, read_lines
from ..io.terminal import progress_bar
from ..predict.packing import Floats
from ..word_space import WordSpace

_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_FASTTEXT_MAGIC = struct.pack("<i", 793712314)
_HEADER = re.compile(r"\s*([0-9]{1,12})[ \t]+([0-9]{1,9})\s*")
_BINARY_HEADER = re.compile(rb"([0-9]{1,12}) ([0-9]{1,6}) *\r?\n")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_GAP = re.compile(r"[ \t]+")
_SAMPLE_LINES = 100
_LONGEST_WORD, _BLOCK_BYTES = 10_000, 2**20
_MORE_OF_A_WORD = re.compile(rb"[^\0-\37]{0,500} ")
# Text and misaligned floats, when read as floats, mostly fall outside this range.
_SMALLEST_USUAL, _LARGEST_USUAL = 1e-12, 1e6


def _suffix(path: Path) -> str:
    """The suffix that says what a file holds, before any of its compression."""
    return Path(path.stem if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def is_fasttext_model(path: Path, binary: bool | None) -> bool:
    """Whether a file is fastText's binary one, which holds n-grams as well as words."""
    if path.is_dir() or not (binary or _suffix(path) == ".bin"):
        return False
    with open_text(path) as text:
        return text.buffer.read(len(_FASTTEXT_MAGIC)) == _FASTTEXT_MAGIC


def read_fasttext_model(path: Path, more_words: Iterable[str], max_words: int | None) -> WordSpace:
    """The vectors of a fastText model's own words, and of `more_words` from their n-grams.

    fastText hashes n-grams in another way than spaCy does, so only whole words come along.
    """
    fasttext, local = import_extra("gensim.models.fasttext", "vectors"), local_file(path)
    try:
        found = fasttext.load_facebook_vectors(str(local))
    except Exception as error:  # gensim has no error type of its own.
        raise CtxembError(f"{path} is a damaged or cut fastText file: {error!r}") from error
    wanted = dict.fromkeys(chain(found.index_to_key[:max_words], more_words))
    words = [word for word in wanted if word in found]
    return WordSpace(words, np.stack([found[word] for word in words]))


def read_vector_table(
    path: Path, max_words: int | None, encoding: str, binary: bool | None = None
) -> WordSpace:
    """Read words and their vectors, as text or in word2vec's binary form, which `.bin` implies."""
    if (suffix := _suffix(path)) == ".zip":
        raise CtxembError(f"{path} is a zip archive. Unpack it, and name the file of vectors.")
    is_binary = suffix == ".bin" if binary is None else binary
    rows = _binary_rows(path, encoding) if is_binary else _text_rows(path, encoding)
    words: dict[str, None] = {}
    values, repeats = bytearray(), 0
    try:
        for word, vector in progress_bar("Reading", islice(rows, max_words), unit=" words"):
            if word in words:
                repeats += 1
            else:
                words[word] = None
                values += vector.data
    except CtxembError as error:
        # A file of the other kind fails at its first row.
        if words or binary is not None or not path.is_file():
            raise
        other, option = ("text", "--no-binary") if is_binary else ("binary", "--binary")
        raise CtxembError(f"{error} If the file is {other}, pass {option}.") from error
    if not words:
        raise CtxembError(f"{path} is empty: it holds no vectors.")
    if repeats:
        warn(f"{path}: {repeats:,} rows repeat a word. Its first row is kept.")
    return WordSpace(list(words), np.frombuffer(values, np.float32).reshape(len(words), -1))


def _text_rows(path: Path, encoding: str) -> Iterator[tuple[str, Floats]]:
    lines = ((n, line.strip(" \t")) for n, line in read_lines(path, encoding) if line.strip())
    if not (sample := list(islice(lines, _SAMPLE_LINES))):
        return
    header = _HEADER.fullmatch(sample[0][1])
    if header:
        del sample[0]
    widths = Counter(_count_numbers(line) for _, line in sample)
    width = int(header[2]) if header else max(widths, key=lambda size: (widths[size], size))
    count, has_warned = 0, False
    for number, line in chain(sample, lines):
        word, vector = _parse_row(path, number, line, width)
        if not has_warned and " " in word and word.rpartition(" ")[2].isdigit():
            warn(f"{path}, line {number}: the word {word!r} ends in a number. Is the row too long?")
            has_warned = True
        count += 1
        yield word, vector
    if header and count != int(header[1]):
        raise CtxembError(
            f"{path} has {count:,} vectors, and its header says {header[1]}. Is it cut short?"
        )


def _count_numbers(line: str) -> int:
    fields = _GAP.split(line)[:0:-1]
    return next((i for i, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _parse_row(path: Path, number: int, line: str, width: int) -> tuple[str, Floats]:
    """A word may hold spaces, so the numbers are counted from the right."""
    word, *fields = line.replace("\t", " ").rsplit(" ", width)
    if "" in fields or word.endswith(" "):
        word, *fields = _GAP.sub(" ", line).rsplit(" ", width)
    last = word.rpartition(" ")[2]
    is_long = " " in word and not last.isdigit() and _NUMBER.fullmatch(last) is not None
    try:
        with np.errstate(over="ignore"):
            vector = np.array(fields, dtype=np.float32)
    except ValueError:
        vector = np.empty(0, np.float32)
    if not width or len(vector) != width or is_long:
        wanted = f"{width} numbers" if width else "its numbers"
        cause = f"a word and {wanted} are needed, and this row ends in {_count_numbers(line)}."
        raise CtxembError.at(path, number, cause)
    if not np.isfinite(vector).all():
        raise CtxembError.at(path, number, "a number is not finite.")
    return word, vector


def _binary_rows(path: Path, encoding: str) -> Iterator[tuple[str, Floats]]:
    """Each row is a word, a space and raw floats. Some tools put a newline after it."""
    with open_text(path, encoding) as text:
        stream = text.buffer
        if not (header := _BINARY_HEADER.match(stream.readline(_LONGEST_WORD))):
            raise CtxembError(f"{path} does not begin with the number and width of its vectors.")
        count, width = map(int, header.groups())
        block, start, row_bytes = b"", 0, 4 * width + _LONGEST_WORD
        for row in range(1, count + 1):
            if len(block) - start < row_bytes:
                block, start = block[start:] + stream.read(row_bytes + _BLOCK_BYTES), 0
            space = block.find(b" ", start, start + _LONGEST_WORD)
            if row == 1 and _is_written_out(block, width):
                raise CtxembError(f"{path} has its numbers written out, not as raw floats.")
            if not width or space < 0 or space + 1 + 4 * width > len(block):
                raise CtxembError(f"{path} is damaged or cut short at word {row:,} of {count:,}.")
            space = _end_of_word(block, space, width, encoding)
            word = block[start:space].decode(encoding).lstrip("\n")
            yield word, np.frombuffer(block, np.float32, width, space + 1)
            start = space + 1 + 4 * width
        if (block[start:] + stream.read(_LONGEST_WORD)).strip():
            raise CtxembError(f"{path} holds more than the {count:,} vectors that its header says.")


def _is_written_out(rows: bytes, width: int) -> bool:
    """Whether the first row is one of text. Any four of its characters would pass for a float."""
    line = rows.lstrip().partition(b"\n")[0].rstrip()
    # A row that lacks some of its numbers still ends in two, which raw floats hardly ever do.
    return _count_numbers(line.decode("latin-1")) >= min(width, 2) > 0


def _end_of_word(block: bytes, first_space: int, width: int, encoding: str) -> int:
    """Which space ends a word: the first one that floats of a usual size follow."""
    if not (more := _MORE_OF_A_WORD.match(block, first_space + 1)):
        return first_space
    for space in range(first_space, min(more.end(), len(block) - 4 * width)):
        if block[space : space + 1] == b" ":
            try:
                block[first_space:space].decode(encoding)
            except UnicodeError:  # These bytes are floats, so the space is one of theirs.
                break
            sizes = np.abs(np.frombuffer(block, np.float32, width, space + 1))
            if np.all((sizes == 0) | ((sizes > _SMALLEST_USUAL) & (sizes < _LARGEST_USUAL))):
                return space
    return first_space
