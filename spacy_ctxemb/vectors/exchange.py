"""Converting vector files to spaCy pipelines and back: `ctxemb vectors import` and `export`."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import smart_open

from ..errors import CtxembError, check_sizes, warn
from ..io.atomic import atomic_path
from ..io.files import DEFAULT_ENCODING
from ..io.outputs import check_file_output, claim_folder
from ..io.terminal import progress_bar
from ..word_space import VECTORS_OUTPUT, WordSpace, load_space, save_space
from .files import is_fasttext_model, read_fasttext_model, read_vector_table
from .texts import Texts


def import_vectors(
    source: str | Path,
    output: str | Path,
    *,
    lang: str = "en",
    vocab_from: Sequence[str | Path] = (),
    max_words: int | None = None,
    binary: bool | None = None,
    encoding: str = DEFAULT_ENCODING,
    force: bool = False,
) -> WordSpace:
    """Write a word2vec, GloVe or fastText file, or an `nlm` checkpoint, as a spaCy pipeline.

    vocab_from: texts whose words a fastText `.bin` also gives vectors to, from their n-grams.
    max_words: keep only the file's first words.
    binary: whether the file is binary. By default it is if its name has the suffix `.bin`.
    """
    source, text = Path(source), Texts(vocab_from, lang, encoding=encoding)
    nlp = text.blank()
    check_sizes(**{"--max-words": max_words})
    with claim_folder(output, VECTORS_OUTPUT, force=force, inputs=[source, *vocab_from]) as folder:
        if is_fasttext_model(source, binary):
            space = read_fasttext_model(source, chain.from_iterable(text.sentences()), max_words)
        elif vocab_from:
            raise CtxembError(
                f"--vocab-from needs a fastText .bin file, and {source} is none. For one with "
                "another suffix, pass --binary."
            )
        elif not source.is_dir():
            space = read_vector_table(source, max_words, encoding, binary)
        elif max_words:
            raise CtxembError(f"--max-words is for files of vectors, and {source} is a folder.")
        else:
            space = load_space(source)
        if not np.isfinite(space.matrix).all():
            raise CtxembError(f"{source}: some of its numbers are not finite.")
        folder.save(lambda draft: save_space(space, nlp, draft))
    return space


def export_vectors(
    source: str | Path, output: str | Path, *, underscores: bool = False, force: bool = False
) -> int:
    """Write word2vec's text format, compressed if the name says so. Returns the number of words.

    underscores: write an underscore for each space in a word, since gensim cannot read spaces.
    """
    output = Path(output)
    check_file_output(output, force=force, inputs=[source])
    space = load_space(source)
    keys = [*space.words, *space.aliases]
    words = [word for word in keys if word.strip() == word and len(word.splitlines()) == 1]
    if len(words) < len(keys):
        warn(f"{len(keys) - len(words)} keys are left out for their white space.")
    if not underscores and any(" " in word for word in words):
        warn("Some words hold spaces, which gensim cannot read. --underscores replaces them.")
    pattern = " %.9g" * space.matrix.shape[1] + "\n"
    compression = output.suffix if output.suffix in (".gz", ".bz2", ".xz") else "disable"
    options: dict[str, Any] = {"encoding": "utf-8", "newline": "", "compression": compression}
    with atomic_path(output) as draft, smart_open.open(draft.absolute(), "w", **options) as stream:
        stream.write(f"{len(words)} {space.matrix.shape[1]}\n")
        for word in progress_bar("Writing", words, unit=" words"):
            numbers = pattern % tuple(space.matrix[space.rows[word]].tolist())
            stream.write((word.replace(" ", "_") if underscores else word) + numbers)
    return len(words)
