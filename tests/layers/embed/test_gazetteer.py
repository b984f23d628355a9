import contextlib
import json
import pickle

import numpy as np
import pytest
import spacy
from hypothesis import given, settings
from hypothesis import strategies as st
from spacy.matcher import Matcher, PhraseMatcher
from spacy.tokens import Doc

from spacy_ctxemb import CtxembError, CtxembWarning, set_patterns
from spacy_ctxemb.io.patterns import read_patterns
from spacy_ctxemb.text.word_list import Pattern, WordList

from ...helpers import arch, build, on_host

NLP = spacy.blank("en")
CITIES = [("New York", "CITY"), ("Oslo", "CITY"), ("Ada Byron", "PER")]
# Words that spaCy treats specially: a symbol with a fixed id, exceptions, units and punctuation.
WORDS = st.sampled_from(["a", "A", "number", "cannot", "St.", "10km", "b2", "x-y", "don't", "(İ)"])
PHRASES = st.lists(WORDS, min_size=1, max_size=3).map(" ".join)


def layer(tmp_path, entries=CITIES, **settings):
    lines = (json.dumps({"label": label, "pattern": pattern}) for pattern, label in entries)
    (path := tmp_path / "patterns.jsonl").write_text("\n".join(lines))
    model = build(arch("Gazetteer", patterns=str(path), width=8, **settings))
    model.initialize(X=[NLP("Sample")])
    path.unlink()
    return model


def marked(model, text):
    doc = NLP(text) if isinstance(text, str) else text
    vectors = on_host(model.predict([doc]))
    return [token.text for token, vector in zip(doc, vectors, strict=True) if vector.any()]


@given(
    st.lists(st.tuples(st.sampled_from("XY"), PHRASES), min_size=1, max_size=8),
    st.lists(st.lists(WORDS, max_size=20).map(" ".join), max_size=3),
    st.sampled_from(["LOWER", "ORTH"]),
)
def test_matches_are_those_of_a_phrase_matcher_that_has_every_name(entries, texts, attr):
    matcher = PhraseMatcher(NLP.vocab, attr=attr)
    for label, name in entries:
        matcher.add(label, [NLP(name), Doc(NLP.vocab, words=name.split())])
    word_list = WordList.compile([Pattern(*entry) for entry in entries], NLP.tokenizer, attr)
    for doc in map(NLP, texts):
        expected = sorted({(s.start, s.end, s.label_) for s in matcher(doc, as_spans=True)})
        assert word_list.find(doc) == expected
        assert WordList.from_bytes(word_list.to_bytes()).find(doc) == expected


OPERATORS = st.sampled_from(["", "!", "?", "+", "*", "{2}", "{1,3}", "{2,}", "{,2}"])
TOKENS = st.builds(
    lambda test, operator: test | ({"OP": operator} if operator else {}),
    st.sampled_from([{"ORTH": "a"}, {"ORTH": "b"}, {"ORTH": {"IN": ["b", "c"]}}]),
    OPERATORS,
)


def places(matches):
    found = set()
    for start, end, _ in matches:
        found |= {(token, token == start, token == end - 1) for token in range(start, end)}
    return found


@given(
    st.lists(TOKENS, min_size=1, max_size=3),
    st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=7), min_size=1, max_size=2),
)
def test_a_pattern_that_repeats_marks_the_words_as_all_of_its_matches_would(pattern, sentences):
    starts = [number == 0 for words in sentences for number in range(len(words))]
    doc = Doc(NLP.vocab, [word for words in sentences for word in words], sent_starts=starts)
    (matcher := Matcher(NLP.vocab)).add("X", [pattern])
    every = {(s.start, s.end, "X") for own in doc.sents for s in matcher(own, as_spans=True)}
    word_list = WordList.compile([Pattern("X", pattern)], NLP.tokenizer)
    assert set(word_list.find(doc)) <= every and places(word_list.find(doc)) == places(every)


def test_the_matches_of_a_long_run_follow_its_length(tmp_path):
    model = layer(tmp_path, [([{"LIKE_NUM": True, "OP": "+"}], "NUMBER")])
    doc = NLP(f"from {'1 ' * 2000}on")
    word_list = model.attrs["word_list"]
    assert len(word_list.find(doc)) < 3 * 2000 and word_list.longest(doc) == [(1, 2001, "NUMBER")]
    assert len(marked(model, doc)) == 2000


def test_the_lists_own_answer_with_and_without_letter_case():
    names = [("GPE", "US"), ("GPE", "New York"), ("ORG", "York"), ("DRUG", ("aspirin",))]
    word_list = WordList.compile([*map(Pattern._make, names), Pattern("PER", "Zoë")], NLP.tokenizer)
    doc = NLP("Aspirin for us in New York, Zoe\u0308")
    found = [doc[start:end].text for start, end, _ in word_list.longest(doc, as_written=True)]
    assert found == ["Aspirin", "New York", "Zoe\u0308"] and len(word_list.longest(doc)) == 4


def test_only_the_names_whose_first_word_was_seen_join_the_matcher():
    names = [Pattern("X", f"name{number} street") for number in range(1000)]
    word_list = WordList.compile(names, NLP.tokenizer)
    assert word_list.find(NLP("in Name7 Street, not name8")) == [(1, 3, "X")]
    assert word_list._has_joined.sum() == 2


def test_each_label_and_place_has_its_own_vector(tmp_path):
    model = layer(tmp_path, [*CITIES, ("New York City", "CITY"), ("Bergen", "CITY"), ("Bo", "PER")])
    vectors = on_host(model.predict([NLP("Oslo bergen Bo , New York , New York City")]))
    oslo, bergen, bo, comma, new, york, _, new_again, york_within, city = vectors
    assert not comma.any()
    for one, other in [(oslo, bergen), (new, new_again), (york, city)]:
        np.testing.assert_array_equal(one, other)
    assert len({tuple(vector) for vector in (oslo, bo, new, york, york_within)}) == 5


def test_token_patterns_case_and_other_tokenisations(tmp_path):
    code = [{"LOWER": "flight"}, {"TEXT": {"REGEX": r"^[A-Z]{2}\d+$"}}]
    model = layer(tmp_path, [(code, "CODE"), ("Coca-Cola", "ORG"), ("US", "GPE")], attr="orth")
    assert marked(model, "Flight SK12 took us to the US") == ["Flight", "SK12", "US"]
    assert marked(model, "on flight\nSK1") == ["flight", "SK1"]
    assert marked(model, "Coca-Cola") == ["Coca", "-", "Cola"]
    assert marked(model, Doc(NLP.vocab, words=["Coca-Cola"])) == ["Coca-Cola"]
    assert not marked(model, Doc(NLP.vocab, words=["flight", "SK1"], sent_starts=[True, True]))


def test_training_hides_a_share_of_whole_matches(tmp_path):
    model, docs = layer(tmp_path, dropout=0.3), [NLP("in New York")] * 500
    is_seen = on_host(model.begin_update(docs)[0]).any(axis=1).reshape(-1, 3)
    assert (is_seen[:, 1] == is_seen[:, 2]).all() and 0.62 < is_seen[:, 1].mean() < 0.78
    assert on_host(model.predict(docs)).any(axis=1).sum() == 1000


def test_the_list_is_saved_and_can_be_replaced(tmp_path):
    nlp = spacy.blank("en")
    config = {"model": arch("Gazetteer", width=8, patterns=str(tmp_path / "gone.jsonl"))}
    model = nlp.add_pipe("ctxemb", config=config).model.from_bytes(layer(tmp_path).to_bytes())
    oslo = on_host(model.predict([nlp("Oslo")]))
    set_patterns(nlp, {"CITY": ["Bergen"]})
    nlp.to_disk(tmp_path / "saved")
    for other in (nlp, spacy.load(tmp_path / "saved"), pickle.loads(pickle.dumps(nlp))):
        with other.memory_zone():
            vectors = on_host([other("Bergen Oslo")._.ctxemb])
        np.testing.assert_array_equal(vectors, [oslo[0], oslo[0] * 0])
    with pytest.raises(CtxembError, match="list of CITY, PER, so 'ORG' would mean nothing"):
        set_patterns(nlp, [("Acme", "ORG")])
    with pytest.raises(CtxembError, match="trained without a word list"):
        set_patterns(NLP, CITIES)


def test_training_without_a_list_is_refused():
    with pytest.raises(CtxembError, match=r"--paths\.patterns"):
        build(arch("Gazetteer")).initialize().begin_update([NLP("Oslo")])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.tsv", "New York\tCITY\nOslo\tCITY\nAda Byron\tPER\n"),
        ("labels-first.txt", "# Known names\nCITY\tNew York\nCITY\tOslo\n\nPER\tAda Byron"),
        ("excel.csv", '\ufeffType;Name\r\nCITY;New York\r\nCITY;Oslo\r\n;\r\nPER;"Ada Byron"\r\n'),
        ("title.csv", "Names,,\nid,term,label\n1,New York,CITY\n2,Oslo,CITY\n3,Ada Byron,PER\n"),
        ("object.json", json.dumps({"CITY": ["New York", "Oslo"], "PER": ["Ada Byron"]}, indent=1)),
        ("array.json", json.dumps([{"label": b, "pattern": a} for a, b in CITIES], indent=1)),
    ],
)
def test_a_list_is_read_as_users_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_patterns(tmp_path / name) == [(label, text) for text, label in CITIES]


def test_a_list_is_read_from_a_workbook(tmp_path):
    workbook = pytest.importorskip("openpyxl").Workbook()
    for row in [("name", "label"), *CITIES]:
        workbook.active.append(row)
    workbook.save(tmp_path / "names.xlsx")
    assert read_patterns(tmp_path / "names.xlsx") == [(label, text) for text, label in CITIES]


def test_a_list_is_read_from_memory():
    pandas = pytest.importorskip("pandas")
    frames = [pandas.DataFrame(CITIES, columns=columns) for columns in (None, ["who", "label"])]
    by_label = {"CITY": ["New York", "Oslo"], "PER": ["Ada Byron"]}
    for source in (CITIES, dict(CITIES), by_label, *frames):
        assert read_patterns(source) == [(label, text) for text, label in CITIES]


def test_spelled_out_patterns_become_names_and_those_that_need_a_tagger_are_left_out():
    patterns = [([{"lower": "new"}, {"LOWER": "york"}], "CITY"), ([{"POS": "PROPN"}], "NAME")]
    with pytest.warns(CtxembWarning, match="1 patterns are left out"):
        assert read_patterns(patterns) == [("CITY", ("new", "york"))]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.csv", "\n", "has no entry"),
        ("names.txt", "Oslo\nBergen\n", "line 1: one field"),
        ("commas.csv", "Oslo,CITY\nRome,CITY\nParis, Texas,CITY\n", "line 3: 3 fields"),
        ("nameless.csv", "name,label\nOslo,CITY\n,CITY\n", "line 3: the name or its label"),
        ("cut.jsonl", '{"label": "A", "pattern": "a"}\n{"label": ', "line 2: not valid JSON"),
        ("other.jsonl", '\n{"text": "a"}', "line 2: an entry needs a label and a pattern"),
        ("key.jsonl", '{"label": "A", "pattern": [{"WORD": "a"}]}', "line 1: spaCy cannot use"),
        ("re.jsonl", '{"label": "A", "pattern": [{"TEXT": {"REGEX": "("}}]}', "line 1: spaCy"),
        ("half.jsonl", '{"label": "A", "pattern": "\\ud83d"}', "line 1: the entry is not plain"),
        ("words.jsonl", '{"label": "A", "pattern": ["New", "York"]}', "line 1: each token"),
        ("op.jsonl", '{"label": "A", "pattern": [{"OP": "{99999999999}"}]}', "line 1: spaCy"),
        ("number.json", "5", "line 1: an entry needs"),
        ("ids.csv", "".join(f"a{n},b{n}\n" for n in range(501)), "has 501 labels"),
    ],
    ids=lambda value: value[:12],
)
def test_a_faulty_list_is_refused_with_its_line(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(CtxembError, match=f"{name},? {message}"):
        read_patterns(tmp_path / name)


KEYS = st.sampled_from(["label", "pattern", "OP", "LOWER", "LENGTH", "REGEX", "IN", "FUZZY", ">"])
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.5, 2**70, "", " ", "a", "(", "+", "{3,1}", "\ud83d", b"a"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(KEYS | st.just(1), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=200)
@given(VALUES, st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_list_either_works_or_gets_a_plain_error(value, token):
    for source in ([value], {"A": value}, [([token], "A")], 5 if isinstance(value, str) else value):
        with contextlib.suppress(CtxembError):
            word_list = WordList.compile(read_patterns(source), NLP.tokenizer)
            assert len(word_list) > 0
            WordList.from_bytes(word_list.to_bytes()).longest(NLP("a b 1"), as_written=True)
