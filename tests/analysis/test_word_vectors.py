import json
from xml.etree import ElementTree

import numpy as np
import pytest
import spacy
from gensim.models import KeyedVectors

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.analysis import evaluation
from spacy_ctxemb.analysis.bias import bias_direction, debias, measure_bias
from spacy_ctxemb.analysis.neighbors import contextual_pipeline, nearest_uses, nearest_words
from spacy_ctxemb.analysis.word_files import (
    read_analogies,
    read_features,
    read_pairs,
    read_similarities,
    read_words,
)
from spacy_ctxemb.word_space import WordSpace, save_space, unit

from ..helpers import ctxemb

PETS = [("cat", "animal"), ("dog", "pet"), ("fig", "fruit")]
# The first column is gender.
WORDS = {
    **{"she": [1, 1, 0, 0], "he": [-1, 1, 0, 0], "woman": [1, 1, 1, 0], "man": [-1, 1, 1, 0]},
    **{
        "queen": [1, 1, 1, 2],
        "king": [-1, 1, 1, 2],
        "nurse": [0.6, 0, 2, -1],
        "doctor": [-0.4, 0, 2, -1],
    },
    **{"<b>&$x$": [0, -1, 0, 0], "well-off": [0, -1, 0, 1]},
}


@pytest.fixture(scope="module")
def space():
    return WordSpace(list(WORDS), np.array(list(WORDS.values()), "f"))


@pytest.fixture(scope="module")
def folder(space, tmp_path_factory):
    save_space(space, spacy.blank("en"), path := tmp_path_factory.mktemp("vectors") / "v")
    return path


def test_scores_equal_gensims(data, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "_CANDIDATES_AT_ONCE", 300)
    pairs, lines = (
        data / "lexical" / "wordsim353.tsv",
        (data / "lexical" / "questions-words.txt").read_text(),
    )
    (path := tmp_path / "q.txt").write_text(
        "\n".join(x for i, x in enumerate(lines.splitlines()) if x[0] == ":" or i % 20 == 0)
    )
    sections, generator = read_analogies(path, "utf-8"), np.random.default_rng(0)
    words = [word for row in read_similarities(pairs, "utf-8") for word in row[:2]]
    vectors = {
        word: generator.normal(size=20) for word in [*words, *(w.title() for w in words[::5])]
    }
    for questions in sections.values():
        offset = generator.normal(size=20)
        for first, second in (pair for q in questions for pair in (q[:2], q[2:])):
            vectors[second] = (
                vectors.setdefault(first, generator.normal(size=20))
                + offset
                + generator.normal(size=20)
            )
    (keyed := KeyedVectors(20)).add_vectors(list(vectors), np.array(list(vectors.values()), "f"))
    save_space(WordSpace(list(vectors), keyed.vectors), spacy.blank("en"), tmp_path / "v")
    (found,) = evaluation.evaluate_vectors(
        [tmp_path / "v"], similarity=[pairs], analogies=[path], max_words=1200
    ).values()
    assert found["wordsim353"]["spearman"] == pytest.approx(
        keyed.evaluate_word_pairs(pairs)[1][0], abs=1e-4
    )
    for name in ("3CosAdd", "3CosMul"):
        limited = KeyedVectors(20)
        limited.add_vectors(list(vectors)[:1200], keyed.vectors[:1200])
        if name == "3CosMul":
            limited.most_similar = limited.most_similar_cosmul
        for section in limited.evaluate_word_analogies(path)[1]:
            right, asked = (
                len(section["correct"]),
                len(section["correct"]) + len(section["incorrect"]),
            )
            score = found[f"q: {section['section'].replace('Total accuracy', 'all')}"]
            assert score[name] == (pytest.approx(right / asked) if asked else None)
    assert 0.1 < found["q: all"]["3CosAdd"] < 0.9 and 0.3 < found["q: all"]["coverage"] < 1


@pytest.mark.parametrize(
    "content",
    [
        "she he 1\nnurse doctor 9.5\nking queen 5\nx y 2\n",
        "A title\nWord 1;Word 2;POS;Score\n"
        "She;he;N;1\n\nnurse;doctor;N;9,5\nking;queen;N;5\nx;y;N;2\n",
    ],
)
def test_the_command_reports_coverage(content, folder, tmp_path, capsys):
    (pairs := tmp_path / "pairs.csv").write_text(content)
    (groups := tmp_path / "groups.tsv").write_text(
        "word\tlabel\nking\ta\nqueen\ta\nnurse\tb\ndoctor\tb\nwell-off\ta\n"
    )
    command = ["vectors", "evaluate", folder, "--similarity", pairs, "--clusters", groups]
    assert not ctxemb(*command, "--json")
    scores = json.loads(capsys.readouterr().out)[str(folder)]
    assert (
        scores["pairs"] == {"spearman": 1, "coverage": 0.75} and scores["groups"]["purity"] >= 0.8
    )
    assert not ctxemb(*command) and "1.000 (75%)" in capsys.readouterr().out


def test_neighbours_of_words_and_sums(space):
    assert (
        nearest_words(space, "king - man + woman")[0][0]
        == nearest_words(space, "King-man+woman")[0][0]
        == "queen"
    )
    assert nearest_words(space, "well-off", 1) == [("<b>&$x$", pytest.approx(0.5**0.5))]
    with pytest.raises(CtxembError, match="'elf'"):
        nearest_words(space, "king - elf")


def test_uses_of_a_word_fall_into_senses(tmp_path):
    nouns = [
        f"The {word} of the house was {x}."
        for word in ("back", "left")
        for x in ("red", "old", "open")
    ]
    verbs = [f"They have {word} {x} behind." for word in ("left",) for x in ("us", "it", "them")]
    (text := tmp_path / "a.txt").write_text("\n".join(nouns + verbs))
    nlp = contextual_pipeline("en-small")
    assert sorted({use[:4] for use, _ in sense} for sense in nearest_uses(nlp, "left", [text])) in (
        [{"The "}, {"They"}],
        [{"They"}, {"The "}],
    )
    (nearest,) = nearest_uses(nlp, "We have [left] you.", [text], top=3)
    assert all(use.startswith("They have [left] ") for use, _ in nearest)
    assert not ctxemb(
        "vectors", "plot", "en-small", "left", "--text", text, "-o", tmp_path / "a.png"
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_bias_before_and_after(space, folder, tmp_path, capsys):
    np.testing.assert_allclose(
        bias_direction(space, [("she", "he"), ("woman", "man")])[0], [1, 0, 0, 0], atol=1e-6
    )
    before = measure_bias(space, neutral=["nurse", "doctor", "elf"], specific=["king", "queen"])
    assert before.direct_bias == pytest.approx((0.6 / 5.36**0.5 + 0.4 / 5.16**0.5) / 2)
    assert before.ends[0][0][0] == "nurse" and before.analogies == [("nurse", "doctor")]
    fair = debias(space, equalize=[("queen", "king")])
    she, he, queen, king, nurse = unit(fair.vectors(["she", "he", "queen", "king", "nurse"]))
    assert (nurse @ she, nurse @ queen) == pytest.approx((nurse @ he, nurse @ king), abs=1e-6)
    assert queen[0] == pytest.approx(-king[0]) and queen[0] > 0.3
    assert not ctxemb("vectors", "bias", folder, "-o", tmp_path / "v", "--json")
    assert json.loads(capsys.readouterr().out)["after"]["direct_bias"] < 1e-6
    assert spacy.load(tmp_path / "v").vocab["nurse"].vector[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("method", ["pca", "tsne"])
def test_words_stay_text_in_the_picture(method, folder, tmp_path):
    (pairs := tmp_path / "p.csv").write_text("man,woman\nking,queen\n")
    (groups := tmp_path / "g.tsv").write_text("nurse\t_$a$ <i>\n")
    command = [
        "vectors",
        "plot",
        folder,
        "<b>&$x$",
        "--pairs",
        pairs,
        "--groups",
        groups,
        "--method",
        method,
    ]
    assert not ctxemb(*command, "-o", tmp_path / "a.svg")
    texts = {
        node.text
        for node in ElementTree.parse(tmp_path / "a.svg").iter("{http://www.w3.org/2000/svg}text")
    }
    assert texts >= {"<b>&$x$", "_$a$ <i>", "king", "nurse"}
    assert "--force" in ctxemb(*command, "-o", tmp_path / "a.svg")


@pytest.mark.parametrize(
    "read, content, expected",
    [
        (read_similarities, ",word1,word2,score\n0,tiger,cat,7.35\n", [("tiger", "cat", 7.35)]),
        (read_similarities, "score,word2,word1\n7,cat,tiger\n", [("tiger", "cat", 7)]),
        (read_pairs, "note,group,word\nx,animal,cat\n", [("cat", "animal")]),
        (read_pairs, "```\n,cat,,animal\n,dog,,pet\n,fig,,fruit\n```\n", PETS),
        (read_words, "police officer\nnurse\n", ["police officer", "nurse"]),
        (
            read_pairs,
            "country,capital\nIndia,New Delhi\nSri Lanka,Colombo\n",
            [("India", "New Delhi"), ("Sri Lanka", "Colombo")],
        ),
    ],
)
def test_lists_as_people_save_them(read, content, expected, tmp_path):
    (path := tmp_path / "a.csv").write_text(content)
    assert read(path, "utf-8") == expected


@pytest.mark.parametrize(
    "content, note",
    [
        ("Word\nnurse\npolice officer\n", "header"),
        ("nurse\t12\npolice officer\t3\n", "column 1"),
        ("nurse,female\npolice officer,male\n", "column 1"),
        ("job,count\nnurse,12\npolice officer,3\n", "header"),
        ("job count\nnurse 12\npolice officer 3\n", "header"),
        (",word,,count\n,nurse,,12\n,police officer,,3\n", "header"),
        ("Details,Size\nword,count\nnurse,12\npolice officer,3\n", "header"),
        ("1,nurse\n2,police officer\n", "column 2"),
        ("My list\nnote;term\nx;nurse\ny;police officer\n", "column 2"),
    ],
)
def test_a_word_list_with_a_header_or_more_columns(content, note, tmp_path):
    (path := tmp_path / "a.csv").write_text(content)
    with pytest.warns(CtxembWarning) as caught:
        assert read_words(path, "utf-8") == ["nurse", "police officer"]
    assert any(note in str(warning.message) for warning in caught)


def test_control_characters_do_not_reach_the_terminal(tmp_path, capsys):
    evil = "a\x1b[2J\x07"
    save_space(WordSpace(["she", "he", evil], np.eye(3, dtype="f")), spacy.blank("en"), tmp_path)
    (words := tmp_path / "words.txt").write_text(evil)
    (analogies := tmp_path / "q.txt").write_text(f": {evil}\nshe he she he\n")
    for command, *rest in [
        ("neighbors", "she"),
        ("bias", "--words", words),
        ("evaluate", "--analogies", analogies),
    ]:
        assert not ctxemb("vectors", command, tmp_path, *rest)
        printed = capsys.readouterr().out
        assert r"a\x1b[2J\x07" in printed and "\x1b" not in printed


def test_a_table_of_features_from_pandas(tmp_path):
    (path := tmp_path / "a.csv").write_text(",0,1,2,label\n0,5,6,7,cat\n1,8,9,1.5,dog\n")
    table, labels = read_features(path, "utf-8", labelled=True)
    assert table.tolist() == [[5, 6, 7], [8, 9, 1.5]] and labels == ["cat", "dog"]
    path.write_text("label,a,b\ncat,n/a,1\ndog,2,3\nowl,4,5\n")
    with pytest.raises(CtxembError, match="line 2"):
        read_features(path, "utf-8", labelled=True)


def test_a_json_object_of_words(tmp_path):
    (path := tmp_path / "a.json").write_text('{"king": "queen", "man": "woman"}')
    assert read_pairs(path, "utf-8") == [("king", "queen"), ("man", "woman")]


def test_half_a_surrogate_pair_in_the_text(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"text": "a bank \\ud83d"}\n{"text": "my bank"}')
    assert not ctxemb("vectors", "neighbors", "en-small", "the [bank]", "--text", path)


def test_map_keeps_its_input(folder, tmp_path):
    (path := tmp_path / "a.csv").write_text("1,2,man\n")
    assert "would delete" in ctxemb("vectors", "map", folder, path, "-o", path, "--force")


def test_a_language_model_needs_text(elmo_path):
    for source in ("en-small", elmo_path):
        assert "--text" in ctxemb("vectors", "neighbors", source, "bank")
