"""The config's reader under `spacy train`: one parse, a summary, and early errors."""

import pickle

import pytest
import spacy
from spacy.cli import app
from spacy.cli.debug_config import debug_config
from spacy.cli.init_pipeline import init_nlp
from spacy.cli.train import train
from spacy.tokens import Doc, DocBin, Span
from spacy.vocab import Vocab
from typer.testing import CliRunner

from spacy_ctxemb import CtxembError
from spacy_ctxemb.corpora import corpus as corpora
from spacy_ctxemb.corpora.compact_docs import CompactDocs, DeferredExample, copies_in, cut_doc
from spacy_ctxemb.corpora.corpus import make_corpus, make_data_check
from spacy_ctxemb.io.folders import lock_folder

from .helpers import NLP, write

DATA = "Mira B-PER\nran O\n\nOslo B-LOC\nsleeps O\n"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """spaCy's own small entity recogniser, with our reader and its callback."""
    nlp = spacy.blank("en")
    nlp.add_pipe("ner")
    settings = nlp.config
    for part in ("train", "dev"):
        corpus = {"@readers": "spacy-ctxemb.Corpus.v1", "path": f"${{paths.{part}}}"}
        settings["corpora"][part] = corpus
    settings["initialize"]["after_init"] = {"@callbacks": "spacy-ctxemb.check_data.v1"}
    settings["training"] |= {"max_steps": 2, "eval_frequency": 1}
    settings.to_disk(path := tmp_path_factory.mktemp("config") / "config.cfg", interpolate=False)
    return path


@pytest.mark.parametrize("many", [0, 5000], ids=["deferred", "plain"])
def test_training_parses_each_file_once_and_says_how(many, config, tmp_path, monkeypatch, capsys):
    paths = {f"paths.{part}": str(write(tmp_path, part, DATA)) for part in ("train", "dev")}
    reads, read_docs = [], corpora.read_docs
    monkeypatch.setattr(corpora, "read_docs", lambda *a: reads.append(str(a[0])) or read_docs(*a))
    monkeypatch.setattr(corpora, "_MANY_DOCS", many)
    train(config, tmp_path / "out", overrides=paths)
    assert reads == list(paths.values())
    assert capsys.readouterr().out.count("as columns: tokens from column 1") == 2
    assert spacy.load(tmp_path / "out" / "model-best").get_pipe("ner").labels == ("LOC", "PER")


@pytest.mark.parametrize(
    "dev, cause",
    [(None, "Pass --paths.train and --paths.dev"), ("absent", "does not exist"), ("bad", "line 2")],
)
def test_a_fault_in_the_dev_data_spares_the_earlier_model(dev, cause, config, tmp_path):
    earlier = write(tmp_path, "out/model-best/meta.json", "{}")
    write(tmp_path, "bad", "Mira B-PER\nran Q-X\nfar O\n")
    paths = ["--paths.train", write(tmp_path, "train", DATA)]
    paths += ["--paths.dev", tmp_path / dev] if dev else []
    arguments = map(str, ["train", config, "-o", tmp_path / "out", *paths])
    result = CliRunner().invoke(app, list(arguments))
    assert isinstance(result.exception, SystemExit) and result.exit_code == 1
    assert cause in result.output and earlier.exists()


def test_a_config_without_the_callback_trains_and_needs_no_dev_data_to_start(config, tmp_path):
    debug_config(config)
    settings = spacy.util.load_config(config, {"paths.train": str(write(tmp_path, "a", DATA))})
    settings["initialize"]["after_init"] = None
    assert init_nlp(settings).get_pipe("ner").labels == ("LOC", "PER")
    settings.to_disk(plain := tmp_path / "plain.cfg", interpolate=False)
    train(plain, tmp_path / "out", overrides={"paths.dev": str(tmp_path / "a")})
    assert spacy.load(tmp_path / "out" / "model-best").pipe_names == ["ner"]


def test_without_any_path_the_data_is_checked_only_if_the_config_requires_it(config):
    nlp = spacy.util.load_model_from_config(spacy.util.load_config(config), auto_fill=True)
    nlp.initialize()
    with pytest.raises(CtxembError, match="has no path"):
        make_data_check(required=True)(nlp)


def test_debug_data_says_how_each_file_was_read(config, tmp_path):
    paths = [f"--paths.{part}={write(tmp_path, part, DATA)}" for part in ("train", "dev")]
    result = CliRunner().invoke(app, ["debug", "data", str(config), *paths])
    assert result.output.count("as columns: tokens from column 1") == 2


def test_the_output_is_locked_until_the_process_ends(config, tmp_path, monkeypatch):
    at_exit, folder = [], tmp_path / "out"
    monkeypatch.setattr("atexit.register", at_exit.append)
    nlp = spacy.util.load_model_from_config(spacy.util.load_config(config), auto_fill=True)
    check = make_data_check(output=str(folder))
    with lock_folder(folder), pytest.raises(CtxembError, match="Another run"):
        check(nlp)
    for _ in range(2):
        check(nlp)
    with pytest.raises(CtxembError, match="Another run"), lock_folder(folder):
        pass
    at_exit.pop()()
    with lock_folder(folder):
        pass


def test_each_pass_gets_its_own_docs_and_a_changed_file_is_read_again(tmp_path):
    corpus = make_corpus(write(tmp_path, "a", DATA))
    next(corpus(NLP)).reference.ents = []
    assert next(corpus(NLP)).reference.ents[0].text == "Mira"
    write(tmp_path, "a", "Holt B-PER\n")
    assert [example.text for example in corpus(NLP)] == ["Holt"]


def test_compact_docs_keep_what_a_docbin_keeps():
    rich = {"heads": [1, 1], "deps": ["nsubj", "ROOT"], "tags": ["A", "B"], "pos": ["X", "X"]}
    rich |= {"morphs": ["Case=Nom", ""], "lemmas": ["a", "b"], "ents": ["B-X", None]}
    parsed = Doc(NLP.vocab, ["Mira", "ran"], [True, False], **rich, user_data={"a": 1})
    parsed.spans["sc"], parsed.cats = [Span(parsed, 0, 2, "Y")], {"a": 0.5}
    docs = [parsed, NLP.make_doc("I can't."), Doc(NLP.vocab, ["no", "spaces"])] * 100
    kept = CompactDocs(docs)
    restored = [kept.restore(index, NLP.vocab) for index in range(len(kept))]
    stored = [DocBin(docs=each, store_user_data=True).to_bytes() for each in (docs, restored)]
    assert stored[0] == stored[1]


def test_copies_in_another_vocabulary_bring_their_strings():
    vocab, nlp = spacy.blank("en").vocab, spacy.blank("en")
    parse = {"heads": [1, 1], "deps": ["who", "ROOT"], "morphs": ["Case=Odd", ""]}
    doc = Doc(nlp.vocab, ["Zork", "hums"], tags=["N1", "V2"], ents=["B-ELF", "O"], **parse)
    doc.spans["own"], doc.cats = [Span(doc, 0, 2, "SONG", "Q7", span_id="first")], {"odd": 0.25}
    docs = [doc, spacy.blank("de")("Quux brummt"), nlp("")]
    copies = list(copies_in(vocab, docs))
    assert [copy.to_json() for copy in copies] == [each.to_json() for each in docs]
    assert copies[0].spans["own"][0].id_ == "first" and all(c.vocab is vocab for c in copies)
    assert [len(copy) for copy in copies_in(vocab, docs[2:])] == [0]


def test_a_deferred_example_makes_its_docs_once_and_only_when_used():
    made = []
    example = DeferredExample(lambda i: made.append(i) or (NLP("a b"), NLP("a b")), 7)
    assert not made
    assert len(example) == 2 and example.predicted is example.x and made == [7]
    assert pickle.loads(pickle.dumps(example)).reference.text == "a b"


def test_a_cut_doc_keeps_its_parse_entities_and_groups():
    parse = {"heads": [1, 1, 3, 3], "deps": ["a", "ROOT", "b", "ROOT"], "tags": list("WXYZ")}
    doc = Doc(Vocab(), list("abcd"), ents=["B-X", "O", "B-Y", "I-Y"], **parse)
    doc.spans["sc"] = [Span(doc, 3, 4, "Z")]
    pieces = cut_doc(doc, [0, 2])
    assert [[span.text for span in piece.spans.pop("sc")] for piece in pieces] == [[], ["d"]]
    assert [piece.to_json() for piece in pieces] == [s.as_doc().to_json() for s in doc.sents]


def test_a_fault_in_a_corpus_is_our_error_also_in_another_process(tmp_path):
    with pytest.raises(CtxembError, match="does not exist") as caught:
        make_corpus(tmp_path / "absent")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, CtxembError) and str(copy) == str(caught.value)
