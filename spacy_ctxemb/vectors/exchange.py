"""`ctxemb vectors import` and `export` as functions."""

import re
import struct
from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import smart_open
from tqdm import tqdm

from ..analysis.space.word_space import VECTORS_OUTPUT, WordSpace, load_space, save_space
from ..errors import CtxembError, warn
from ..io.extras import import_extra
from ..io.files import DEFAULT_ENCODING, read_lines, read_start
from ..io.outputs import atomic_path, check_file_output, claim_folder
from ..text.languages import blank_pipeline
from .sentences import Tokenizing

_FASTTEXT_MAGIC = struct.pack("<i", 793712314)
_HEADER = re.compile(r"\s*([0-9]{1,12})[ \t]+([0-9]{1,9})\s*")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_GAP = re.compile(r"[ \t]+")
_SAMPLE_LINES = 100


def import_vectors(
    source: str | Path,
    output: str | Path,
    *,
    lang: str = "en",
    vocab_from: Sequence[str | Path] = (),
    max_words: int | None = None,
    encoding: str = DEFAULT_ENCODING,
    force: bool = False,
) -> WordSpace:
    """Write a word2vec, GloVe or fastText file, or an `nlm` checkpoint, as a spaCy pipeline.

    vocab_from: texts whose words a fastText `.bin` also gives vectors to, from their n-grams.
    max_words: keep only the file's first words.
    """
    nlp = blank_pipeline(lang)
    if max_words is not None and max_words < 1:
        raise CtxembError(f"--max-words must be at least 1, not {max_words}.")
    with claim_folder(output, VECTORS_OUTPUT, force=force, inputs=[source, *vocab_from]) as folder:
        space = _read_vectors(Path(source), lang, vocab_from, max_words, encoding)
        with folder.replace() as draft:
            save_space(space, nlp, draft)
    return space


def _read_vectors(
    source: Path, lang: str, vocab_from: Sequence[str | Path], max_words: int | None, encoding: str
) -> WordSpace:
    start = b"" if source.is_dir() else read_start(source, 2**16)
    if start.startswith(_FASTTEXT_MAGIC):
        sentences = Tokenizing(lang, encoding=encoding).sentences(vocab_from)
        space = _read_fasttext(source, {w: None for s in sentences for w in s}, max_words)
    elif vocab_from:
        raise CtxembError(f"--vocab-from needs a fastText .bin file, and {source} is none.")
    elif start.startswith(b"PK\3\4"):
        raise CtxembError(f"{source} is a zip archive. Unpack it, and name the file of vectors.")
    elif source.is_dir():
        if max_words:
            raise CtxembError(f"--max-words is for files of vectors, and {source} is a folder.")
        space = load_space(source)
    elif _is_binary(start):
        space = _read_binary(source, max_words, encoding)
    else:
        space = _read_text(source, max_words, encoding)
    if not np.isfinite(space.matrix).all():
        raise CtxembError(f"{source}: some of its numbers are not finite.")
    return space


def _is_binary(start: bytes) -> bool:
    """After the header, raw floats bring control characters that no text has."""
    header = re.match(rb"[0-9]+ [0-9]+ *\n", start)
    controls = len(re.findall(rb"[\0-\10\16-\37]", start))
    return header is not None and controls * 100 > len(start)


def _read_text(path: Path, max_words: int | None, encoding: str) -> WordSpace:
    lines = ((n, line.strip(" \t")) for n, line in read_lines(path, encoding) if line.strip())
    if not (sample := list(islice(lines, _SAMPLE_LINES))):
        raise CtxembError(f"{path} is empty: it holds no vectors.")
    header = _HEADER.fullmatch(sample[0][1])
    sample = sample[bool(header) :]
    widths = Counter(_count_numbers(line) for _, line in sample)
    width = int(header[2]) if header else max(widths, key=lambda size: (widths[size], size))
    vectors: dict[str, np.ndarray] = {}
    count = 0
    for number, line in tqdm(islice(chain(sample, lines), max_words), unit=" words", delay=2):
        word, vector = _parse_row(path, number, line, width)
        vectors.setdefault(word, vector)
        count += 1
    if not count or (header and count != int(header[1]) and count != max_words):
        promised = header[1] if header else 0
        raise CtxembError(
            f"{path} has {count:,} vectors, and its header says {promised}. Is it cut short?"
        )
    if doubtful := [word for word in vectors if " " in word and word.rpartition(" ")[2].isdigit()]:
        warn(f"{path}: {len(doubtful)} words end in a number, as {doubtful[0]!r}. Rows too long?")
    if count > len(vectors):
        warn(f"{path}: {count - len(vectors):,} rows repeat a word. Its first row is kept.")
    return WordSpace(list(vectors), np.stack(list(vectors.values())))


def _count_numbers(line: str) -> int:
    fields = _GAP.split(line)[:0:-1]
    return next((i for i, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))


def _parse_row(path: Path, number: int, line: str, width: int) -> tuple[str, np.ndarray]:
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


def _read_binary(path: Path, max_words: int | None, encoding: str) -> WordSpace:
    keyed = import_extra("gensim.models", "vectors").KeyedVectors
    try:
        found = keyed.load_word2vec_format(
            str(path), binary=True, limit=max_words, encoding=encoding
        )
    except UnicodeError as error:
        raise CtxembError(
            f"{path} has a word in another encoding. Name it with --encoding."
        ) from error
    except Exception as error:  # gensim has no error type of its own.
        raise CtxembError(f"{path} is a damaged or cut word2vec file: {error}") from error
    rows = found.key_to_index
    return WordSpace(list(rows), found.vectors[: len(rows)])


def _read_fasttext(path: Path, wanted: dict[str, None], max_words: int | None) -> WordSpace:
    """Its n-grams are hashed in another way than spaCy's, so only whole words come along."""
    fasttext = import_extra("gensim.models.fasttext", "vectors")
    try:
        found = fasttext.load_facebook_vectors(str(path))
    except Exception as error:
        raise CtxembError(f"{path} is a damaged or cut fastText file: {error!r}") from error
    own = dict.fromkeys(found.index_to_key[:max_words])
    words = [word for word in own | wanted if word in found]
    return WordSpace(words, np.stack([found[word] for word in words]))


def export_vectors(
    source: str | Path, output: str | Path, *, underscores: bool = False, force: bool = False
) -> int:
    """Write word2vec's text format, compressed if the name says so. Returns the number of words.

    underscores: write them for the spaces in a word, which gensim cannot read.
    """
    output = Path(output)
    check_file_output(output, force=force, inputs=[source])
    space = load_space(source)
    every = [*enumerate(space.words), *((row, word) for word, row in space.aliases.items())]
    rows = [
        (row, word) for row, word in every if word.strip() == word and len(word.splitlines()) == 1
    ]
    if len(rows) < len(every):
        warn(f"{len(every) - len(rows)} keys are left out for their white space.")
    if not underscores and any(" " in word for _, word in rows):
        warn("Some words hold spaces, which gensim cannot read. --underscores replaces them.")
    pattern = " %.9g" * space.matrix.shape[1] + "\n"
    compression = output.suffix if output.suffix in (".gz", ".bz2", ".xz") else "disable"
    options: dict[str, Any] = {"encoding": "utf-8", "newline": "", "compression": compression}
    with atomic_path(output) as draft, smart_open.open(draft, "w", **options) as stream:
        stream.write(f"{len(rows)} {space.matrix.shape[1]}\n")
        for row, word in tqdm(rows, unit=" words", delay=2):
            word = word.replace(" ", "_") if underscores else word
            stream.write(word + pattern % tuple(space.matrix[row].tolist()))
    return len(rows)
