"""Scoring word vectors on similarity, analogies and clustering: `ctxemb vectors evaluate`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from wasabi.tables import table

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING
from ..io.terminal import printable, progress_bar
from ..predict.packing import Floats
from ..word_space import WordSpace, load_space, unit
from .neighbors import k_means
from .word_files import Question, read_analogies, read_pairs, read_similarities

Score = dict[str, Any]
_CANDIDATES_AT_ONCE, _QUESTIONS_AT_ONCE = 2048, 32
_ALL = "all"


class Lexicon:
    """The words that an evaluation may use.

    As in gensim, the commonest of the spellings that differ only in case stands for them all.
    """

    def __init__(self, space: WordSpace, max_words: int = 300_000, keep_case: bool = False) -> None:
        self.space, self.fold = space, str if keep_case else str.upper
        self.keys = [self.fold(word) for word in space.words[:max_words]]
        self.rows = {self.fold(word): row for word, row in space.aliases.items() if row < max_words}
        self.rows |= {key: row for row, key in reversed(list(enumerate(self.keys)))}

    def has(self, word: str) -> bool:
        """Whether the word has a row of its own."""
        return self.fold(word) in self.rows

    def knows(self, word: str) -> bool:
        """Whether the word has a row, or can be composed from n-grams."""
        return self.has(word) or self.space.compose is not None

    def vectors(self, words: Sequence[str]) -> Floats:
        """The words' vectors as (words, width), of length 1."""
        known = [self.space.words[self.rows[self.fold(w)]] if self.has(w) else w for w in words]
        return unit(self.space.vectors(known))


def score_similarity(lexicon: Lexicon, triples: Sequence[tuple[str, str, float]]) -> Score:
    """Spearman's correlation between the cosines of word pairs and their given scores."""
    known = [triple for triple in triples if all(map(lexicon.knows, triple[:2]))]
    score: Score = {"spearman": None, "coverage": len(known) / len(triples)}
    if len({triple[2] for triple in known}) > 1:
        first, second, gold = zip(*known, strict=True)
        cosines = (lexicon.vectors(first) * lexicon.vectors(second)).sum(axis=1)
        if np.ptp(cosines):
            score["spearman"] = float(np.corrcoef(_ranks(np.array(gold)), _ranks(cosines))[0, 1])
    return score


def _ranks(values: Floats) -> Floats:
    """The place of each value among the sorted ones. Equal values share the mean of theirs."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts.cumsum() - (counts - 1) / 2)[index]


def score_clusters(lexicon: Lexicon, labelled: Sequence[tuple[str, str]]) -> Score:
    """The purity of as many k-means clusters as there are labels."""
    known = [pair for pair in labelled if lexicon.knows(pair[0])]
    score: Score = {"purity": None, "coverage": len(known) / len(labelled)}
    if known:
        words, labels = zip(*known, strict=True)
        clusters = k_means(lexicon.vectors(words), len(set(labels)))
        members = [Counter(np.array(labels)[clusters == number]) for number in set(clusters)]
        score["purity"] = sum(max(counts.values()) for counts in members) / len(known)
    return score


def score_analogies(
    lexicon: Lexicon, sections: Mapping[str, Sequence[Question]]
) -> dict[str, Score]:
    """The accuracy by section, and under "all". A question counts only if its words are known."""
    every = [(name, question) for name, own in sections.items() for question in own]
    known = [(name, question) for name, question in every if all(map(lexicon.has, question))]
    rows = np.array([lexicon.rows[lexicon.fold(w)] for _, question in known for w in question], int)
    is_right = _answer(lexicon, rows.reshape(-1, 4))
    names = np.array([name for name, _ in known], dtype=str)
    scores = {}
    for name, total in [*((name, len(own)) for name, own in sections.items()), (_ALL, len(every))]:
        own = is_right[:, (names == name) | (name == _ALL)]
        add, multiply = own.mean(axis=1).tolist() if own.size else (None, None)
        scores[name] = {"3CosAdd": add, "3CosMul": multiply, "coverage": own.shape[1] / total}
    return scores


def _answer(lexicon: Lexicon, questions: np.ndarray) -> np.ndarray:
    """Whether 3CosAdd (Mikolov et al. 2013) and 3CosMul (Levy and Goldberg 2014) answer right.

    Takes the words' rows as (questions, 4), and returns (2, questions). Questions reuse a few
    words, so the cosine of each word with each candidate is computed only once.
    """
    asked, index = np.unique(questions, return_inverse=True)
    a, b, c, _ = index.reshape(-1, 4).T
    matrix, queries = lexicon.space.matrix, unit(lexicon.space.matrix[asked])
    # Each candidate counts as the spelling that stands for it.
    candidates = np.array([lexicon.rows[key] for key in lexicon.keys] if len(asked) else [])
    best, answers = np.full((2, len(questions)), -np.inf), np.full((2, len(questions)), -1)
    for start in progress_bar("Analogies", range(0, len(candidates), _CANDIDATES_AT_ONCE)):
        block = candidates[start : start + _CANDIDATES_AT_ONCE]
        near = (queries @ unit(matrix[start : start + len(block)]).T + 1) / 2
        # 3CosMul multiplies where 3CosAdd adds, so it is the same sum over logarithms.
        for method, terms in enumerate((near, np.log(near + 1e-6))):
            # No word of a question may be its answer.
            wanted = np.where(asked[:, None] == block, -np.inf, terms)
            unwanted = np.where(asked[:, None] == block, np.inf, terms)
            for first in range(0, len(questions), _QUESTIONS_AT_ONCE):
                own = slice(first, first + _QUESTIONS_AT_ONCE)
                scores = wanted[b[own]] + wanted[c[own]] - unwanted[a[own]]
                tops, winners = scores.max(axis=1), block[scores.argmax(axis=1)]
                np.copyto(answers[method, own], winners, where=tops > best[method, own])
                best[method, own] = np.maximum(best[method, own], tops)
    return np.asarray(answers == questions[:, 3])


def evaluate_vectors(
    models: Sequence[str | Path],
    *,
    similarity: Sequence[str | Path] = (),
    analogies: Sequence[str | Path] = (),
    clusters: Sequence[str | Path] = (),
    max_words: int = 300_000,
    keep_case: bool = False,
    encoding: str = DEFAULT_ENCODING,
) -> dict[str, dict[str, Score]]:
    """By model and test set, the scores and their coverage. Without coverage a score is None."""
    if not (similarity or analogies or clusters):
        raise CtxembError("Name a test set with --similarity, --analogies or --clusters.")
    paths = [Path(path) for path in (*similarity, *analogies, *clusters)]
    is_unique = len({path.stem for path in paths}) == len(paths)
    names = {path: path.stem if is_unique else str(path) for path in paths}
    triples = {names[p]: read_similarities(p, encoding) for p in map(Path, similarity)}
    questions = {names[p]: read_analogies(p, encoding) for p in map(Path, analogies)}
    lists = {names[p]: read_pairs(p, encoding) for p in map(Path, clusters)}
    results = {}
    for model in models:
        lexicon = Lexicon(load_space(model), max_words, keep_case)
        scores = {name: score_similarity(lexicon, own) for name, own in triples.items()}
        for name, sections in questions.items():
            scores |= {f"{name}: {k}": v for k, v in score_analogies(lexicon, sections).items()}
        scores |= {name: score_clusters(lexicon, own) for name, own in lists.items()}
        results[str(model)] = scores
    return results


def format_scores(results: Mapping[str, Mapping[str, Score]]) -> str:
    """The result of `evaluate_vectors` as a table for a terminal."""

    def cell(score: Score, measure: str) -> str:
        value = "-" if score[measure] is None else f"{score[measure]:.3f}"
        return f"{value} ({score['coverage']:.0%})"

    rows = [
        [printable(name), measure, *(cell(scores[name], measure) for scores in results.values())]
        for name, score in next(iter(results.values())).items()
        for measure in score
        if measure != "coverage"
    ]
    return str(table(rows, header=["Score (coverage)", "", *results], divider=True, max_col=80))
