"""The benchmarks' bookkeeping and baselines. Nothing here depends on how long anything takes."""

import itertools
import json
import lzma
import sys
from pathlib import Path

import pytest
import spacy
import torch
from typer.testing import CliRunner

from benchmarks import poleval, speed, worker
from benchmarks.__main__ import BENCHMARKS, app
from benchmarks.gpu.materials import TAGS
from benchmarks.gpu.plain_torch import CharacterCNN, CharacterLMs, PlainTagger
from benchmarks.gpu.timing import sampled_load
from benchmarks.manual import filled
from benchmarks.peers import Tagged
from benchmarks.picture import draw_picture
from benchmarks.results import add_run, is_outdated, read_results, record
from benchmarks.settings import BenchmarkError, Settings


def run(seed=0, version="0.3.0", **figures):
    return {**figures, "seed": seed, "version": version}


def test_each_recorded_run_says_how_it_was_made_and_can_be_repeated():
    for name, runs in read_results().items():
        assert name in BENCHMARKS or is_outdated(runs), name
        assert len({each["seed"] for each in runs}) == len(runs)
        assert all(each["commit"] and each["processor"] for each in runs)


def test_a_run_replaces_its_seed_and_all_runs_of_other_versions(tmp_path):
    results = {"a": [run(0, "0.2.0", score=1), run(1, "0.2.0", score=2)]}
    for new in (run(2, score=3), run(0, score=4), run(2, score=5)):
        add_run(results, "a", new)
    assert [each["score"] for each in results["a"]] == [4, 5]

    record("b", {"score": 6.0}, 1, tmp_path / "results.json")
    ((saved,),) = read_results(tmp_path / "results.json").values()
    assert saved.keys() == {"score", "seed", "version", "commit", "processor"}


@pytest.mark.parametrize(
    "comment, figure",
    [
        ("a score", "51.0"),
        ("a score range", "51.0 (50.0 to 52.0)"),
        ("a seeds", "2"),
        ("a,b score", "60.5"),
        ("b score range", "70.0"),
        ("b words_per_second", "33,000"),
        ("b worker_megabytes", "1,230"),
        ("old score", "40.0†"),
        ("a,old score", "45.5†"),
        ("a minutes", "n/a"),
        ("unknown score", "n/a"),
    ],
)
@pytest.mark.parametrize("before", ["", "n/a", "1,200", "9.9 (9.1 to 10.2)†"])
def test_a_figure_is_filled_and_its_sentence_is_left_alone(comment, figure, before, tmp_path):
    results = {
        "a": [run(0, score=50.0), run(1, score=52.0)],
        "b": [run(score=70.0, words_per_second=33_145, worker_megabytes=1232)],
        "old": [run(version="0.2.0", score=40.0)],
    }
    (page := tmp_path / "page.md").write_text(f"It is <!--{comment}-->{before}. 5 more", "utf-8")
    assert filled(page, results) == f"It is <!--{comment}-->{figure}. 5 more"


def test_the_picture_shows_the_models_that_have_a_score_and_a_speed(tmp_path):
    timed = ["crossner-ai-balanced", "banking77-10-regression"]
    results = {name: [run(score=60.0)] for name in (*timed, "crossner-ai-flair")}
    results |= {f"speed-{name}": [run(words_per_second=900)] for name in timed}
    draw_picture(results, tmp_path / "a.svg")
    picture = (tmp_path / "a.svg").read_text()
    assert ">balanced<" in picture and ">Regression<" in picture and ">Flair<" not in picture


@pytest.mark.parametrize(
    "name, message", [("wnut", "No benchmark is called"), ("speed-wnut17-*", "Run the benchmark")]
)
def test_the_command_says_what_is_missing(name, message, tmp_path):
    result = CliRunner().invoke(app, [name, "--out", str(tmp_path)])
    assert result.exit_code and message in result.output


def test_each_batch_size_is_timed_on_texts_of_its_own():
    calls = []
    job = {"texts": list(map(str, range(204))), "batch_sizes": [8, 64], "seconds": 1e6}
    runs = worker.throughput(lambda texts, size: calls.append((texts, size)), job)["runs"]
    assert [(each["texts"], each["batch_size"]) for each in runs] == calls[1:]
    assert [text for texts, _ in calls for text in texts] == job["texts"]


def test_the_installed_size_includes_what_a_package_requires():
    both = worker.installed_bytes(["jinja2", "markupsafe"])
    assert worker.installed_bytes(["jinja2"]) == both > worker.installed_bytes(["markupsafe"]) > 0


@pytest.mark.skipif(sys.platform != "linux", reason="A worker reads its memory in /proc.")
def test_deployment_refuses_an_environment_with_torch(tmp_path, monkeypatch):
    (tmp_path / "raw-news").mkdir()
    (tmp_path / "raw-news" / "abc.txt.xz").write_bytes(lzma.compress(b"a b c d e f g h i\n"))
    spacy.blank("en").to_disk(model := tmp_path / "wnut17-balanced")
    monkeypatch.setattr(speed, "_OURS", speed.System("spacy", ()))
    settings = Settings(
        tmp_path, tmp_path, plain_python=Path(sys.executable), spacy_model=str(model)
    )
    with pytest.raises(BenchmarkError, match="has torch"):
        speed.deployment(settings)


def test_the_plain_taggers_crf_agrees_with_trying_every_path():
    torch.manual_seed(0)
    tagger = PlainTagger([CharacterLMs(4, 3), CharacterCNN()], 8, 4)
    torch.nn.init.normal_(tagger.transitions)
    batch = [Tagged(["a", "Bo", "c"], ["O", "B-PER", "O"]), Tagged(["De", "f"], ["B-LOC", "O"])]
    words, losses = [sentence.words for sentence in batch], []
    with torch.no_grad():
        scores, moves = tagger(words)[0].tolist(), tagger.transitions.tolist()
        for sentence, own, found in zip(batch, scores, tagger.predict(words), strict=True):
            totals = {
                tuple(TAGS[tag] for tag in path): sum(own[i][tag] for i, tag in enumerate(path))
                + sum(moves[a][b] for a, b in itertools.pairwise(path))
                for path in itertools.product(range(len(TAGS)), repeat=len(sentence.words))
            }
            assert tuple(found) == max(totals, key=totals.get)
            all_paths = torch.tensor(list(totals.values())).logsumexp(0).item()
            losses.append(all_paths - totals[tuple(sentence.tags)])
        assert tagger.loss(batch).item() == pytest.approx(sum(losses) / 2, abs=1e-4)


@pytest.mark.skipif(sys.platform == "win32", reason="The stand-in is a shell script.")
def test_the_gpus_load_leaves_out_the_reading_from_before_the_work(tmp_path, monkeypatch):
    (driver := tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf '0\\n80\\n[N/A]\\n60\\n'\n")
    driver.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with sampled_load("GPU-0") as loads:
        pass
    assert loads == [80, 60]


def test_the_gpu_benchmark_is_rehearsed_on_a_cpu_and_records_nothing(tmp_path):
    options = ["--gpu-id", "-1", "--rehearse", "--results", str(tmp_path / "results.json")]
    result = CliRunner().invoke(app, ["gpu-balanced", *options], catch_exceptions=False)
    figures = json.loads(result.stdout.splitlines()[-1].removeprefix("gpu-balanced"))
    assert {"prediction_to_plain_ratio", "training_to_plain_ratio"} < figures.keys()
    assert not (tmp_path / "results.json").exists()


def test_polevals_score_gives_most_of_a_point_for_an_overlap():
    nlp = spacy.blank("pl")
    ruler = nlp.add_pipe("span_ruler", config={"spans_key": "sc"})
    ruler.add_patterns([{"label": "persName", "pattern": "Jan"}])
    records = [{"text": "Jan Wielki", "spans": [[0, 10, "persName"]]}]
    assert poleval.score(nlp, records) == pytest.approx(0.8)
