"""Real Dask clusters on the loopback address."""

import gzip
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import spacy
from distributed import Client, LocalCluster
from spacy.tokens import DocBin

import spacy_ctxemb.annotate as annotation
from spacy_ctxemb.annotate import annotate, shards

from ..helpers import ENTITIES, arch, ctxemb, entity_examples, fit, labelled, tagger_config

TEXTS = [f"{ENTITIES[n % 4][0]} {n}" for n in range(600)]
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def pipeline(lm_path, tmp_path_factory):
    nlp = spacy.blank("en")
    nlp.add_pipe(
        "ctxemb_tagger", config=tagger_config(arch("Flair", source=lm_path, standardize=True))
    )
    fit(nlp, entity_examples(nlp))
    nlp.to_disk(folder := tmp_path_factory.mktemp("pipeline"))
    return folder


def test_a_killed_worker_loses_and_doubles_nothing(pipeline, tmp_path):
    (source := tmp_path / "a.txt.gz").write_bytes(gzip.compress("\n".join(TEXTS).encode()))
    output = tmp_path / "out"
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
        ThreadPoolExecutor() as background,
    ):
        victim = min(client.run(os.getpid).values())
        settings = {"scheduler": cluster.scheduler_address, "shard_size": 5}
        job = background.submit(annotate, pipeline, [source], output, **settings)
        while len(list(output.glob("*.spacy"))) < 10 and not job.done():
            time.sleep(0.05)
        os.kill(victim, signal.SIGKILL)
        assert len(list(output.glob("*.spacy"))) < 120
        assert job.result().documents == len(TEXTS)
        assert max(client.run(lambda: shards._pipeline.cache_info().misses).values()) == 1
        min(output.glob("*.spacy")).unlink()
        again = annotate(pipeline, [source], output, **settings)
    assert (again.shards, again.skipped) == (1, 119)
    nlp, stores = (
        spacy.load(pipeline),
        [DocBin(store_user_data=True).from_disk(p) for p in sorted(output.glob("*.spacy"))],
    )
    docs = [doc for store in stores for doc in store.get_docs(nlp.vocab)]
    for doc, expected in zip(docs, nlp.pipe(TEXTS), strict=True):
        assert (doc.text, labelled(doc.ents)) == (expected.text, labelled(expected.ents))
        assert doc[0]._.ctxemb_score == pytest.approx(expected[0]._.ctxemb_score, abs=1e-5)
    assert "another pipeline, input or setting" in ctxemb(
        "annotate", pipeline, source, "-o", output
    )


def test_bad_records_are_reported_and_the_job_goes_on(pipeline, tmp_path, capsys):
    lines = [
        b'{"id": 7, "text": "We met Bob in Oslo."}',
        b"{",
        b"",
        b'{"id": 1}',
        b'{"text": "\\ud83d"}',
        b'{"text": ""}',
    ]
    (source := tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    assert not ctxemb(
        "annotate", pipeline, source, "-o", tmp_path / "out", "--format=jsonl", "--workers=1"
    )
    report, shard = sorted((tmp_path / "out").glob("0*"))
    first, last = map(json.loads, shard.read_text().splitlines())
    assert (
        first["meta"] == {"id": 7}
        and first["ents"][0]["score"] > 0.5
        and last["source"]["line"] == 6
    )
    assert [line.split(", ")[1][:6] for line in report.read_text().splitlines()] == [
        "line 2",
        "line 4",
        "line 5",
    ]
    assert "3 bad records" in capsys.readouterr().out


def test_bytes_that_do_not_decode_stop_the_job_and_name_the_way_out(pipeline, tmp_path):
    (source := tmp_path / "a.txt").write_text("Bob\ncafé", "latin-1")
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOOPBACK) as cluster:
        command = "annotate", pipeline, source, "-o", tmp_path / "out", "--format=jsonl"
        command += "--scheduler", cluster.scheduler_address
        message = ctxemb(*command)
        assert "a.txt" in message and "--encoding" in message
        assert not ctxemb(*command, "--encoding=latin-1")
    (shard,) = (tmp_path / "out").glob("0*")
    assert [json.loads(line)["text"] for line in shard.read_text().splitlines()] == ["Bob", "café"]


def test_a_line_that_is_too_long_is_read_past(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MAX_LINE", 4)
    (source := tmp_path / "a.txt").write_text("abc\nabcdefghij\n \nd")
    (shard,) = shards.cut_shards([source], 10, "utf-8")
    assert shard.lines == [(1, "abc"), (2, None), (4, "d")]


def test_force_starts_anew_and_replaces_only_shards(pipeline, tmp_path, capsys):
    source, output, broken = tmp_path / "a.jsonl", tmp_path / "out", tmp_path / "broken"
    source.write_text('{"text": "Bob"}')
    broken.mkdir()
    (broken / "meta.json").write_text("{}")
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOOPBACK) as cluster:
        options = (source, "-o", output, "--force", "--scheduler", cluster.scheduler_address)
        assert not ctxemb("annotate", pipeline, *options)
        (shard,) = output.glob("*.spacy")
        (notes := output / "notes.spacy").write_text("mine")
        assert "broken" in ctxemb("annotate", broken, *options) and shard.exists()
        assert not ctxemb("annotate", pipeline, *options, "--format=jsonl")
        assert set(output.glob("[!.]*")) == {notes, shard.with_suffix(".jsonl")}
        source.write_text('{"text": "Bob"}', "utf-16-le")
        assert "No record" in ctxemb("annotate", pipeline, *options)
        assert "--encoding utf-16" in capsys.readouterr().out
        assert set(output.glob("[!.]*")) == {notes, shard.with_suffix(".jsonl")}
        (output / ".job.json").unlink()
        assert "other files" in ctxemb("annotate", pipeline, *options)


def test_force_keeps_the_earlier_shards_until_the_new_ones_are_complete(tmp_path, monkeypatch):
    spacy.blank("xx").to_disk(pipeline := tmp_path / "pipeline")
    (source := tmp_path / "a.txt").write_text("a\nb\nc")
    output, write = tmp_path / "out", annotation.write_atomically

    def write_and_stop(*arguments):
        write(*arguments)
        signal.raise_signal(signal.SIGTERM)

    with LocalCluster(n_workers=1, processes=False, protocol="tcp", **LOOPBACK) as cluster:
        settings = {"scheduler": cluster.scheduler_address, "shard_size": 1}
        annotate(pipeline, [source], output, **settings)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(annotation, "write_atomically", write_and_stop)
            annotate(pipeline, [source], output, format="jsonl", force=True, **settings)
        assert [file.suffix for file in output.glob("0*")] == [".spacy"] * 3
        totals = annotate(pipeline, [source], output, format="jsonl", **settings)
    assert (totals.skipped, totals.shards) == (1, 2)
    assert [file.suffix for file in output.glob("0*")] == [".jsonl"] * 3
    assert not (tmp_path / "out-interrupted").exists()


def test_jsonl_has_the_score_under_any_score_attr(pipeline):
    nlp = spacy.load(pipeline, config={"components.ctxemb_tagger.score_attr": "certainty"})
    doc = nlp("We met Bob in Oslo.")
    doc.user_data.update(meta={}, source={})
    scores = [entity["score"] for entity in shards._as_json(nlp, doc)["ents"]]
    assert scores and scores == [entity._.certainty for entity in doc.ents]


def test_a_text_that_breaks_a_component_costs_only_itself(tmp_path, monkeypatch):
    spacy.Language.component("fragile", func=lambda doc: doc if doc.text != "b" else 1 / 0)
    (nlp := spacy.blank("en")).add_pipe("fragile")
    monkeypatch.setattr(shards, "_pipeline", lambda _: nlp)
    shard = shards.Shard("s", tmp_path / "a.txt", [(1, "a"), (2, "b"), (3, None), (4, "c")])
    done = shards.annotate_shard(shards.Job("", "", "jsonl", None, -1), shard)
    assert (
        done.documents == 2
        and "line 2: the pipeline failed" in done.faults[0]
        and "line 3" in done.faults[1]
    )
    spacy.Language.component("broken", func=lambda doc: doc[99])
    nlp.add_pipe("broken")
    with pytest.raises(IndexError):
        shards.annotate_shard(shards.Job("", "", "jsonl", None, -1), shard)
