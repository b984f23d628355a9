"""What ten times the input costs, in matching a pattern that repeats and in scoring classes.

OMP_NUM_THREADS=1 python -m project.growth

It fails if time or memory grow more than twelvefold.
"""

import time
import timeit
import tracemalloc
from collections.abc import Callable

import spacy
import typer
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from spacy_ctxemb.analysis.errors import predict_records, score_records
from spacy_ctxemb.layers.embed.gazetteer import build_gazetteer, set_word_list
from spacy_ctxemb.text.word_list import Pattern, WordList
from spacy_ctxemb.training.cats_scorer import score_cats

MOST_GROWTH = 12
CLASSES = [f"class {number}" for number in range(1000)]
Work = Callable[[], object]


def numbers_in_a_row(count: int) -> Work:
    """A word list with `"OP": "+"`, on one run of numbers."""
    nlp, layer = spacy.blank("en"), build_gazetteer()
    pattern = Pattern("NUMBER", [{"LIKE_NUM": True, "OP": "+"}])
    set_word_list(layer, WordList.compile([pattern], nlp.tokenizer))
    doc = nlp("1 " * count)
    return lambda: layer.predict([doc])


def _labelled(nlp: Language, count: int) -> list[Doc]:
    docs = [nlp.make_doc(f"text {number}") for number in range(count)]
    for number, doc in enumerate(docs):
        doc.cats = {CLASSES[number % len(CLASSES)]: 1.0}
    return docs


def scoring_a_classifier(count: int) -> Work:
    """As `ctxemb errors` and `ctxemb train` do it, with the prediction."""
    nlp = spacy.blank("en")
    words = {"@architectures": "spacy-ctxemb.WordLookup.v1", "width": 16}
    model = {"@architectures": "spacy-ctxemb.TextMean.v1", "tok2vec": words}
    nlp.add_pipe("ctxemb_textcat", config={"model": model})
    nlp.initialize(lambda: [Example(doc, doc) for doc in _labelled(nlp, len(CLASSES))])
    docs = _labelled(nlp, count)
    return lambda: score_records(predict_records(nlp, docs, "textcat", progress=False), "textcat")


def the_scorer(count: int) -> Work:
    """As `spacy train` calls it, on Docs that are predicted already."""
    nlp, cats = spacy.blank("en"), dict.fromkeys(CLASSES, 1 / len(CLASSES))
    examples = [Example(nlp.make_doc(doc.text), doc) for doc in _labelled(nlp, count)]
    for example in examples:
        example.predicted.cats = cats
    return lambda: score_cats(examples, labels=CLASSES)


def cost_of(work: Work) -> tuple[float, float]:
    """The least CPU seconds of three runs, and the peak megabytes of one more, which is traced."""
    seconds = min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 2**20


def main() -> None:
    """Print a row of the manual's table for each case."""
    cases = {
        "numbers in a row": (numbers_in_a_row, 1000),
        "texts of 1,000 classes, predicted and scored": (scoring_a_classifier, 1000),
        "texts of 1,000 classes, in the scorer of `spacy train`": (the_scorer, 1000),
    }
    growths = []
    for name, (prepare, size) in cases.items():
        small, large = cost_of(prepare(size)), cost_of(prepare(10 * size))
        cells = " | ".join(f"{seconds:.3f}, {peak:.1f}" for seconds, peak in (small, large))
        print(f"| {10 * size:,} {name} | {cells} |", flush=True)
        growths += [after / before for before, after in zip(small, large, strict=True)]
    if max(growths) > MOST_GROWTH:
        raise SystemExit(f"A cost grew {max(growths):.0f}-fold.")


if __name__ == "__main__":
    typer.run(main)
