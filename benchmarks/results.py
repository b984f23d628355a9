"""The results file. It maps a benchmark's name to its runs, one for each seed."""

import json
import platform
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import spacy_ctxemb

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results.json"
# The presets last changed in this version, so the manual marks the figures of earlier ones.
PRESETS_SINCE = (0, 3)

Figures = dict[str, Any]
Run = dict[str, Any]
Results = dict[str, list[Run]]


def read_results(path: Path = RESULTS) -> Results:
    """All recorded runs."""
    results: Results = json.loads(path.read_bytes()) if path.exists() else {}
    return results


def write_results(results: Results, path: Path = RESULTS) -> None:
    """Write a run to a line, so that a diff shows which ones changed."""
    entries = []
    for name, runs in sorted(results.items()):
        lines = ",\n".join(f"  {json.dumps(run)}" for run in runs)
        entries.append(f' "{name}": [\n{lines}\n ]')
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n", "utf-8")


def add_run(results: Results, name: str, run: Run) -> None:
    """A run replaces those of its seed and of other versions, so a mean never mixes versions."""
    kept = [
        other
        for other in results.get(name, [])
        if other["version"] == run["version"] and other["seed"] != run["seed"]
    ]
    results[name] = sorted([*kept, run], key=lambda each: each["seed"])


def record(name: str, figures: Mapping[str, object], seed: int, path: Path = RESULTS) -> None:
    """Add a run's figures to the file, with how they were made."""
    origin = {"seed": seed, "version": spacy_ctxemb.__version__, "commit": _commit()}
    results = read_results(path)
    add_run(results, name, {**figures, **origin, "processor": _processor()})
    write_results(results, path)


def mean(runs: list[Run], key: str) -> float:
    """A figure's mean over the runs that have it."""
    return fmean(run[key] for run in runs if key in run)


def is_outdated(runs: list[Run]) -> bool:
    """Whether these runs are older than the presets."""
    major, minor = runs[0]["version"].split(".")[:2]
    return (int(major), int(minor)) < PRESETS_SINCE


def _commit() -> str:
    """The commit, marked `-dirty` if the library differs from it. A copy without git has none."""

    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
        return done.stdout.strip()

    if not (ROOT / ".git").exists():
        return "unknown"
    commit = git("rev-parse", "--short", "HEAD")
    return f"{commit}-dirty" if git("status", "--porcelain", "spacy_ctxemb") else commit


def _processor() -> str:
    """The processor's name, and whether it has AVX-512. A virtual machine's name says little."""
    path = Path("/proc/cpuinfo")
    details = path.read_text() if path.exists() else ""
    name = re.search(r"model name\s*: (.*)", details)
    if name is None:
        return platform.processor()
    return f"{name[1]}, AVX512" if "avx512f" in details else name[1]
