"""What a large column file costs `spacy train` before its first step.

The file's sentences are drawn at random until there are enough, and each size gets a new process.

python -m project.reading wnut17train.conll
"""

import random
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout, suppress
from io import StringIO
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from unittest import mock

import typer

CONFIG = Path(__file__).parent.parent / "configs" / "ner.cfg"
SIZES = (10_000, 100_000)


def until_first_step(train_path: Path, dev_path: Path) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of this process, imports included."""
    from spacy.cli.train import train

    stop = mock.patch("spacy.language.Language.update", side_effect=KeyboardInterrupt)
    with stop, suppress(KeyboardInterrupt), redirect_stdout(StringIO()):
        train(CONFIG, overrides={"paths.train": str(train_path), "paths.dev": str(dev_path)})
    return time.process_time(), getrusage(RUSAGE_SELF).ru_maxrss / 1024


def main(source: Path) -> None:
    """Print a row of the manual's table for each size."""
    sentences = re.split(r"\n\s*\n", source.read_text(encoding="utf-8").strip())
    with tempfile.TemporaryDirectory() as folder:
        train, dev = Path(folder, "train.conll"), Path(folder, "dev.conll")
        dev.write_text("\n\n".join(sentences[:1000]), encoding="utf-8")
        for size in SIZES:
            drawn = random.Random(0).choices(sentences, k=size)
            train.write_text("\n\n".join(drawn), encoding="utf-8")
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
                seconds, megabytes = pool.submit(until_first_step, train, dev).result()
            print(f"| {size:,} | {seconds:.0f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
