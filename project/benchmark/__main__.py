"""The cases. Each prints one row for Flair, and one for each precision of ours."""

import contextlib
import io
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spacy
import torch
import typer

from spacy_ctxemb.interop.elmo import import_elmo
from spacy_ctxemb.interop.flair_lm import import_flair
from spacy_ctxemb.nn.devices import select_device, torch_device
from spacy_ctxemb.pretraining.flair import pretrain_flair

from . import flair_side, our_side
from .measure import (
    Runner,
    Sample,
    Supply,
    characters,
    compare_batches,
    compare_calls,
    matrix_rate,
    seconds,
)
from .plain_elmo import PUBLISHED_FILTERS, PlainElmo, write_random_elmo
from .sizes import BATCH, CHARACTER_WIDTH

CASES = (
    "embed1024",
    "embed2048",
    "tagger",
    "workers",
    "training",
    "pretraining",
    "bundled",
    "elmo",
)


@dataclass
class Bench:
    """The benchmark's settings and shared materials. Each of `CASES` is one of its methods."""

    text: Path
    folder: Path
    rounds: int
    sentences: int
    precisions: list[str]
    spacy_ner: str | None
    gpu_id: int

    def __post_init__(self) -> None:
        self.supply = Supply(self.text)
        self.words = sorted({word for sample in self.supply.take(1000) for word in sample.words})
        self._lms: dict[int, tuple[list[Path], str]] = {}

    def lms(self, hidden: int) -> tuple[list[Path], str]:
        """Flair's two files, and the checkpoint imported from them."""
        if hidden not in self._lms:
            files = flair_side.save_random_lms(self.folder, hidden)
            import_flair(files, self.folder / f"lm-{hidden}")
            self._lms[hidden] = files, str(self.folder / f"lm-{hidden}")
        return self._lms[hidden]

    def _embed(self, hidden: int) -> dict[str, Runner]:
        files, source = self.lms(hidden)
        runners = {"Flair": flair_side.embedder(files)}
        for precision in self.precisions:
            nlp = our_side.make_embedder(source, precision)
            runners[precision] = our_side.running(nlp, raw=False)
        print(f"Embedding, hidden {hidden}, {self.sentences} sentences")
        compare_batches(
            runners, self.supply, rounds=self.rounds, size=self.sentences, hidden=hidden
        )
        return runners

    def embed1024(self) -> None:
        """Embed batches with LMs of hidden size 1024."""
        self._embed(1024)

    def embed2048(self) -> None:
        """The same at Flair's published size, and with one sentence in each call."""
        runners = self._embed(2048)
        print("Embedding, hidden 2048, one sentence per call")
        compare_calls(runners, self.supply, calls=15 * self.rounds)

    def tagger(self) -> None:
        """Run whole taggers in batches, call by call, and with four callers."""
        files, source = self.lms(2048)
        theirs = flair_side.make_tagger(files, self.words)
        ours = {p: our_side.make_tagger(source, p, 2048, self.words) for p in self.precisions}
        if self.spacy_ner:
            ours["spaCy"] = spacy.load(self.spacy_ner, enable=["ner"])

        def runners(raw: bool) -> dict[str, Runner]:
            others = {name: our_side.running(nlp, raw=raw) for name, nlp in ours.items()}
            return {"Flair": flair_side.tagging(theirs, raw=raw), **others}

        print(f"Whole tagger, hidden 2048, {self.sentences} sentences")
        compare_batches(
            runners(False), self.supply, rounds=self.rounds, size=self.sentences, hidden=2048
        )
        print("Whole tagger, one raw sentence per call")
        compare_calls(runners(True), self.supply, calls=20 * self.rounds)
        print("Whole tagger, four callers at once")
        requests = [[sample] for sample in self.supply.take(12 * self.rounds)]
        for name, runner in runners(True).items():
            with ThreadPoolExecutor(4) as callers:
                calls = [partial(runner, request) for request in requests]
                waits: list[float] = []
                total = seconds(lambda: waits.extend(callers.map(seconds, calls)))  # noqa: B023
            median, slow = 1000 * np.percentile(waits, [50, 95])
            print(
                f"  {name:14} median {median:7.1f} ms, 95th percentile {slow:7.1f} ms, "
                f"{len(requests) / total:.1f} calls/s"
            )

    def workers(self) -> None:
        """Start each tagger in a new process, for its start-up time and memory."""
        files, source = self.lms(2048)
        flair_side.make_tagger(files, self.words).save(self.folder / "tagger.pt")
        our_side.make_tagger(source, "float32", 2048, self.words).to_disk(self.folder / "tagger")
        print("Whole tagger in a fresh process", flush=True)
        for system in ("Flair", *self.precisions):
            model = self.folder / ("tagger.pt" if system == "Flair" else "tagger")
            command = [sys.executable, "-m", f"{__package__}.worker", system, model, self.text]
            subprocess.run(list(map(str, command)), check=True)

    def training(self) -> None:
        """Train the same tagger on both sides."""
        (files, source), samples = self.lms(1024), self.supply.take(160 * self.rounds)
        theirs = flair_side.make_tagger(files, self.words)
        ours = our_side.make_tagger(source, "float32", 1024, self.words)
        _print_pair(
            f"Training the 1024 tagger on {len(samples)} sentences for five epochs",
            partial(flair_side.train_tagger, theirs, samples, 5, self.folder / "trained"),
            partial(our_side.train_tagger, ours, samples, 5),
        )

    def pretraining(self) -> None:
        """Pretrain the same LM on both sides."""
        folder, hidden, rows, length = self.folder / "text", 1024, 100, 50
        (folder / "train").mkdir(parents=True)
        train, valid, samples = (
            folder / "train" / "a.txt",
            folder / "valid.txt",
            self.supply.take(600 * self.rounds),
        )
        train.write_text("\n".join(" ".join(sample.words) for sample in samples), "utf-8")
        for path in (valid, folder / "test.txt"):
            path.write_text("A short held-out line .\n" * 10)
        sizes = {"hidden_size": hidden, "embedding_size": CHARACTER_WIDTH, "batch_size": rows}
        settings: dict[str, Any] = {
            **sizes,
            "sequence_length": length,
            "epochs": 1,
            "tokenize": False,
            "gpu_id": self.gpu_id,
            "mixed_precision": self.gpu_id >= 0,
        }
        _print_pair(
            f"Pretraining both directions, hidden {hidden}, batches of {rows} x {length}, "
            f"{characters(samples):,} characters",
            partial(flair_side.pretrain, folder, hidden, rows, length),
            partial(pretrain_flair, [train], folder / "ours", valid=valid, **settings),
        )

    def elmo(self) -> None:
        """Embed with ELMo, beside a plain implementation."""
        files = write_random_elmo(self.folder, 1024, 128, PUBLISHED_FILTERS, highways=1)
        import_elmo(*files, self.folder / "elmo")
        plain = PlainElmo(*files)

        def padded(samples: Sequence[Sample]) -> list[Any]:
            words = sorted((sample.words for sample in samples), key=len)
            return [plain(words[start : start + BATCH]) for start in range(0, len(words), BATCH)]

        runners: dict[str, Runner] = {"plain": padded}
        for precision in self.precisions:
            nlp = our_side.make_embedder(str(self.folder / "elmo"), precision, "Elmo")
            runners[precision] = our_side.running(nlp, raw=False)
        print(f"ELMo 1024/128, {self.sentences} sentences")
        compare_batches(runners, self.supply, rounds=self.rounds, size=self.sentences, hidden=None)

    def bundled(self) -> None:
        """Embed with `en-small` in each precision."""
        print("en-small alone")
        samples, exact = self.supply.take(10 * self.sentences), None
        for precision in self.precisions:
            run = our_side.running(our_side.make_embedder("en-small", precision), raw=False)
            vectors = np.concatenate([doc._.ctxemb for doc, _ in run(samples[: self.sentences])])
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            exact = vectors if exact is None else exact
            parts = [
                samples[start : start + self.sentences]
                for start in range(0, len(samples), self.sentences)
            ]
            tenth = np.mean([seconds(partial(run, part)) for part in parts])
            whole = seconds(partial(run, samples))
            print(
                f"  {precision:14} {sum(len(s.words) for s in samples) / whole:7,.0f} words/s; "
                f"ten times the text takes {whole / tenth:.1f} times as long; "
                f"mean cosine to {self.precisions[0]} {(vectors * exact).sum(axis=1).mean():.5f}"
            )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def _print_pair(title: str, theirs: partial[Any], ours: partial[Any]) -> None:
    with _quiet():
        reference, own = seconds(theirs), seconds(ours)
    print(
        f"{title}\n  Flair {reference:.1f} s, ours {own:.1f} s: {reference / own:.2f}x", flush=True
    )


def main(
    text: Path = typer.Argument(help="A CoNLL-U file, such as the EWT training set."),
    cases: str = ",".join(CASES),
    rounds: int = 2,
    sentences: int = 256,
    gpu_id: int = -1,
    precisions: str = "float32,float16,int8",
    spacy_ner: str | None = typer.Option(
        None, help="A pipeline whose NER runs beside the taggers."
    ),
) -> None:
    """Run the chosen cases, and print each one's ratios."""
    if unknown := set(cases.split(",")) - set(CASES):
        raise typer.BadParameter(f"Unknown cases {sorted(unknown)}. Known: {', '.join(CASES)}.")
    select_device(gpu_id)
    flair_side.use_device(torch_device(gpu_id))
    print(f"{torch.get_num_threads()} threads, matrix rate {matrix_rate() / 1e9:.0f} GFLOP/s")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(
            text, Path(folder), rounds, sentences, precisions.split(","), spacy_ner, gpu_id
        )
        for case in cases.split(","):
            getattr(bench, case)()


typer.run(main)
