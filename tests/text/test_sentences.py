import pytest
import spacy
from hypothesis import given
from hypothesis import strategies as st
from spacy.tokens import Doc
from spacy.vocab import Vocab

from spacy_ctxemb import CtxembError
from spacy_ctxemb.text.sentences import Context, DocBatch, distinct_words, word_texts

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


PIECES = ["It", "rained", "The", "end", ".", "!", "。", '"', "\n\n", " ", "Dr", "a"]
DOCS = st.lists(
    st.lists(st.tuples(st.sampled_from(PIECES), st.booleans()), max_size=12), max_size=5
)


@given(DOCS)
def test_a_batch_is_cut_and_read_as_its_docs_are_alone(tokens):
    docs = [
        Doc(Vocab(NLP.vocab.lex_attr_getters), *zip(*own, strict=True)) for own in tokens if own
    ]
    docs.insert(len(docs) // 2, NLP(""))
    lengths = [length for doc in docs for length in Context().cut([doc]).lengths]
    words = [token.text for doc in docs for token in doc if not token.is_space]
    batch = DocBatch(docs)
    for same in (docs, batch, DocBatch.without_empty(batch)):
        assert Context().cut(same).lengths.tolist() == lengths
        assert Context("doc").cut(same).lengths.sum() == len(words)
        assert word_texts(same) == words
        assert distinct_words(same)[0] == list(dict.fromkeys(words))
