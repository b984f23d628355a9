"""`suggest` and `annotate` in the plain install. The commands that train stop there."""

import json

import spacy

from spacy_ctxemb.workflows.suggest import suggest

from ..formats.store import EXAMPLES
from ..helpers import DEMO
from ..plain import run_without_torch

# A worker's part of `annotate` runs in this process, since the plain install lacks Dask too.
PROGRAM = """
import json, sys
from pathlib import Path
from spacy_ctxemb import CtxembError
from spacy_ctxemb.annotate.shards import Job, annotate_shard, cut_shards
from spacy_ctxemb.workflows.suggest import suggest
pipeline, texts, model = map(Path, sys.argv[1:])
chosen = [item.text for item in suggest(pipeline, texts, top=3).items]
shard = next(cut_shards([texts], 5, "utf-8"))
annotated = annotate_shard(Job(str(pipeline), "", "jsonl", None, -1), shard).content.decode()
try:
    suggest(model, texts)
except CtxembError as error:
    print(json.dumps([chosen, annotated, str(error)]))
"""


def test_a_saved_pipeline_suggests_and_annotates_and_a_hugging_face_model_does_not(tmp_path):
    pipeline, texts = EXAMPLES / "word-bilstm" / "pipeline", DEMO / "texts.txt"
    (tmp_path / "config.json").write_text("{}")
    chosen, annotated, message = json.loads(run_without_torch(PROGRAM, pipeline, texts, tmp_path))
    assert chosen == [item.text for item in suggest(pipeline, texts, top=3).items]
    records, nlp = list(map(json.loads, annotated.splitlines())), spacy.load(pipeline)
    assert len(records) == 5
    for record in records:
        expected = [(entity.start_char, entity.label_) for entity in nlp(record["text"]).ents]
        assert [(entity["start"], entity["label"]) for entity in record["ents"]] == expected
    assert "spacy-ctxemb[train]" in message and "\n" not in message
