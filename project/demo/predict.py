"""Load the demo's pipeline as an application would, and print the entities of new text."""

import sys

import spacy

TEXTS = [
    "Nina Castillo left Ridgeway Motors and moved to Copenhagen.",
    "A spokesman for Halcyon Foods said that Andrew Bell would visit India in June.",
]

nlp = spacy.load(sys.argv[1])
for doc in nlp.pipe(sys.argv[2:] or TEXTS):
    print(doc.text)
    for entity in doc.ents:
        print(f"    {entity.label_:4} {entity.text:20} confidence {entity._.ctxemb_score:.2f}")
