"""`ctxemb review` as a function: which labels of a corpus are most likely to be wrong.

A model learns the mistakes in its own training data, and then agrees with them. So the data is cut
into folds, and each record is judged by a model that was trained on the other folds. That model is
a light one: the preset's pretrained vectors, which are computed only once, under a small head.
"""

from os import PathLike
from pathlib import Path

from ..corpora.options import Column, ReadOptions
from ..corpora.reader import Data, read_docs_with_origins
from ..errors import CtxembError
from ..io.atomic import write_all_atomically
from ..io.files import DEFAULT_ENCODING
from ..io.outputs import check_file_output
from ..tasks import get_task
from ..templates.plan import Plan
from .labels.findings import Review, render_lines, render_page
from .labels.suspicion import can_review, cross_predict, rank
from .train.data import LabelledData
from .train.language import check_is_english


def review(
    data: Data,
    *,
    task: str = "ner",
    output: str | Path | None = None,
    html: str | Path | None = None,
    folds: int = 5,
    preset: str = "balanced",
    lang: str | None = None,
    vectors: str | None = None,
    max_steps: int | None = None,
    multilabel: bool | None = None,
    format: str | None = None,
    column: Column = None,
    text_column: Column = None,
    sentence_column: Column = None,
    encoding: str = DEFAULT_ENCODING,
    gpu_id: int = -1,
    force: bool = False,
    transformer: str | None = None,
) -> Review:
    """Rank the records of labelled data by how likely they are to hold a wrong label.

    data: a file, a folder, or data in memory. A sentence of a column file is one record.
    output, html: a JSONL file and a page to write the ranking to.
    preset, lang, vectors, transformer: the pretrained vectors, as for `train`.
    max_steps: for each fold.
    """
    plan = Plan(
        get_task(task), preset, lang, vectors=vectors, transformer=transformer, max_steps=max_steps
    )
    plan.task.require("`review` is for", can_review)
    writers = [(Path(p), w) for p, w in [(output, render_lines), (html, render_page)] if p]
    source = Path(data) if isinstance(data, str | PathLike) else None
    for path, _ in writers:
        check_file_output(path, force=force, inputs=[source, vectors])
    if len({path.resolve() for path, _ in writers}) < len(writers):
        raise CtxembError(f"--output and --html are both {output}. Name two files.")

    options = ReadOptions(
        task,
        column,
        encoding,
        multilabel,
        split_documents=True,
        format=format,
        text_column=text_column,
        sentence_column=sentence_column,
    )
    read = [pair for pair in read_docs_with_origins(data, plan.load_start(), options) if pair[0]]
    docs, origins = [doc for doc, _ in read], [origin for _, origin in read]
    if multilabel is None:
        multilabel = any(sum(doc.cats.values()) != 1 for doc in docs if doc.cats)
    labelled = LabelledData(plan.task, docs, list(range(len(docs))), multilabel)
    labelled.check_learnable()
    if lang is None:
        check_is_english(docs)

    records, decisions = cross_predict(labelled.light_plan(plan).config(), labelled, folds, gpu_id)
    result = Review(task, rank(records, decisions, origins), str(options.summary))
    write_all_atomically({path: write(result).encode() for path, write in writers})
    return result
