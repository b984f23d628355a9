"""Files that are easy to misread, and the exports of annotation tools, with the right result."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
from spacy.tokens import DocBin
from spacy.vocab import Vocab

from spacy_ctxemb.text.span_groups import clusters_of

from ..helpers import ctxemb

CASES = Path(__file__).with_name("cases")
EXPECTED = {
    f"{folder}/{name}": expected
    for folder in ("misread", "guesses", "tools", "intents")
    for name, expected in json.loads((CASES / folder / "expected.json").read_bytes()).items()
}
# Two readings fit these, so the user must choose.
SETTLED_BY = {
    "misread/two-label-columns.csv": ["--column", "sentiment"],
    "guesses/flags-beside-label.csv": ["--column", "queue"],
    "guesses/longer-notes-column.csv": ["--text-column", "sentence"],
    "guesses/gold-then-predicted.conll": ["--column", "2"],
    "guesses/pairs-minus-one-is-a-class.csv": ["--format", "pairs"],
    "guesses/form-questions-as-header.csv": ["--column", "Which team should see it?"],
}
# For these, the user must mend the file, or say that it is meant as it stands.
REFUSED = {
    "guesses/quote-opens-and-closes-later.csv": "line 3: .* up to line 9.*--format table",
    "guesses/pairs-with-quotes.csv": "line 4: .* up to line 10.*--format pairs",
    "guesses/graded-pairs.csv": "graded scores, such as 0.1, .* are no classes.*--column",
    "guesses/doccano-stopped-halfway.jsonl": "line 11: .*50 texts in a row.*--format doccano",
}


@pytest.mark.filterwarnings("error::spacy_ctxemb.CtxembWarning", "ignore:.*annotations disagree")
@pytest.mark.parametrize("name", EXPECTED)
def test_case(name, tmp_path):
    expected, output = EXPECTED[name], tmp_path / "out.spacy"
    command = ["convert", CASES / name, output]
    command += [f"--{key}={expected[key]}" for key in ("task", "column", "lang") if key in expected]
    if name in REFUSED:
        assert expected.keys() & {"ambiguous", "refused"}
        assert re.search(REFUSED[name], ctxemb(*command)) and not output.exists()
        return
    if option := SETTLED_BY.get(name, []):
        assert expected["ambiguous"] and option[0] in ctxemb(*command)
    assert not ctxemb(*command, *option)
    docs = list(DocBin().from_disk(output).get_docs(Vocab()))
    found = {
        "entities": [[span.text, span.label_] for doc in docs for span in doc.ents],
        "labels": Counter(label for doc in docs for label, on in doc.cats.items() if on),
        "tags": [[token.text, token.tag_] for doc in docs for token in doc],
        "sentences": sum(token.is_sent_start is True for doc in docs for token in doc),
        "answers": [[span.text for span in doc.spans.get("answer", ())] for doc in docs],
        "clusters": [[span.text for span in each] for doc in docs for each in clusters_of(doc)],
    }
    for key in found.keys() & expected.keys():
        assert found[key] == expected[key]
    if "never_in_text" in expected:
        assert not any(expected["never_in_text"] in doc.text for doc in docs)
