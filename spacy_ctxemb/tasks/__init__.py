"""The table of tasks. Each is a `Task` (see `task.py`), named `TASK` in a file of its own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..errors import check_choice

if TYPE_CHECKING:
    from spacy.language import Language

    from .task import Task

# A task's file is imported when it is first used, so that `ctxemb --help` need not load spaCy.
TASKS = ("ner", "chunk", "pos", "textcat", "intent", "srl", "spancat", "pair", "qa", "coref")


def get_task(name: str) -> "Task":
    """The task of that name, or an error that lists the tasks."""
    check_choice("The task", name, TASKS)
    task: Task = import_module(f".{name}", __name__).TASK
    return task


def task_of(block: dict[str, Any]) -> "Task | None":
    """The first task that a component does, by its block of a config. So chunks count as `ner`."""
    return next((task for task in map(get_task, TASKS) if task.is_done_by(block)), None)


def tasks_of(nlp: "Language") -> list["Task"]:
    """The tasks of a pipeline, from its last component to its first, or else the commonest ones."""
    found = filter(None, map(task_of, map(nlp.get_pipe_config, reversed(nlp.pipe_names))))
    return list(dict.fromkeys(found)) or list(map(get_task, ("ner", "pos", "textcat")))
