"""Training word vectors on raw text. This is `ctxemb vectors train`."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from spacy.vectors import Vectors

from ..errors import check_choice
from ..io.extras import import_extra
from ..io.files import DEFAULT_ENCODING
from ..io.outputs import claim_folder
from ..io.terminal import progress_bar
from ..word_space import VECTORS_OUTPUT, WordSpace, save_space
from .settings import VectorSettings
from .texts import Texts

METHODS = ("skipgram", "cbow", "subword", "tfidf-cbow", "dependency", "bilingual", "window")
_NGRAMS = {"minn": 3, "maxn": 5}
_HASHES, _HASH_SEED = 2, 2166136261


def train_vectors(
    texts: Sequence[str | Path],
    output: str | Path,
    *,
    method: str = "skipgram",
    lang: str = "en",
    pipeline: str | None = None,
    tokenize: bool = True,
    lower: bool = False,
    encoding: str = DEFAULT_ENCODING,
    force: bool = False,
    **settings: Any,
) -> WordSpace:
    """Train word vectors, and save them as a spaCy pipeline.

    pipeline: its tokenizer is used and saved; for "dependency", its parser too.
    settings: any fields of `VectorSettings`.
    """
    check_choice("--method", method, METHODS)
    chosen = VectorSettings(**{k: v for k, v in settings.items() if v is not None})
    text, table = Texts(texts, lang, pipeline, tokenize, lower, encoding), None
    with (
        claim_folder(output, VECTORS_OUTPUT, force=force, inputs=[*texts, pipeline]) as folder,
        tempfile.TemporaryDirectory() as scratch,
    ):
        nlp = text.blank()
        if method == "subword":
            space, table = _with_floret(text, Path(scratch, "text"), chosen)
        elif method in ("skipgram", "cbow"):
            space = _with_gensim(method, text, Path(scratch, "text"), chosen)
        else:
            space = _with_pairs(method, text, Path(scratch), chosen)
        if lower:  # spaCy saves `attr` only for subword vectors, so usual spellings become keys.
            space = _with_capitals(space)
        folder.save(lambda draft: save_space(space, nlp, draft, table))
    return space


def _with_capitals(space: WordSpace) -> WordSpace:
    aliases: dict[str, int] = {}
    for row, word in enumerate(space.words):
        aliases |= {other: row for other in (word.title(), word.upper()) if other not in space.rows}
    return WordSpace(space.words, space.matrix, aliases)


def _with_pairs(method: str, text: Texts, folder: Path, settings: VectorSettings) -> WordSpace:
    import_extra("torch", "train")
    from .contexts import explicit_source, window_source
    from .pair_trainer import train_pairs

    if method == "dependency":
        source = explicit_source(text.syntactic_pairs(), folder, settings)
    elif method == "bilingual":
        source = window_source(text.aligned_sentences(), folder, settings)
    else:
        unaligned = ((sentence, (), ()) for sentence in text.sentences())
        source = window_source(unaligned, folder, settings, tfidf=method == "tfidf-cbow")
    return WordSpace(source.words, train_pairs(source, settings))


def _spool(text: Texts, path: Path, settings: VectorSettings) -> Counter[str]:
    """Write the tokens to a file that gensim and floret can read, and count them."""
    counts: Counter[str] = Counter()
    with path.open("w", encoding="utf-8") as stream:
        for words in text.sentences():
            counts.update(words)
            stream.write(" ".join(words) + "\n")
    settings.check_counts(counts.values())
    return counts


def _with_gensim(method: str, text: Texts, path: Path, settings: VectorSettings) -> WordSpace:
    models = import_extra("gensim.models", "vectors")
    counts = _spool(text, path, settings)
    names = ("window", "min_count", "negative", "sample", "workers", "seed")
    model = models.Word2Vec(
        vector_size=settings.width,
        sg=int(method == "skipgram"),
        alpha=0.025 if method == "skipgram" else 0.05,
        **{name: getattr(settings, name) for name in names},
    )
    model.build_vocab_from_freq(counts)
    with progress_bar("Training", total=settings.epochs, unit=" passes") as progress:
        reporter = import_extra("gensim.models.callbacks", "vectors").CallbackAny2Vec()
        reporter.on_epoch_end = lambda _: progress.update()
        words = counts.total()
        model.train(
            corpus_file=str(path), total_words=words, epochs=settings.epochs, callbacks=[reporter]
        )
    return WordSpace(list(model.wv.index_to_key), model.wv.vectors)


def _with_floret(text: Texts, path: Path, settings: VectorSettings) -> tuple[WordSpace, Vectors]:
    floret = import_extra("floret", "vectors")
    _spool(text, path, settings)
    model = floret.train_unsupervised(
        str(path),
        model="skipgram",
        mode="floret",
        hashCount=_HASHES,
        bucket=settings.buckets,
        dim=settings.width,
        ws=settings.window,
        minCount=settings.min_count,
        neg=settings.negative,
        epoch=settings.epochs,
        t=settings.sample or 1.0,
        thread=settings.workers,
        **_NGRAMS,
    )
    words = [word for word in model.words if word != "</s>"]
    space = WordSpace(words, np.stack([model.get_word_vector(word) for word in words]))
    data, attr = model.get_input_matrix()[-settings.buckets :], "LOWER" if text.lower else "ORTH"
    hashing = {"hash_count": _HASHES, "hash_seed": _HASH_SEED, **_NGRAMS}
    return space, Vectors(data=np.array(data), attr=attr, mode="floret", **hashing)
