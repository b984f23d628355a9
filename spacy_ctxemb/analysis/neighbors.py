"""Finding the nearest words, and the nearest uses of a word: `ctxemb vectors neighbors`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc, Token

from ..corpora.text import read_passages
from ..errors import CtxembError
from ..io.checkpoint import check_pipeline_files, read_config
from ..io.extras import import_extra
from ..io.files import DEFAULT_ENCODING
from ..io.terminal import progress_bar
from ..predict.packing import Floats
from ..text.languages import blank_pipeline, load_pipeline
from ..word_space import WordSpace, is_checkpoint, load_space, unit

MOST_LINES = 1000
_SHOWN_TOKENS = 7
# Words or uses, each with its cosine, the nearest first.
Neighbors = list[tuple[str, float]]


def find_neighbors(
    model: str, queries: list[str], texts: Sequence[Path], top: int, senses: int, encoding: str
) -> list[tuple[str, Neighbors]]:
    """Each query with its nearest words or, if there are texts, with each list of its uses."""
    if {"+", "-"} & set(queries[1:-1]):  # The shell has split a sum that was given without quotes.
        queries = [" ".join(queries)]
    if not texts:
        space = load_space(model)
        return [(query, nearest_words(space, query, top)) for query in queries]
    nlp = contextual_pipeline(model)
    return [
        (query, found)
        for query in queries
        for found in nearest_uses(nlp, query, texts, top=top, senses=senses, encoding=encoding)
    ]


def nearest_words(space: WordSpace, query: str, top: int = 10) -> list[tuple[str, float]]:
    """The words nearest to a query, with their cosines.

    query: a word, or a sum such as `king - man + woman`. Its own words are left out.
    """
    is_spaced = "+" not in query or " " in query or space.find(query) is not None
    first, *rest = re.split(r"\s+([-+\u2212])\s+" if is_spaced else r"([-+])", query.strip())
    words, signs = [first, *rest[1::2]], [1, *(1 if sign == "+" else -1 for sign in rest[::2])]
    target = unit(np.array(signs, np.float32) @ unit(space.vectors(words)))
    cosines = space.matrix @ target / np.linalg.norm(space.matrix, axis=1).clip(1e-12)
    own = {word.lower() for word in words}
    others = (i for i in np.argsort(-cosines) if space.words[i].lower() not in own)
    return [(space.words[i], float(cosines[i])) for i in islice(others, max(top, 0))]


@dataclass(frozen=True)
class Uses:
    """The places where a text uses one word.

    contexts: each use in brackets, between its neighbours.
    vectors: (uses, width), of length 1. Their mean, `centre`, was taken off first, since what all
        uses share would hide what tells them apart.
    """

    contexts: list[str]
    vectors: Floats
    centre: Floats


def contextual_pipeline(model: str) -> Language:
    """Open a pipeline that has a `ctxemb` component, or make one from a Flair or ELMo source."""
    if not is_checkpoint(model):
        check_pipeline_files(model)
        nlp = load_pipeline(model)
        if "ctxemb" not in nlp.pipe_factories.values():
            raise CtxembError(f"{model} has no ctxemb component, so no vectors in context.")
        return nlp
    config = read_config(model)
    layer = {"@architectures": "spacy-ctxemb.Flair.v1", "source": model}
    if config.get("kind") == "elmo":
        layer |= {"@architectures": "spacy-ctxemb.Elmo.v1", "layers": "top"}
    nlp = blank_pipeline(config.get("lang") or "xx")
    nlp.add_pipe("ctxemb", config={"model": layer})
    return nlp


def find_uses(
    nlp: Language, word: str, texts: Sequence[str | Path], encoding: str = DEFAULT_ENCODING
) -> Uses:
    """Embed a word's uses in the first `MOST_LINES` lines that have it, in any case."""
    pattern = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)", re.IGNORECASE)
    lines = islice(filter(pattern.search, read_passages(map(Path, texts), encoding)), MOST_LINES)
    docs: Iterable[Doc] = progress_bar("Embedding", nlp.pipe(dict.fromkeys(lines)), unit=" lines")
    found = [(_context(t), _vector(nlp, t)) for d in docs for t in d if t.lower_ == word.lower()]
    if len(found) < 2:
        raise CtxembError(f"{word!r} is a token {len(found)} times in the text. Two are needed.")
    vectors = np.stack([vector for _, vector in found])
    return Uses([context for context, _ in found], unit(vectors - vectors.mean(0)), vectors.mean(0))


def _vector(nlp: Language, token: Token) -> Floats:
    name = next(name for name, factory in nlp.pipe_factories.items() if factory == "ctxemb")
    return np.array(token._.get(nlp.get_pipe_config(name)["attr"]))


def _context(token: Token) -> str:
    doc, i = token.doc, token.i
    before, after = doc[max(0, i - _SHOWN_TOKENS) : i], doc[i + 1 : i + 1 + _SHOWN_TOKENS]
    return f"{''.join(t.text_with_ws for t in before)}[{token.text}]{token.whitespace_}{after.text}"


def nearest_uses(
    nlp: Language,
    query: str,
    texts: Sequence[str | Path],
    *,
    top: int = 10,
    senses: int = 2,
    encoding: str = DEFAULT_ENCODING,
) -> list[list[tuple[str, float]]]:
    """Lists of a word's uses in the texts, with their cosines.

    A query such as `the river [bank]` gives one list, of the uses most like that one. A bare word
    gives a list for each of `senses` clusters, of its most typical uses.
    """
    marked = re.search(r"\[([^\[\]\s]+)\]", query)
    uses = find_uses(nlp, marked[1] if marked else query.strip(), texts, encoding)
    if marked:
        doc = nlp(query[: marked.start()] + marked[1] + query[marked.end() :])
        token = next(t for t in doc if t.idx + len(t) > marked.start())
        groups, centres = np.zeros(len(uses.contexts)), (_vector(nlp, token) - uses.centre)[None]
    else:
        groups = k_means(uses.vectors, senses)
        centres = np.stack([uses.vectors[groups == n].mean(0) for n in range(groups.max() + 1)])
    lists = []
    for number, cosines in enumerate(unit(centres) @ uses.vectors.T):
        order = [i for i in np.argsort(-cosines) if groups[i] == number]
        lists.append([(uses.contexts[i], float(cosines[i])) for i in order[:top]])
    return lists


def k_means(vectors: Floats, clusters: int) -> np.ndarray:
    """The number of each vector's cluster. There are no more clusters than distinct vectors."""
    count = max(1, min(clusters, len(np.unique(vectors, axis=0))))
    model = import_extra("sklearn.cluster", "vectors").KMeans(count, n_init=10, random_state=0)
    return np.asarray(model.fit_predict(vectors))
