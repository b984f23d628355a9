"""Running a pipeline over a large corpus with Dask. This is `ctxemb annotate`.

This process reads the input and writes the output. The workers need only the pipeline.
"""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import spacy

from ..errors import CtxembError, check_choice, check_sizes
from ..io.atomic import write_atomically
from ..io.checkpoint import check_pipeline_files
from ..io.extras import import_extra
from ..io.files import DEFAULT_ENCODING, list_files
from ..io.folders import files_matching
from ..io.outputs import OutputKind, claim_workplace
from ..io.terminal import printable, progress_bar, say
from ..layers.options import check_precision
from ..predict.threads import usable_cores
from .shards import Job, Shard, annotate_shard, cut_shards

_JOB_FILE = ".job.json"
_QUEUED_PER_WORKER = 2
_SHARD_NAME = f"{'[0-9]' * 5}-{'[0-9]' * 6}-*"
_SHARD_FILES = [f"{_SHARD_NAME}.{suffix}" for suffix in ("spacy", "jsonl", "errors.txt")]
_OUTPUT = OutputKind(
    "ctxemb annotate",
    lambda folder: (
        files_matching(folder, _JOB_FILE, *_SHARD_FILES) if (folder / _JOB_FILE).is_file() else []
    ),
)


@dataclass
class Totals:
    """What a run did.

    skipped: the shards that an earlier run wrote.
    failed: the shards that no worker could finish.
    """

    shards: int = 0
    skipped: int = 0
    failed: int = 0
    documents: int = 0
    bad_records: int = 0


def annotate(
    pipeline: str | Path,
    inputs: Sequence[str | Path],
    output: str | Path,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    format: str = "spacy",
    shard_size: int = 1000,
    precision: str | None = None,
    gpu_id: int = -1,
    encoding: str = DEFAULT_ENCODING,
    force: bool = False,
) -> Totals:
    """Annotate each line of text, or each JSONL record. A rerun skips the shards that are done.

    scheduler: the address of a running cluster. Without it, `workers` processes start here.
    """
    check_choice("--format", format, ("spacy", "jsonl"))
    check_sizes(**{"--workers": workers, "--shard-size": shard_size})
    check_precision(precision or "float32")
    output, files = Path(output), [file for path in inputs for file in list_files(Path(path))]
    job = Job(*_identify(pipeline), format, precision, gpu_id)
    listing = [[str(file.resolve()), file.stat().st_size, file.stat().st_mtime] for file in files]
    plan = {**asdict(job), "gpu_id": None, "shard_size": shard_size, "encoding": encoding}
    content = json.dumps({**plan, "inputs": listing}, indent=1).encode()
    with claim_workplace(
        output, _OUTPUT, force=force, resume=True, inputs=[*inputs, pipeline], anew=force
    ) as work:
        is_resumed = bool(files_matching(work.path, *_SHARD_FILES)) and not force
        if is_resumed and (work.path / _JOB_FILE).read_bytes() != content:
            raise CtxembError(
                f"{work.path} is from another pipeline, input or setting. Choose another --output, "
                "or pass --force to start it anew."
            )
        with _client(scheduler, workers or (1 if gpu_id >= 0 else None)) as client:
            if work.replaces:
                # A pipeline that does not load should leave no folder behind.
                client.submit(annotate_shard, job, Shard("empty", Path(), []), pure=False).result()
                say(work.notice)
            if not is_resumed:
                with work.replace() as draft:
                    (draft / _JOB_FILE).write_bytes(content)
            totals = _run(client, job, cut_shards(files, shard_size, encoding), work.path)
        if totals.failed:
            raise CtxembError(
                f"{totals.failed} shards failed, as said above. Run again, without --force, to "
                "retry them."
            )
        if totals.bad_records and not (totals.documents or totals.skipped):
            raise CtxembError(
                "No record could be annotated. Mend the cause above, and pass --force."
            )
        work.finish()
    return totals


def _identify(pipeline: str | Path) -> tuple[str, str]:
    """A name by which workers can load the pipeline, and its version or its files' digest."""
    if not (path := Path(pipeline)).exists():
        if not spacy.util.is_package(str(pipeline)):
            raise CtxembError(f"{pipeline} is neither a folder nor an installed pipeline.")
        return str(pipeline), str(spacy.util.get_package_version(str(pipeline)))
    check_pipeline_files(path)
    digest = hashlib.sha256()
    for file in list_files(path):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return str(path.resolve()), digest.hexdigest()


@contextmanager
def _client(scheduler: str | None, workers: int | None) -> Iterator[Any]:
    dask = import_extra("distributed", "dask")
    with ExitStack() as stack:
        address = scheduler or stack.enter_context(
            dask.LocalCluster(
                n_workers=workers or usable_cores(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = stack.enter_context(dask.Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise CtxembError(f"Cannot reach the scheduler {scheduler}: {error}") from error
        yield client


def _run(client: Any, job: Job, shards: Iterator[Shard], output: Path) -> Totals:
    """Keep a few shards queued for each worker, and write each result as it arrives."""
    dask = import_extra("distributed", "dask")
    running, places = dask.as_completed(loop=client.loop), dict[str, tuple[str, str]]()
    totals = Totals()

    def pending() -> Iterator[Shard]:
        for shard in shards:
            if (output / f"{shard.name}.{job.format}").exists():
                totals.skipped += 1
            else:
                yield shard

    def top_up() -> None:
        wanted = _QUEUED_PER_WORKER * max(1, len(client.nthreads())) - len(places)
        for shard in islice(pending(), max(wanted, 0)):
            future = client.submit(annotate_shard, job, shard, pure=False)
            places[future.key] = shard.name, f"{shard.path}, from line {shard.lines[0][0]}"
            running.add(future)

    top_up()
    with progress_bar("Annotating", unit=" documents") as progress:
        for future in running:
            name, place = places.pop(future.key)
            try:
                done = future.result()
            except CtxembError:
                raise
            except Exception as error:  # The worker ran out of memory, or died again and again.
                progress.write(printable(f"{place}: this shard failed: {error!r:.300}"))
                totals.failed += 1
            else:
                if done.faults:
                    progress.write(report := "\n".join(map(printable, done.faults)))
                    write_atomically(
                        output / f"{name}.errors.txt", f"{report}\n".encode(errors="replace")
                    )
                write_atomically(output / f"{name}.{job.format}", done.content)
                totals.shards += 1
                totals.documents += done.documents
                totals.bad_records += len(done.faults)
                progress.update(done.documents)
            future.release()
            top_up()
    return totals
