"""Cutting a corpus into shards, and annotating one shard on a worker."""

import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice, product
from pathlib import Path
from typing import Any

import srsly
from spacy.language import Language
from spacy.tokens import Doc, DocBin

from ..corpora.origin import Origin, tokenize
from ..corpora.sources.json_files import has_jsonl_suffix, parse_record
from ..errors import CtxembError
from ..io.files import MAX_LINE, check_is_text, open_text
from ..pipeline.switches import check_reads_single_texts, set_precision
from ..text.languages import load_pipeline

# A shard also ends at this many characters, so that long records do not fill a worker's memory.
_SHARD_CHARACTERS = 2_000_000
_PROBE = "A plain sentence."
_in_use = threading.Lock()


@dataclass(frozen=True)
class Job:
    """What a worker needs to know besides the text.

    version: changes when the pipeline's files do, so that no worker keeps an old copy.
    """

    pipeline: str
    version: str
    format: str
    precision: str | None
    gpu_id: int


@dataclass(frozen=True)
class Shard:
    """A run of one file's lines, with their numbers. None stands for a line that is too long."""

    name: str
    path: Path
    lines: list[tuple[int, str | None]]


@dataclass(frozen=True)
class Annotated:
    """A shard's output file, its number of Docs, and a message for each bad record."""

    content: bytes
    documents: int
    faults: list[str]


def cut_shards(files: Sequence[Path], size: int, encoding: str) -> Iterator[Shard]:
    """Cut files into shards of at most `size` lines. The same files give the same shards."""
    for index, path in enumerate(files):
        lines = _lines(path, encoding)
        for part in count():
            taken, characters = [], 0
            for number, line in islice(lines, size):
                taken.append((number, line))
                if (characters := characters + len(line or "")) >= _SHARD_CHARACTERS:
                    break
            if not taken:
                break
            yield Shard(f"{index:05}-{part:06}-{path.name.split('.')[0][:100]}", path, taken)


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, str | None]]:
    """The lines that are not blank. One that is too long is read past, and fails only itself."""
    with open_text(path, encoding) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE), ""), start=1):
            if len(line) == MAX_LINE and not line.endswith("\n"):
                while line and not line.endswith("\n"):
                    line = stream.readline(MAX_LINE)
                yield number, None
            elif line.strip():
                yield number, line.removesuffix("\n").removeprefix("\ufeff")


def annotate_shard(job: Job, shard: Shard) -> Annotated:
    """Run the job's pipeline on a shard. A bad record is reported, and costs only itself."""
    if job.gpu_id >= 0:
        from ..nn.devices import select_device  # It needs torch.

        select_device(job.gpu_id)  # Thinc keeps this for each thread, so it is chosen every time.
    # A memory zone covers the whole pipeline, so a process works on one shard at a time.
    with _in_use, (nlp := _pipeline(job)).memory_zone():
        faults: dict[int, str] = {}
        docs = _process(nlp, shard, faults)
        if job.format == "spacy":
            content = DocBin(docs=docs, store_user_data=True).to_bytes()
        else:
            content = "".join(json.dumps(_as_json(nlp, doc)) + "\n" for doc in docs).encode()
    return Annotated(content, len(docs), [faults[line] for line in sorted(faults)])


@lru_cache(maxsize=1)
def _pipeline(job: Job) -> Language:
    nlp = load_pipeline(job.pipeline)
    if job.precision:
        set_precision(nlp, job.precision)
    check_reads_single_texts(nlp, "annotate")
    nlp(_PROBE)  # A first call builds what must outlive a memory zone.
    return nlp


def _process(nlp: Language, shard: Shard, faults: dict[int, str]) -> list[Doc]:
    def fresh_docs() -> Iterator[Doc]:
        for number, line in shard.lines:
            try:
                yield _make_doc(nlp, shard.path, number, line)
            except CtxembError as error:
                faults[number] = str(error)

    try:
        return list(nlp.pipe(fresh_docs()))
    except Exception:  # Any component may fail on any text, so find out which text it was.
        docs = []
    for doc in fresh_docs():
        number = doc.user_data["source"]["line"]
        try:
            docs.append(nlp(doc))
        except Exception as error:
            # torch's error for a full GPU is known by name, since torch may not be installed.
            if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
                raise
            nlp(_PROBE)  # If this fails too, the worker is at fault, and the shard is not written.
            faults[number] = f"{shard.path}, line {number}: the pipeline failed: {error!r:.300}"
    return docs


def _make_doc(nlp: Language, path: Path, number: int, line: str | None) -> Doc:
    if line is None:
        raise CtxembError.at(path, number, f"longer than {MAX_LINE:,} characters.")
    check_is_text(path, number, line)
    text, fields = line, {}
    if has_jsonl_suffix(path):
        text = parse_record(path, number, line).text
        fields = {
            name: value
            for name, value in json.loads(line).items()
            if (name.lower(), value) != ("text", text)
        }
    doc = tokenize(nlp, text, Origin(str(path), number))
    try:
        if fields:
            srsly.msgpack_dumps(fields)
    except (ValueError, OverflowError) as error:
        raise CtxembError.at(path, number, f"a field cannot be stored ({error}).") from error
    doc.user_data.update(source={"file": str(path), "line": number}, meta=fields)
    return doc


def _as_json(nlp: Language, doc: Doc) -> dict[str, Any]:
    record = doc.to_json()
    attrs = [attr for _, pipe in nlp.pipeline if (attr := getattr(pipe, "score_attr", None))]
    groups = [(record["spans"][key], group) for key, group in doc.spans.items()]
    for entries, spans in [(record.get("ents", ()), doc.ents), *groups]:
        for (entry, span), attr in product(zip(entries, spans, strict=True), attrs):
            if (score := span._.get(attr)) is not None:
                entry["score"] = score
    return {**record, "meta": doc.user_data["meta"], "source": doc.user_data["source"]}
