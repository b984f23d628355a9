"""Each dependent of a gold predicate gets the commonest role, or none, of its dependency label.

python -m project.srl_baseline out/corpus/up-ewt
"""

from collections import Counter, defaultdict
from pathlib import Path

import spacy
import typer
from spacy.tokens import Span

from spacy_ctxemb.corpora.reader import make_corpus
from spacy_ctxemb.text.frames import SRL_KEY, group_frames
from spacy_ctxemb.training.srl_scorer import score_frames


def main(folder: Path) -> None:
    """Print the baseline's score on a converted corpus."""
    nlp, counts = spacy.blank("en"), defaultdict[str, Counter[str]](Counter)
    train, test = (
        list(make_corpus(folder / f"{part}.spacy", task="srl", gold_parse=True)(nlp))
        for part in ("train", "test")
    )
    for frame in (f for example in train for f in group_frames(example.reference.spans[SRL_KEY])):
        roles = {argument.start: argument.label_ for argument in frame.arguments}
        for child in frame.predicate[0].children:
            counts[child.dep_][roles.get(child.i, "")] += 1
    best = {relation: own.most_common(1)[0][0] for relation, own in counts.items()}
    for doc in (example.predicted for example in test):
        spans = []
        for predicate in doc.spans[SRL_KEY]:
            children = [child for child in predicate[0].children if best.get(child.dep_)]
            spans += [predicate, *(Span(doc, c.i, c.i + 1, best[c.dep_]) for c in children)]
        doc.spans[SRL_KEY] = spans
    print(f"F1 {100 * score_frames(test)['srl_f']:.2f}")


if __name__ == "__main__":
    typer.run(main)
