"""Time and memory on extreme input, and what raw text costs. The figures of docs/limits.md.

OMP_NUM_THREADS=1 python -m project.load --help
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

import spacy
import typer
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from spacy_ctxemb.corpora.options import ReadOptions
from spacy_ctxemb.corpora.reader import read_docs
from spacy_ctxemb.text.sentences import split_sentences

from .benchmark.measure import peak_megabytes

app = typer.Typer(add_completion=False)


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


@app.command()
def extremes(text: Path, tagger: str) -> None:
    """Each case runs in a process of its own. Tokenising is left out."""
    lines = text.read_text("utf-8").splitlines()
    words = [word for line in lines for word in line.split() if word.isalpha()]
    cases: dict[str, Callable[[int], list[str]]] = {
        "1,000,000 characters": lambda share: ["\n\n".join(lines)[: 1_000_000 // share]],
        "50,000-token sentence": lambda share: [" ".join(words[: 50_000 // share])],
        "100,000-character token": lambda share: ["".join(words)[: 100_000 // share]],
        "1,000 short Docs, one of 200,000 characters": lambda share: [
            *(" ".join(words[i : i + 10]) for i in range(0, 10_000 // share, 10)),
            "\n\n".join(lines)[: 200_000 // share],
        ],
    }
    (embedder := spacy.blank("en")).add_pipe("ctxemb")
    for name, nlp in {"ctxemb": embedder, "tagger": spacy.load(tagger)}.items():
        for case, make in cases.items():
            for share in (10, 1):
                if not (pid := os.fork()):
                    print(f"{name}, {case}, 1/{share}: {_measure(nlp, make(share))}", flush=True)
                    os._exit(0)
                os.waitpid(pid, 0)


@app.command()
def long_doc(text: Path, pipeline: str, tokens: int = 100_000) -> None:
    """Any pipeline on one Doc of a tenth of `tokens`, and then on one of all of them."""
    nlp = spacy.load(pipeline)
    doc = nlp.make_doc(text.read_text("utf-8")[: nlp.max_length])
    for part in (doc[: tokens // 10], doc[:tokens]):
        cost = _measure(nlp, [part.text])
        print(f"{len(part):,} tokens: {cost}, {peak_megabytes():.0f} MB in all", flush=True)


def _measure(nlp: Language, texts: list[str]) -> str:
    docs = list(map(nlp.make_doc, texts))
    nlp("The weights are packed first.")
    Path("/proc/self/clear_refs").write_text("5")
    before, began = _resident_megabytes(), time.process_time()
    docs = list(nlp.pipe(docs))
    seconds, grown = time.process_time() - began, peak_megabytes() - before
    returned = (
        sum(doc._.ctxemb.nbytes for doc in docs if getattr(doc._, "ctxemb", None) is not None)
        / 2**20
    )
    return f"{seconds:.1f} s, {grown - returned:.0f} MB beyond the {returned:.0f} MB returned"


@app.command()
def flat(tagger: str, count: int = 200_000) -> None:
    """Resident memory over many distinct Docs, in memory zones."""
    nlp = spacy.load(tagger)
    nlp.add_pipe("ctxemb")
    for start in range(0, count, 2000):
        with nlp.memory_zone():
            for _ in nlp.pipe(f"a {n:x}" for n in range(start, start + 2000)):
                pass
        if (start + 2000) % (count // 5) == 0 or not start:
            print(f"{start + 2000:,} Docs: {_resident_megabytes():.0f} MB", flush=True)


def _running_text(nlp: Language, data: Path) -> list[Doc]:
    """Twenty sentences to a Doc, with the spaces that people type around punctuation."""
    docs = list(read_docs(data, nlp, ReadOptions("ner", split_documents=True)))
    joined = [Doc.from_docs(docs[start : start + 20]) for start in range(0, len(docs), 20)]
    for number, doc in enumerate(joined):
        words = [token.text for token in doc]
        following = zip(words, [*words[1:], "."], strict=True)
        spaces = [a != "(" and b not in (*".,:;!?)", "'s", "n't") for a, b in following]
        joined[number] = Doc(
            nlp.vocab, words, spaces, ents=[f"{t.ent_iob_}-{t.ent_type_}".strip("-") for t in doc]
        )
    return joined


@app.command()
def raw_text(data: Path, lang: str = "en", tagger: str | None = None) -> None:
    """The gold spans that the splitter cuts, and a tagger's F1 as less of the file is given."""
    nlp = spacy.load(tagger) if tagger else spacy.blank(lang)
    references, cut, total = _running_text(nlp, data), 0, 0
    for reference in references:
        doc = nlp.make_doc(reference.text)
        starts = [doc[start].idx for start in split_sentences(doc)]
        cut += sum(any(e.start_char < s < e.end_char for s in starts) for e in reference.ents)
        total += len(reference.ents)
    print(f"{data}: {cut} of {total} spans cut ({cut / total:.3%})")
    if tagger:
        given = [
            Doc(nlp.vocab, [t.text for t in d], [bool(t.whitespace_) for t in d])
            for d in references
        ]
        for name, docs in {
            "gold tokens": given,
            "raw text": [nlp.make_doc(d.text) for d in references],
        }.items():
            scores = nlp.evaluate(list(map(Example, docs, references)))
            print(f"  {name}: F1 {100 * scores['ents_f']:.2f}")


if __name__ == "__main__":
    app()
