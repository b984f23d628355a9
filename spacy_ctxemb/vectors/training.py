"""Training word vectors on raw text. This is `ctxemb vectors train`."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from spacy.vectors import Vectors
from tqdm import tqdm

from ..analysis.space.word_space import VECTORS_OUTPUT, WordSpace, save_space
from ..errors import check_choice
from ..io.extras import import_extra
from ..io.files import DEFAULT_ENCODING
from ..io.outputs import claim_folder
from .annotated_text import aligned_sentences, syntactic_pairs
from .contexts import explicit_source, window_source
from .pair_trainer import PairSource, train_pairs
from .sentences import Tokenizing
from .settings import VectorSettings, too_little_text

METHODS = ("skipgram", "cbow", "subword", "tfidf-cbow", "dependency", "bilingual", "window")
_NGRAMS = {"minn": 3, "maxn": 5}
_HASHES = 2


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
    tokenizing = Tokenizing(lang, pipeline, tokenize, lower, encoding)
    with claim_folder(output, VECTORS_OUTPUT, force=force, inputs=[*texts, pipeline]) as folder:
        nlp = tokenizing.blank()
        space, table = _train(method, texts, tokenizing, chosen)
        folder.save(lambda draft: save_space(space, nlp, draft, table))
    return space


def _train(
    method: str, texts: Sequence[str | Path], tokenizing: Tokenizing, chosen: VectorSettings
) -> tuple[WordSpace, Vectors | None]:
    table, lower = None, tokenizing.lower
    with tempfile.TemporaryDirectory() as name:
        if method == "subword":
            space, data = _with_floret(tokenizing.sentences(texts), Path(name), chosen)
            hashing = {"mode": "floret", "hash_count": _HASHES, "hash_seed": 2166136261, **_NGRAMS}
            table = Vectors(data=data, attr="LOWER" if lower else "ORTH", **hashing)
        elif method in ("skipgram", "cbow"):
            space = _with_gensim(tokenizing.sentences(texts), Path(name), chosen, method)
        else:
            source = _pair_source(method, texts, tokenizing, Path(name), chosen)
            space = WordSpace(source.words, train_pairs(source, chosen))
    if lower:  # spaCy saves `attr` only for subword vectors, so the usual spellings become keys.
        spellings = (
            (case(w), row) for row, w in enumerate(space.words) for case in (str.title, str.upper)
        )
        space.aliases = {word: row for word, row in spellings if word not in space.rows}
    return space, table


def _pair_source(
    method: str,
    texts: Sequence[str | Path],
    tokenizing: Tokenizing,
    folder: Path,
    settings: VectorSettings,
) -> PairSource:
    if method == "dependency":
        return explicit_source(syntactic_pairs(texts, tokenizing), folder, settings)
    if method == "bilingual":
        return window_source(aligned_sentences(texts, tokenizing), folder, settings)
    items = ((sentence, (), ()) for sentence in tokenizing.sentences(texts))
    return window_source(items, folder, settings, tfidf=method == "tfidf-cbow")


def _spool(sentences: Iterable[list[str]], path: Path, min_count: int) -> Counter[str]:
    """Write the tokens to a file that gensim and floret can read, and count them."""
    counts: Counter[str] = Counter()
    with path.open("w", encoding="utf-8") as stream:
        for words in sentences:
            counts.update(words)
            stream.write(" ".join(words) + "\n")
    if sum(count >= min_count for count in counts.values()) < 2:
        raise too_little_text(min_count)
    return counts


def _with_gensim(
    sentences: Iterable[list[str]], folder: Path, settings: VectorSettings, method: str
) -> WordSpace:
    models = import_extra("gensim.models", "vectors")
    counts = _spool(sentences, path := folder / "text", settings.min_count)
    names = ("window", "min_count", "negative", "sample", "workers", "seed")
    model = models.Word2Vec(
        vector_size=settings.width,
        sg=int(method == "skipgram"),
        alpha=0.025 if method == "skipgram" else 0.05,
        **{name: getattr(settings, name) for name in names},
    )
    model.build_vocab_from_freq(counts)
    with tqdm(desc="Training", total=settings.epochs, unit=" passes", delay=2) as progress:
        reporter = import_extra("gensim.models.callbacks", "vectors").CallbackAny2Vec()
        reporter.on_epoch_end = lambda _: progress.update()
        words = counts.total()
        model.train(
            corpus_file=str(path), total_words=words, epochs=settings.epochs, callbacks=[reporter]
        )
    return WordSpace(list(model.wv.index_to_key), model.wv.vectors)


def _with_floret(
    sentences: Iterable[list[str]], folder: Path, settings: VectorSettings
) -> tuple[WordSpace, np.ndarray]:
    floret = import_extra("floret", "vectors")
    _spool(sentences, path := folder / "text", settings.min_count)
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
    return space, np.array(model.get_input_matrix()[-settings.buckets :])
