import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import spacy
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model

from spacy_ctxemb import CtxembError, CtxembWarning
from spacy_ctxemb.vectors.files import read_vector_table
from spacy_ctxemb.word_space import WordSpace, load_space, save_space

from ..helpers import ctxemb, refusals_of_mutations

CASES = Path(__file__).parents[1] / "corpora" / "cases" / "vectors"
EXPECTED = json.loads((CASES / "expected.json").read_bytes())


def imported(path, folder, *options):
    assert not ctxemb("vectors", "import", path, "-o", folder / "v", "--force", *options)
    vocab = spacy.load(folder / "v").vocab
    return {vocab.strings[key]: vector.tolist() for key, vector in vocab.vectors.items()}


@pytest.mark.parametrize("name", ["bom-crlf.txt", "fasttext.vec", "glove.txt"])
@pytest.mark.parametrize(
    "change", [bytes, gzip.compress, lambda b: b.replace(b"cat ", b"cat\t ") + b"\n\n"]
)
def test_text_forms(name, change, tmp_path):
    path = tmp_path / (name + ".gz" * (change is gzip.compress))
    path.write_bytes(change((CASES / name).read_bytes()))
    space = read_vector_table(path, None, "utf-8")
    assert dict(zip(space.words, space.matrix.tolist(), strict=True)) == EXPECTED


@pytest.mark.parametrize(
    "content, cause",
    [
        ("a 1.0 2.0\nb 1.0 2.0\nc 1.0\n", "line 3: a word and 2 numbers"),
        ("a 1.0 2.0\nb 1.0 2.0 3.0\nc 1.0 2.0\n", "line 2"),
        ("a 1.0 2.0\nb 1.0 x\nc 1.0 2.0\n", "line 2"),
        ("2 2\na 1.0 2.0\nb nan 2.0\n", "line 3: a number is not finite"),
        ("3 2\na 1.0 2.0\n", "cut short"),
        ("a 1.0 2.0\nb 1e-05 2.0 3.0\nc 1.0 2.0\n", "line 2"),
        ("just words\n", "line 1"),
        ("", "empty"),
    ],
)
def test_refusals(content, cause, tmp_path):
    (path := tmp_path / "a.txt").write_text(content)
    message = ctxemb("vectors", "import", path, "-o", tmp_path / "v")
    assert "a.txt" in message and cause in message and not (tmp_path / "v").exists()


@pytest.mark.parametrize("name", ["a.bin", "a.BIN.gz"])
def test_word2vec_binary(name, tmp_path):
    (keyed := KeyedVectors(3)).add_vectors(
        words := ["cat", "naïve", "2"], [EXPECTED[w] for w in words]
    )
    keyed.save_word2vec_format(str(path := tmp_path / name), binary=True)
    assert imported(path, tmp_path) == {word: EXPECTED[word] for word in words}
    assert list(imported(path, tmp_path, "--max-words=2")) == words[:2]
    path.write_bytes(path.read_bytes()[:-5])
    assert name in ctxemb("vectors", "import", path, "-o", tmp_path / "w")


@pytest.mark.parametrize(
    "content",
    [
        "2 2\na 1.0 0.0\nb 0.0 1.0\n",  # Each number takes four bytes, as a raw float does.
        "2 2\na 1 0\nb 0 1\n",
        "2 2\r\n\r\nNew York 1.0 0.0 \r\nb 0.0 1.0 \r\n",
        "2 2\ncafé\t1\t0\nb c\t0.0\t1.0\n",
        "a 1.0 0.0\nb 0.0 1.0\n",
    ],
)
@pytest.mark.parametrize("max_words", [None, 1])
def test_text_under_a_binary_name_is_never_read_as_floats(content, max_words, tmp_path):
    (path := tmp_path / "a.bin").write_bytes(content.encode())
    with pytest.raises(CtxembError, match=r"a\.bin.*pass --no-binary"):
        read_vector_table(path, max_words, "utf-8")
    with pytest.raises(CtxembError, match=r"a\.bin"):
        read_vector_table(path, max_words, "utf-8", binary=True)
    assert read_vector_table(path, None, "utf-8", binary=False).matrix.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("name", ["a.txt", "a.vec", "a.w2v", "a"])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_floats_under_another_name_are_never_read_as_text(name, encoding, tmp_path):
    matrix = np.random.default_rng(0).normal(size=(2, 5)).astype("f")
    (path := tmp_path / name).write_bytes(binary("ab", matrix, b"\n"))
    with pytest.raises(CtxembError, match="pass --binary"):
        read_vector_table(path, 1, encoding)
    assert np.array_equal(read_vector_table(path, None, encoding, binary=True).matrix, matrix)


def test_an_option_overrules_the_name(tmp_path):
    (text := tmp_path / "text.bin").write_text("2 2\na 1.0 0.0\nb 0.0 1.0\n")
    (raw := tmp_path / "raw.w2v").write_bytes(binary("ab", np.eye(2, dtype="f")))
    for path, option in [(text, "--no-binary"), (raw, "--binary")]:
        assert f"pass {option}" in ctxemb("vectors", "import", path, "-o", tmp_path / "w")
        assert imported(path, tmp_path, option) == {"a": [1, 0], "b": [0, 1]}


@pytest.mark.parametrize("name", ["a.txt", "a.bin"])
def test_bytes_that_do_not_decode_name_the_file_and_the_option(name, tmp_path):
    numbers = b"1.0 0.0" if name == "a.txt" else np.array([1, 0], "f").tobytes()
    (path := tmp_path / name).write_bytes(b"1 2\ncaf\xe9 " + numbers + b"\n")
    message = ctxemb("vectors", "import", path, "-o", tmp_path / "v")
    assert name in message and "--encoding" in message
    assert imported(path, tmp_path, "--encoding=latin-1") == {"café": [1, 0]}


def binary(words, matrix, end=b""):
    rows = (w.encode() + b" " + row.tobytes() + end for w, row in zip(words, matrix, strict=True))
    return b"%d %d\n" % matrix.shape + b"".join(rows)


@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize("width", [20, 300])
def test_binary_words_may_hold_spaces(end, width, tmp_path):
    forms = ["w{}", "New York{}", "{} abc", "a {} é c", "{} 2000"]
    words = [forms[n % 5].format(n) for n in range(3000)]
    matrix = np.random.default_rng(0).normal(size=(len(words), width)).astype("f")
    (path := tmp_path / "a.bin").write_bytes(binary(words, matrix, end))
    space = read_vector_table(path, None, "utf-8")
    assert space.words == words and np.array_equal(space.matrix, matrix)


@pytest.mark.parametrize("width, scale", [(1, 1), (2, 1), (5, 1e-20), (50, 1e9)])
def test_binary_floats_that_look_like_text_stay_floats(width, scale, tmp_path):
    words = [f"w{n}" for n in range(20_000)]
    matrix = np.random.default_rng(0).normal(0, scale, size=(len(words), width)).astype("f")
    (path := tmp_path / "a.bin").write_bytes(binary(words, matrix))
    space = read_vector_table(path, None, "utf-8")
    assert space.words == words and np.array_equal(space.matrix, matrix)


def test_a_binary_file_must_end_where_its_header_says(tmp_path):
    (path := tmp_path / "a.bin").write_bytes(b"1" + binary(["a", "b"], np.eye(2, dtype="f"))[1:])
    assert "more than the 1 vectors" in ctxemb("vectors", "import", path, "-o", tmp_path / "v")


def test_fasttext_composes_the_words_of_a_text(tmp_path):
    model = FastText([["cats", "sat"]] * 9, vector_size=4, min_count=1, bucket=50, workers=1)
    save_facebook_model(model, str(path := tmp_path / "a.bin"))
    (text := tmp_path / "text.txt").write_text("The cat!")
    found = imported(path, tmp_path, "--vocab-from", text)
    assert set(found) == {"cats", "sat", "The", "cat", "!"}
    np.testing.assert_allclose(list(found.values()), model.wv[list(found)], atol=1e-6)
    (other := tmp_path / "a.vec").write_bytes(path.read_bytes())
    for options in ([], ["--vocab-from", text]):
        assert "pass --binary" in ctxemb("vectors", "import", other, "-o", tmp_path / "w", *options)
    assert imported(other, tmp_path, "--vocab-from", text, "--binary") == found
    path.write_bytes(path.read_bytes()[:300])
    assert "damaged or cut" in ctxemb("vectors", "import", path, "-o", tmp_path / "w")


@pytest.mark.parametrize("name", ["out.txt", "out.txt.gz"])
def test_export_comes_back_whole_and_gensim_reads_it(name, tmp_path):
    imported(CASES / "glove.txt", tmp_path)
    command = ["vectors", "export", tmp_path / "v", "-o", tmp_path / name]
    with pytest.warns(CtxembWarning, match="--underscores"):
        assert not ctxemb(*command)
    assert imported(tmp_path / name, tmp_path) == EXPECTED
    assert "--force" in ctxemb(*command) and not ctxemb(*command, "--force", "--underscores")
    assert (
        KeyedVectors.load_word2vec_format(tmp_path / name)["New_York"].tolist()
        == EXPECTED["New York"]
    )


@pytest.mark.filterwarnings("ignore")
def test_damaged_files_give_our_error_or_vectors(tmp_path):
    (path := tmp_path / "a.vec").write_bytes((CASES / "fasttext.vec").read_bytes())
    assert refusals_of_mutations(path, lambda p: read_vector_table(p, None, "utf-8")) > 30
    (path := tmp_path / "a.bin").write_bytes(binary(["a", "b c"], np.eye(2, 3, dtype="f")))
    assert refusals_of_mutations(path, lambda p: read_vector_table(p, None, "utf-8")) > 30


def test_a_shared_row_is_named_in_lower_case(tmp_path):
    space = WordSpace(["Queen", "Oslo"], np.eye(2, dtype="f"), aliases={"queen": 0, "OSLO": 1})
    save_space(space, spacy.blank("en"), tmp_path / "v")
    loaded = load_space(tmp_path / "v")
    assert (loaded.words, loaded.aliases) == (["queen", "Oslo"], {"Queen": 0, "OSLO": 1})


def test_a_folder_is_refused_where_a_file_is_meant(tmp_path):
    imported(CASES / "glove.txt", tmp_path)
    vectors, folder = tmp_path / "v", tmp_path / "out.svg"
    assert "is a folder" in ctxemb("vectors", "import", vectors, "-o", folder, "--max-words=1")
    folder.mkdir()
    assert "Name a file" in ctxemb("vectors", "export", vectors, "-o", folder, "--force")
    words = list(EXPECTED)
    assert "Name a file" in ctxemb("vectors", "plot", vectors, *words, "-o", folder, "--force")
