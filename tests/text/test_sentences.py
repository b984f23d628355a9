import pytest
import spacy
from spacy.tokens import Doc

from spacy_ctxemb import CtxembError
from spacy_ctxemb.text.sentences import Context

NLP = spacy.blank("en")


@pytest.mark.parametrize(
    "marked",
    [
        "It rained in Oslo. |The trains stopped.",
        "We waited outside. |Maria came late! |Why? |Nobody knows.",
        'She said "stop it." |"He did not."',
        "A heading\n\n|and a paragraph\nwith a wrapped line",
        "She works for Yahoo ! Japan now.",
        "Diagnosis: Diab. mell. Typ 2 since May.",
        "J. R. R. Tolkien met John F . Kennedy and Mr. Smith.",
        "We saw Panic! At The Disco at the Dept. Of Justice, see Fig. A here.",
        "He plays for 1. FC Köln.",
        "See example.com. or ask . again",
        ". . . ! \n",
    ],
)
def test_cuts_only_where_it_is_sure(marked):
    doc = NLP(marked.replace("|", ""))
    sequences = Context().cut([doc])
    starts = sequences.rows[sequences.lengths.cumsum()[:-1]]
    offsets = [i - marked[:i].count("|") for i, c in enumerate(marked) if c == "|"]
    assert [doc[int(start)].idx for start in starts] == offsets


def test_the_docs_own_boundaries_win():
    words = ["It", "rained", ".", "The", "end", "came"]
    doc = Doc(NLP.vocab, words=words, sent_starts=[True, False, False, False, True, False])
    assert Context().cut([doc, NLP(""), doc]).lengths.tolist() == [4, 2, 4, 2]
    assert Context("doc").cut([doc, doc]).lengths.tolist() == [6, 6]
    assert Context(splitter=lambda doc: [1]).cut([doc]).lengths.tolist() == [1, 5]


def test_unknown_context():
    with pytest.raises(CtxembError, match="'sentences' or 'doc'"):
        Context("paragraph")
