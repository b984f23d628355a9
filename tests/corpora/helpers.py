"""Writing small files and reading them back."""

import json

import spacy

from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs

NLP = spacy.blank("en")
TEXT = "Mira Holt visited Oslo."
ENTITIES = [("Mira Holt", "PER"), ("Oslo", "LOC")]


def write(folder, name, content):
    """A string is written as it is, a list as JSONL under that suffix, and the rest as JSON."""
    if name.endswith(".jsonl") and not isinstance(content, str):
        content = "".join(json.dumps(record) + "\n" for record in content)
    (path := folder / name).parent.mkdir(exist_ok=True, parents=True)
    text = content if isinstance(content, str) else json.dumps(content, indent=1)
    path.write_text(text, encoding="utf-8", newline="")
    return path


def read(data, task="ner", **settings):
    """The Docs, and the summary of reading them."""
    options = ReadOptions(task, **settings)
    return list(read_docs(data, NLP, options)), options.summary


def entities(docs):
    return [(span.text, span.label_) for doc in docs for span in doc.ents]


def missing(docs):
    return [token.text for doc in docs for token in doc if not token.ent_iob_]


def classes(docs):
    return [(doc.text, sorted(label for label, on in doc.cats.items() if on)) for doc in docs]


def tags(docs):
    return [(token.text, token.tag_) for doc in docs for token in doc]
