"""What the config's reader does for `spacy train`, which tells a reader nothing about itself.

That command deletes the earlier `model-best` before it first reads the dev data, so faults in the
dev data must surface earlier. Other commands need no dev data, and must go on without it. Only the
call stack shows which one is running.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spacy.language import Language
from spacy.util import resolve_dot_names
from thinc.api import ConfigValidationError

from ..errors import CtxembError
from ..io.files import printable

_TRAIN_COMMAND, _TRAINING_LOOP = "spacy.cli.train", "spacy.training.loop"
_DEBUG_COMMAND = "spacy.cli.debug_data"


class _DataError(CtxembError, ConfigValidationError):
    """Our error, of the kind that spaCy's commands print without a traceback."""

    def __str__(self) -> str:
        return str(self.desc)


def _is_called_from(*modules: str) -> bool:
    """Whether any of these modules or packages is on the call stack."""
    callers = (f"{frame.f_globals.get('__name__')}." for frame, _ in traceback.walk_stack(None))
    return any(caller.startswith(tuple(f"{name}." for name in modules)) for caller in callers)


def is_training() -> bool:
    """Whether spaCy is setting up or running a training run."""
    return _is_called_from(_TRAIN_COMMAND, _TRAINING_LOOP)


def wants_summary() -> bool:
    """Whether the running command is one of spaCy's that should show how the data was read."""
    return _is_called_from(_TRAIN_COMMAND, _DEBUG_COMMAND)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Let the command `spacy train` print our errors plainly. From Python they are raised."""
    try:
        yield
    except CtxembError as error:
        is_command = _is_called_from(_TRAIN_COMMAND) and _is_called_from("typer")
        if isinstance(error, _DataError) or not is_command:
            raise
        message = printable(str(error), keep="\n")
        raise _DataError(title="Training cannot start", desc=message, show_config=False) from error


def read_dev_data(nlp: Language) -> None:
    """Have the dev data read now, if this is `spacy train` and the dev reader is ours."""
    if not _is_called_from(_TRAIN_COMMAND) or _is_called_from(_TRAINING_LOOP):
        return
    config: Any = nlp.config.interpolate()
    (corpus,) = resolve_dot_names(config, [config["training"]["dev_corpus"]])
    if getattr(corpus, "__module__", "").startswith(str(__package__)):
        next(iter(corpus(nlp)), None)
