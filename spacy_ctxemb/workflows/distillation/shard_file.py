"""One shard on disk: a `DocBin` of labelled Docs, and the teacher's tag probabilities for them.

The probabilities are one array for the whole shard, because a `DocBin` takes milliseconds for the
user data of each Doc.
"""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import srsly
from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab

from ...errors import CtxembError
from ...io.atomic import write_atomically
from ...pipeline.soft_tags import get_soft_tags, set_soft_tags

# `spacy package` leaves out files that begin with a dot, and so never ships the raw text.
SHARD_NAME = ".{}.shard"


def write_shard(
    file: Path, docs: Sequence[Doc], attributes: Sequence[str], labels: list[str]
) -> None:
    """Store the Docs' words, their `cats`, these token attributes and any soft tags."""
    content: dict[str, object] = {
        "docs": DocBin(["ORTH", *attributes], docs=docs).to_bytes(),
        "labels": labels,
    }
    if soft := [each for doc in docs if (each := get_soft_tags(doc))]:
        probabilities = np.concatenate([each.probabilities for each in soft])
        content |= {"tags": list(soft[0].tags), "probabilities": probabilities}
    write_atomically(file, srsly.msgpack_dumps(content))


def read_shard(file: Path, vocab: Vocab) -> list[Doc]:
    """The Docs that `write_shard` stored."""
    with _reading(file):
        content = srsly.msgpack_loads(file.read_bytes())
        docs = list(DocBin().from_bytes(content["docs"]).get_docs(vocab))
        if "tags" in content:
            parts = np.split(content["probabilities"], np.cumsum([len(doc) for doc in docs])[:-1])
            for doc, probabilities in zip(docs, parts, strict=True):
                set_soft_tags(doc, content["tags"], probabilities)
    return docs


def survey_shard(file: Path) -> tuple[list[int], list[str]]:
    """The lengths of a shard's Docs and the labels in them, without building the Docs."""
    with _reading(file):
        content = srsly.msgpack_loads(file.read_bytes())
        return list(map(len, DocBin().from_bytes(content["docs"]).tokens)), content["labels"]


def read_annotated(file: Path, vocab: Vocab) -> list[Doc]:
    """The Docs of a `.spacy` or JSONL file that `ctxemb annotate` wrote."""
    with _reading(file):
        if file.suffix == ".jsonl":
            return [Doc(vocab).from_json(record) for record in srsly.read_jsonl(file)]
        return list(DocBin().from_disk(file).get_docs(vocab))


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, IndexError, zlib.error) as error:
        raise CtxembError(f"{file} is damaged. Delete it, and run again with --resume.") from error
