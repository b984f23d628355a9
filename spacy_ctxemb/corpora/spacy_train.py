"""The callback with which a config has `spacy train` check its data first.

That command deletes the earlier `model-best` before it first reads the dev data, so a fault there
must surface sooner. It also takes no lock, and tells no registered function where it writes.
"""

import atexit
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.util import resolve_dot_names

from ..io.folders import lock_folder
from .reader import NoPathError, shown_plainly, summaries_for


def make_data_check(
    output: str | None = None, required: bool = False
) -> Callable[[Language], None]:
    """`spacy-ctxemb.check_data.v1`, for `[initialize.after_init]`.

    It reads the training and the dev data, and prints how. If neither has a path, the pipeline is
    being built in another way, as by `spacy assemble`, and nothing is checked.

    output: a folder to lock until the process ends, so that no second run writes to it.
    required: stop even if neither has a path. This is for a config that only trains sourced
        components, as nothing else then asks for the data in time.
    """

    def check_data(nlp: Language) -> None:
        config: Any = nlp.config.interpolate()
        names = [config["training"][key] for key in ("train_corpus", "dev_corpus")]
        without_path = []
        with shown_plainly():
            for corpus in resolve_dot_names(config, names):
                try:
                    next(iter(corpus(nlp)), None)
                except NoPathError as error:
                    without_path.append(error)
            if without_path and (required or len(without_path) < len(names)):
                raise without_path[0]
            if output:
                _lock_until_exit(Path(output).absolute())
        for summary in summaries_for(nlp):
            print(summary, flush=True)

    return check_data


@cache
def _lock_until_exit(folder: Path) -> None:
    held = ExitStack()
    held.enter_context(lock_folder(folder))
    atexit.register(held.close)
