"""A process that holds one model, as a service would. `speed.py` starts it.

It reads a job as JSON from standard input, and prints JSON. Only the standard library is imported
at the top, so that the time and the memory are the model's own, in any environment.
"""

import importlib.util
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

Job = dict[str, Any]
# Runs a model on raw texts, in batches of a size. None is the model's own size.
Reader = Callable[[list[str], int | None], object]
READY = "ready"
_PROBED_TEXTS, _LEAST_TEXTS = 4, 32


def load(job: Job) -> Reader:
    """A peer's model, or a spaCy pipeline."""
    if job["library"] != "spacy":
        peer: Any = importlib.import_module(f"benchmarks.peers.{job['library']}")
        reader: Reader = peer.load(Path(job["model"]))
        return reader

    import spacy
    from thinc.api import use_ops

    with use_ops("numpy", use_blis=job.get("use_blis", True)):
        nlp = spacy.load(job["model"], exclude=job.get("exclude", []))
    if precision := job.get("precision"):
        importlib.import_module("spacy_ctxemb").set_precision(nlp, precision)

    def read(texts: list[str], size: int | None) -> None:
        for doc in [nlp(texts[0])] if size == 1 else nlp.pipe(texts, batch_size=size):
            _ = doc.ents, doc.cats

    return read


def seconds(read: Reader, texts: list[str], size: int | None) -> float:
    """The processor time of one call."""
    start = time.process_time()
    read(texts, size)
    return time.process_time() - start


def throughput(read: Reader, job: Job) -> Job:
    """Time each batch size on texts that the model has not seen, for about `seconds` each."""
    texts, sizes = job["texts"], job["batch_sizes"]
    probed, texts = texts[:_PROBED_TEXTS], texts[_PROBED_TEXTS:]
    per_text = max(seconds(read, probed, sizes[0]) / len(probed), 1e-6)
    affordable = int(job["seconds"] / per_text)
    count = min(max(affordable, _LEAST_TEXTS), len(texts) // len(sizes))
    runs = []
    for number, size in enumerate(sizes):
        part = texts[number * count : (number + 1) * count]
        runs.append({"batch_size": size, "texts": part, "seconds": seconds(read, part, size)})
    return {"runs": runs}


def latency(read: Reader, job: Job) -> Job:
    """The median time of a call with one text."""
    return {"seconds": statistics.median(seconds(read, [text], 1) for text in job["texts"])}


def peak_bytes() -> int:
    """Not `ru_maxrss`, which a process inherits from the one that started it."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def installed_bytes(packages: list[str]) -> int:
    """The size of the files of some packages, and of all that they require."""
    from packaging.requirements import Requirement

    waiting, seen, files = [Requirement(name) for name in packages], set(), set()
    while waiting:
        wanted = waiting.pop()
        package = metadata.distribution(wanted.name)
        for extra in {"", *wanted.extras}:
            if (package.name, extra) in seen:
                continue
            seen.add((package.name, extra))
            files |= {Path(str(file.locate())) for file in package.files or []}
            for needed in map(Requirement, package.requires or []):
                if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                    waiting.append(needed)
    return sum(file.stat().st_size for file in files if file.is_file())


def model_bytes(model: str) -> int:
    """The size of a folder, or of an installed pipeline."""
    if not Path(model).exists():
        return sum(file.size or 0 for file in metadata.files(model) or [])
    return sum(file.stat().st_size for file in Path(model).rglob("*") if file.is_file())


def main() -> None:
    """Say when the first answer is there, and then measure."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    job = json.load(sys.stdin)
    read = load(job)
    read(["Nina Castillo moved to Copenhagen."], 1)
    print(READY, flush=True)
    answer = throughput(read, job) if "batch_sizes" in job else latency(read, job)
    answer["peak_bytes"] = peak_bytes()
    answer["installed_bytes"] = installed_bytes(job.get("packages", []))
    answer["model_bytes"] = model_bytes(job["model"])
    answer["has_torch"] = importlib.util.find_spec("torch") is not None
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
