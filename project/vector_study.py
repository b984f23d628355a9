"""The figures of docs/vectors.md. Each command prints its own, with processor time.

OMP_NUM_THREADS=1 python -m project.vector_study --help
"""

import json
import math
import resource
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import typer
from gensim.models import KeyedVectors, Word2Vec
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from spacy_ctxemb.analysis.space.evaluation import Lexicon, score_analogies, score_similarity
from spacy_ctxemb.analysis.space.word_lists import read_analogies, read_similarities
from spacy_ctxemb.analysis.space.word_space import WordSpace, load_space, save_space, unit
from spacy_ctxemb.corpora.text import read_passages
from spacy_ctxemb.nn.embed.bilm import END, START
from spacy_ctxemb.nn.pretrained import load_nlm
from spacy_ctxemb.pretraining.nlm import NlmSettings
from spacy_ctxemb.pretraining.words import sentence_reader
from spacy_ctxemb.vectors.annotated_text import aligned_sentences
from spacy_ctxemb.vectors.multimodal import FeatureMap
from spacy_ctxemb.vectors.sentences import Tokenizing
from spacy_ctxemb.vectors.training import train_vectors

app = typer.Typer(add_completion=False)
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@contextmanager
def timed(name: str) -> Iterator[None]:
    """Print the processor time that the block takes."""
    began = time.process_time()
    yield
    print(f"{name}: {time.process_time() - began:.1f} s", flush=True)


@app.command()
def train(text: Path, out: Path, methods: list[str]) -> None:
    """With the default settings, on text that is tokenised once. "gensim" is plain gensim."""
    if not (tokens := out / "tokens.txt").exists():
        out.mkdir(parents=True, exist_ok=True)
        with timed("tokenising"):
            lines = (" ".join(words) + "\n" for words in Tokenizing().sentences([text]))
            tokens.write_text("".join(lines), "utf-8")
    for method in methods:
        with timed(method):
            if method != "gensim":
                train_vectors(
                    [tokens], out / method, method=method, tokenize=False, workers=1, force=True
                )
                continue
            found = Word2Vec(corpus_file=str(tokens), sg=1, sample=1e-4, workers=1).wv
            save_space(
                WordSpace(found.index_to_key, found.vectors), Tokenizing().blank(), out / method
            )


@app.command()
def against_gensim(vectors: str, lexical: Path, out: Path, every: int = 40) -> None:
    """gensim answers only every n-th analogy, as it needs many minutes for all."""
    lexicon, questions = Lexicon(load_space(vectors)), lexical / "questions-words.txt"
    with timed("ours, all analogies"):
        print(score_analogies(lexicon, read_analogies(questions, "utf-8"))["all"])
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
    lines = questions.read_text().splitlines()
    (sample := out / "sample.txt").write_text(
        "\n".join(x for i, x in enumerate(lines) if x[0] == ":" or i % every == 0)
    )
    keyed = KeyedVectors(lexicon.space.matrix.shape[1])
    keyed.add_vectors(lexicon.space.words[:300_000], lexicon.space.matrix[:300_000])
    same = Lexicon(WordSpace(keyed.index_to_key, keyed.vectors))
    with timed(f"gensim, 1 analogy in {every}"):
        theirs = keyed.evaluate_word_analogies(sample)[0]
    print("3CosAdd", theirs, score_analogies(same, read_analogies(sample, "utf-8"))["all"])
    for path in (lexical / "wordsim353.tsv", lexical / "simlex999.txt"):
        ours = score_similarity(same, read_similarities(path, "utf-8"))
        print(path.stem, keyed.evaluate_word_pairs(path)[1][0], ours)


@app.command()
def ngrams(checkpoint: Path, text: Path, valid: Path) -> None:
    """Perplexity of n-gram models with an nlm run's words, on the same text."""
    run = json.loads((checkpoint / "training" / "run.json").read_bytes())
    nlm, read = load_nlm(checkpoint), sentence_reader(NlmSettings(**run["settings"]))

    def trigrams(passages: list[str]) -> list[tuple[int, ...]]:
        rows = (nlm.ids([START, START, *words, END]) for words in read(passages))
        return [tuple(ids[i : i + 3]) for ids in rows for i in range(len(ids) - 2)]

    seen = trigrams(list(read_passages([text])))
    seen, tuning = seen[: -len(seen) // 50], seen[-len(seen) // 50 :]
    counts = Counter(gram[start:] for gram in seen for start in range(3))
    contexts = Counter(gram[start:2] for gram in seen for start in range(3))

    def terms(grams: list[tuple[int, ...]]) -> tuple[np.ndarray, np.ndarray]:
        """As in Bengio et al., the weights depend on how common the context is."""
        chances = [[counts[g[s:]] / max(contexts[g[s:2]], 1) for s in range(3)] for g in grams]
        bins = np.array([min(contexts[g[:2]].bit_length(), 10) for g in grams])
        return np.column_stack([chances, np.full(len(grams), 1 / len(nlm.words))]), bins

    (chances, bins), weights = terms(tuning), np.full((11, 4), 0.25)
    for _ in range(30):
        shares = chances * weights[bins]
        weights = np.full((11, 4), 1e-6)
        np.add.at(weights, bins, shares / shares.sum(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
    chances, bins = terms(trigrams(list(read_passages([valid]))))
    models = {
        "unigram": chances[:, 2:] @ [0.999, 0.001],
        "trigram": (chances * weights[bins]).sum(1),
    }
    for name, own in models.items():
        print(f"{name}: perplexity {math.exp(-np.log(own).mean()):.1f}")


@app.command()
def bilingual(alignments: Path, out: Path, held_out: int = 2000) -> None:
    """German to English. The dictionary is each word's usual link in the held-out sentences."""
    records = list(aligned_sentences([alignments], Tokenizing(encoding="latin-1", lower=True)))
    lines = (
        f"{' '.join(de)}\t{' '.join(en)}\t{' '.join(f'{i}-{j}' for i, j in links)}\n"
        for de, en, links in records[held_out:]
    )
    (text := out / "aligned.txt").write_text("".join(lines), "utf-8")
    with timed("bilingual"):
        space = train_vectors([text], out / "bilingual", method="bilingual", force=True)
    linked = defaultdict[str, Counter[str]](Counter)
    for de, en, links in islice(records, held_out):
        for i, j in links:
            linked[de[i]][en[j]] += 1
    english = sorted({word for _, en, _ in records[held_out:] for word in en if space.knows(word)})
    usual = {word: own.most_common(1)[0] for word, own in linked.items()}
    pairs = [
        (de, en) for de, (en, count) in usual.items() if count >= 3 and de != en and de.isalpha()
    ]
    known = [(de, en) for de, en in pairs if space.knows(de)]
    cosines = unit(space.vectors([de for de, _ in known])) @ unit(space.vectors(english)).T
    hits = [
        en in [english[i] for i in np.argsort(-row)[:5]]
        for (_, en), row in zip(known, cosines, strict=True)
    ]
    print(f"precision at 5: {np.mean(hits):.3f} on {len(known)} of {len(pairs)} words")


@app.command()
def digits(vectors: str) -> None:
    """Five runs, each without two digits. Half of the images are for training."""
    space, (images, numbers), rows = load_space(vectors), load_digits(return_X_y=True), []
    names, is_test = np.array(DIGITS)[numbers], np.arange(len(numbers)) % 2 == 1
    for unseen in zip(DIGITS[:5], DIGITS[5:], strict=True):
        is_new = np.isin(names, unseen)
        fitted = FeatureMap.fit(
            images[~is_test & ~is_new], names[~is_test & ~is_new].tolist(), space
        )
        found, new = fitted.name(images[is_test], space, unseen), is_new[is_test]
        right = np.array([naming.words[0] for naming in found]) == names[is_test]
        flagged = np.array([naming.is_novel for naming in found])
        area = roc_auc_score(new, [naming.novelty for naming in found])
        rows.append(
            [
                right[~new].mean(),
                flagged[~new].mean(),
                flagged[new].mean(),
                right[new & flagged].mean(),
                area,
            ]
        )
    titles = (
        "known: right",
        "known: flagged",
        "unseen: flagged",
        "of those: right",
        "area under ROC",
    )
    print(dict(zip(titles, np.mean(rows, axis=0).round(3).tolist(), strict=True)))


if __name__ == "__main__":
    app()
