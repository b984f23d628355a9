"""Files that are easy to misread, and the exports of annotation tools, with the right result."""

import json
from collections import Counter
from pathlib import Path

import pytest
from spacy.tokens import DocBin
from spacy.vocab import Vocab

from ..helpers import ctxemb

CASES = Path(__file__).with_name("cases")
EXPECTED = {
    f"{folder}/{name}": expected
    for folder in ("misread", "tools")
    for name, expected in json.loads((CASES / folder / "expected.json").read_bytes()).items()
}
# Two readings fit these, so the user must choose.
SETTLED_BY = {"misread/two-label-columns.csv": ["--column", "sentiment"]}


@pytest.mark.filterwarnings("ignore::spacy_ctxemb.CtxembWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_case(name, tmp_path):
    expected, output = EXPECTED[name], tmp_path / "out.spacy"
    command = ["convert", CASES / name, output]
    command += [f"--{key}={expected[key]}" for key in ("task", "column", "lang") if key in expected]
    if option := SETTLED_BY.get(name, []):
        assert expected["ambiguous"] and " ".join(option) in ctxemb(*command)
    assert not ctxemb(*command, *option)
    docs = list(DocBin().from_disk(output).get_docs(Vocab()))
    found = {
        "entities": [[span.text, span.label_] for doc in docs for span in doc.ents],
        "labels": Counter(label for doc in docs for label, on in doc.cats.items() if on),
        "tags": [[token.text, token.tag_] for doc in docs for token in doc],
        "sentences": sum(token.is_sent_start is True for doc in docs for token in doc),
    }
    for key in found.keys() & expected.keys():
        assert found[key] == expected[key]
    if "never_in_text" in expected:
        assert [doc.text for doc in docs] == ["Er geht zum Haus"]
