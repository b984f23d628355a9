"""The output folder of a distillation: the student, its report, and the teacher's labels."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import srsly
from spacy.language import Language

from ...io.atomic import write_all_atomically
from ...io.folders import files_matching
from ...io.outputs import OutputFolder, OutputKind, pipeline_kind, save_pipeline
from ...io.saved_pipelines import pipeline_files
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


def remove_other_work(folder: Path, kept: list[Path]) -> None:
    """Delete what earlier runs have left of their labelling and training."""
    for file in set(files_matching(folder, *_WORK)) - set(kept):
        file.unlink()


def saved_report(folder: Path) -> dict[str, Any]:
    """The report of the student that the folder holds, or an empty one."""
    with suppress(ValueError, KeyError):
        return dict(srsly.read_json(folder / "meta.json")["report"])
    return {}


def save_student(folder: OutputFolder, nlp: Language, strings: set[str]) -> None:
    """Save the pipeline with only these strings, so that it ships no words of the raw text."""
    with folder.replace(keep=[LABELS]) as draft:
        save_pipeline(nlp, draft, _PIPELINE)
        srsly.write_json(draft / "vocab" / "strings.json", sorted(strings))


def save_report(folder: Path, nlp: Language) -> None:
    """Write the loaded student's report, in its meta and in a file of its own."""
    parts = {"meta.json": nlp.meta, _REPORT: nlp.meta["report"]}
    write_all_atomically(
        {folder / name: srsly.json_dumps(part, indent=2).encode() for name, part in parts.items()}
    )


def student_bytes(folder: Path) -> int:
    """The size of the saved pipeline, without the teacher's labels."""
    return sum(file.stat().st_size for file in pipeline_files(folder))
