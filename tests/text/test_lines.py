import textwrap

import pytest
import spacy

from spacy_ctxemb.text.lines import item_starts

ENGLISH = spacy.blank("en")
PARAGRAPH = (
    "The talks between Angela Merkel and Jean Claude Juncker at the European Central Bank in "
    "Frankfurt went on until midnight. Deutsche Bank and the Bank of England had sent their own "
    "people, among them Mary Ann Evans, who left early for New York City on a Lufthansa flight."
)
ITEMS = [
    "Best regards,\nJohn Smith\nHead of Sales\nAcme Inc.\njohn@acme.com",
    "Maria Garcia\nGlobex Corporation\n12 Main Street\nSpringfield\nUnited States",
    "Please send the parcel to John Smith\nAcme Corporation\n12 Main Street",
    "Attendees:\nAngela Merkel\nEmmanuel Macron\nJoe Biden",
    "Bank of England\nUniversity of Oxford\nThe New York Times",
    "- I called Anna Berg\n- Tom Lee will join us.\n1. Paris\n2) Rome",
    "Name: John Smith\nCompany: Acme\nCity of birth: St. Louis",
    "John Smith, Head of Sales, Acme Corporation\nMary Jones, Director, Globex\nTom Lee, Initech",
    "Berlin\nAngela Merkel said on Monday that she would go.",
    "London\r\nParis\r\n  Rome\r\n\r\nOslo",
]


@pytest.mark.parametrize("style", [str, str.lower, str.upper])
@pytest.mark.parametrize("text", ITEMS)
def test_each_line_of_a_list_is_an_item(text, style):
    doc = ENGLISH(style(text))
    expected = [t.i for t in doc[1:] if "\n" in t.nbor(-1).text and not t.is_space]
    assert item_starts(doc) == expected


@pytest.mark.parametrize("style", [str, str.lower, str.upper, str.title])
def test_a_wrapped_paragraph_is_one_item(style):
    for width in range(30, 100, 3):
        text = textwrap.fill(style(PARAGRAPH), width)
        assert item_starts(ENGLISH(text)) == [], text


@pytest.mark.parametrize(
    "text",
    [
        "We met Angela\nMerkel in Berlin yesterday.",
        "I spoke to Angela\nMerkel.",
        "yesterday i spoke to angela\nmerkel about it",
        "She studied at the University\nof Oxford",
        "Bank of\nEngland",
        "> The minutes were read by Mary Ann\r\nEvans, and then approved.",
        "",
        "\n",
        "\nOne line\n\n",
    ],
)
def test_a_sentence_runs_across_a_line_break(text):
    assert item_starts(ENGLISH(text)) == []


def test_a_signature_after_wrapped_text():
    doc = ENGLISH(f"{textwrap.fill(PARAGRAPH, 60)}\nJohn Smith\nAcme Corporation")
    assert [doc[start].text for start in item_starts(doc)][-1:] == ["Acme"]
    assert all(start >= len(doc) - 5 for start in item_starts(doc))
