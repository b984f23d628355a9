"""`ctxemb convert` as a function."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from spacy.tokens import DocBin

from ..errors import CtxembError
from ..files import DEFAULT_ENCODING, check_output, write_atomically
from ..languages import blank_pipeline
from .reader import read_docs


@dataclass
class Summary:
    documents: int = 0
    sentences: int = 0
    tokens: int = 0
    labels: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        totals = (
            f"{self.documents:,} documents, {self.sentences:,} sentences, {self.tokens:,} tokens"
        )
        return "\n".join([totals, *(f"{n:>9,}  {label}" for label, n in self.labels.most_common())])


def convert(
    source: str | Path,
    output: str | Path,
    *,
    task: str,
    lang: str = "en",
    column: int | None = None,
    encoding: str = DEFAULT_ENCODING,
    force: bool = False,
) -> Summary:
    """Write a column or CoNLL-U file, or a folder of them, as one `.spacy` file."""
    source, output = Path(source), Path(output)
    if output.suffix.lower() != ".spacy" or output.is_dir():
        raise CtxembError(f"The output must be a file whose name ends in .spacy, not {output}.")
    check_output(output, force=force)
    vocab, stored, summary = blank_pipeline(lang).vocab, DocBin(), Summary()
    for doc in read_docs(source, vocab, task=task, column=column, encoding=encoding):
        stored.add(doc)
        summary.documents += 1
        summary.sentences += sum(bool(token.is_sent_start) for token in doc)
        summary.tokens += len(doc)
        labels = [t.tag_ for t in doc] if task == "pos" else [e.label_ for e in doc.ents]
        summary.labels.update(filter(None, labels))
    write_atomically(output, stored.to_bytes())
    return summary
