"""The one command: python -m benchmarks NAME... --data DATA"""

import fnmatch
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from spacy_ctxemb import CtxembError

from . import accuracy, comparison, speed
from .manual import fill_manual
from .picture import draw_picture
from .results import RESULTS, Figures, Results, read_results, record
from .settings import Benchmark, BenchmarkError, Settings


def _on_gpu(model: str, settings: Settings) -> Figures:
    from .gpu.timing import measure

    return measure(model, settings)


BENCHMARKS: dict[str, Benchmark] = {
    **accuracy.BENCHMARKS,
    **comparison.BENCHMARKS,
    **speed.BENCHMARKS,
    **{f"gpu-{model}": partial(_on_gpu, model) for model in ("balanced", "accurate", "flair")},
}
# These measure nothing, and write what the results file holds.
_WRITERS: dict[str, Callable[[Results], None]] = {"manual": fill_manual, "picture": draw_picture}
_NAMES_HELP = (
    "Benchmarks, or patterns such as 'crossner-*-balanced'. `speed` and `gpu` stand for all that "
    "begin so. `manual` fills the manual's figures, and `picture` draws the README's."
)
_PLAIN_HELP = "A Python that has this library without torch. It runs the timed spaCy pipelines."

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def main(
    names: Annotated[list[str] | None, Argument(help=_NAMES_HELP)] = None,
    data: Annotated[Path, Option(help="The folder of the corpora.")] = Path("data"),
    out: Annotated[Path, Option(help="The folder of the trained models.")] = Path("out"),
    seed: int = 0,
    gpu_id: Annotated[int, Option(help="For `gpu`. With -1 it runs on the CPU.")] = 0,
    plain_python: Annotated[Path | None, Option(help=_PLAIN_HELP)] = None,
    spacy_model: Annotated[str, Option(help="The reference for speeds.")] = "en_core_web_sm",
    vectors: Annotated[str, Option(help="For runs with static vectors.")] = "en_core_web_lg",
    rehearse: Annotated[
        bool, Option("--rehearse", help="Time little text or tiny models, and record nothing.")
    ] = False,
    results: Annotated[Path, Option(help="The file to record in.")] = RESULTS,
    list_names: Annotated[bool, Option("--list", help="Print the benchmarks' names.")] = False,
) -> None:
    """Run benchmarks in the given order, print their figures, and record them."""
    if list_names or not names:
        print(*BENCHMARKS, *_WRITERS, sep="\n")
        return
    settings = Settings(
        data, out.absolute(), seed, gpu_id, plain_python, spacy_model, vectors, rehearse
    )
    for name in [name for pattern in names for name in _matching(pattern)]:
        if name in _WRITERS:
            _WRITERS[name](read_results(results))
            continue
        try:
            figures = BENCHMARKS[name](settings)
        except (BenchmarkError, CtxembError, FileNotFoundError, ModuleNotFoundError) as error:
            typer.echo(f"{name}: {error}", err=True)
            raise typer.Exit(1) from error
        print(name, json.dumps(figures), flush=True)
        stands_in_for_gpu = name.startswith("gpu") and gpu_id < 0
        if not rehearse and not stands_in_for_gpu:
            record(name, figures, seed, results)


def _matching(pattern: str) -> list[str]:
    if pattern in ("speed", "gpu"):
        pattern += "-*"
    if found := fnmatch.filter([*BENCHMARKS, *_WRITERS], pattern):
        return found
    raise typer.BadParameter(f"No benchmark is called {pattern}. --list prints their names.")


if __name__ == "__main__":
    app()
