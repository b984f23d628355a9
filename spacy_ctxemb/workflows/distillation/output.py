"""The output folder of a distillation: the student, its report, and the work of a run."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import srsly
from spacy.language import Language

from ...io.atomic import write_all_atomically
from ...io.folders import files_matching
from ...io.outputs import OutputFolder, OutputKind, pipeline_kind, save_pipeline
from ...io.privacy import saving_privately
from ...io.saved_pipelines import pipeline_files, read_meta
from .shard_file import SHARD_NAME

LABELS = "teacher-labels"
# The student's weights while it trains. The name begins with a dot, as those of the shards do.
STATE = f"{LABELS}/.student"
_REPORT = "report.json"
_PIPELINE = pipeline_kind("ctxemb distill", _REPORT)
_WORK = (f"{LABELS}/{SHARD_NAME.format('*')}", f"{LABELS}/.*.partial", STATE)

OUTPUT = OutputKind(
    _PIPELINE.command,
    lambda folder: _PIPELINE.find(folder) + files_matching(folder, *_WORK),
    "Pass --resume to go on with the teacher's labels that it holds, or --force to start anew.",
)


def remove_work(folder: Path, kept: Iterable[Path] = ()) -> None:
    """Delete the teacher's labels, which hold the raw text, and the state of training."""
    for file in set(files_matching(folder, *_WORK)) - set(kept):
        file.unlink()
    with suppress(OSError):  # This succeeds only if it is empty now.
        (folder / LABELS).rmdir()


def finished_run(folder: Path) -> str | None:
    """The key of the run whose student the folder holds, if it was trained to the end."""
    report = read_meta(folder).get("report", {})
    return None if report.get("interrupted") else report.get("run")


def save_student(folder: OutputFolder, nlp: Language) -> None:
    """Save the pipeline, without the words of the raw text. The teacher's labels stay."""
    with folder.replace(keep=[LABELS]) as draft:
        save_pipeline(saving_privately(nlp), draft, _PIPELINE)


def save_report(folder: Path, nlp: Language) -> None:
    """Write the loaded student's report, in its meta and in a file of its own."""
    parts = {"meta.json": nlp.meta, _REPORT: nlp.meta["report"]}
    write_all_atomically(
        {folder / name: srsly.json_dumps(part, indent=2).encode() for name, part in parts.items()}
    )


def student_bytes(folder: Path) -> int:
    """The size of the saved pipeline, without the teacher's labels."""
    return sum(file.stat().st_size for file in pipeline_files(folder))
