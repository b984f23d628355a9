"""Two workers of one thread against one, for pretraining and for `ctxemb annotate`.

python -m project.scaling TEXT PIPELINE
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import typer

from spacy_ctxemb.corpora.text import read_passages


def _run(*arguments: object) -> float:
    began, environment = time.perf_counter(), {**os.environ, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", *map(str, arguments)]
    subprocess.run(command, check=True, env=environment, capture_output=True)
    return time.perf_counter() - began


def pretraining(text: Path, output: Path, workers: int, steps: int) -> float:
    """Characters per second, in each direction, while it trains."""
    launcher = ["torch.distributed.run", f"--nproc-per-node={workers}", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "spacy_ctxemb"]
    sizes = "--hidden-size=512", "--batch-size=128", "--sequence-length=64", f"--max-steps={steps}"
    _run(*launcher, "pretrain", "flair", text, "-o", output, *sizes)
    return float(
        steps * 128 * 64 / json.loads((output / "training" / "scores.json").read_bytes())["seconds"]
    )


def annotating(text: Path, pipeline: str, output: Path, workers: int) -> tuple[float, float]:
    """The whole command's seconds, and the shards per second once every worker has begun."""
    options = f"--workers={workers}", "--shard-size=250", "--format=jsonl"
    seconds = _run("spacy_ctxemb", "annotate", pipeline, text, "-o", output, *options)
    written = sorted(path.stat().st_mtime for path in output.glob("*.jsonl"))
    return seconds, (len(written) - workers) / (written[-1] - written[workers - 1])


def main(text: Path, pipeline: str, lines: int = 8000, steps: int = 12) -> None:
    """Print the speed of pretraining and of annotating, with one worker and with two."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (part := folder / "text.txt").write_text(
            "\n".join(islice(read_passages([text]), lines)), "utf-8"
        )
        one, two = (pretraining(part, folder / f"lm{n}", n, steps) for n in (1, 2))
        print(f"Pretraining: {one:,.0f} and {two:,.0f} characters/s, {two / one:.2f}x", flush=True)
        alone, paired = (annotating(part, pipeline, folder / f"shards{n}", n) for n in (1, 2))
        print(
            f"Annotating: {alone[0]:.0f} and {paired[0]:.0f} s, {alone[0] / paired[0]:.2f}x in all"
        )
        print(f"  {paired[1] / alone[1]:.2f}x once the workers have started")


if __name__ == "__main__":
    typer.run(main)
