"""`ctxemb suggest` as a function: which raw texts are most worth labelling next."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from spacy.language import Language
from spacy.training.batchers import minibatch_by_words

from ..corpora.options import ReadOptions
from ..corpora.origin import Origin, tokenize
from ..corpora.reader import read_docs
from ..corpora.sources.json_files import has_jsonl_suffix, read_records
from ..corpora.text import check_is_prose
from ..errors import CtxembError, check_choice, check_sizes, warn
from ..io.atomic import write_atomically
from ..io.files import DEFAULT_ENCODING, list_files, read_lines
from ..io.outputs import check_file_output
from ..io.patterns import Patterns
from ..io.terminal import progress_bar
from ..pipeline.word_lists import compile_patterns
from ..tasks.answers import text_key
from ..text.languages import blank_pipeline, load_pipeline
from .distill.teacher import is_pipeline
from .labels.labelling_tools import WRITERS, Suggestion, Suggestions
from .labels.uncertainty import (
    Guesser,
    guesser_of_pipeline,
    guesser_of_teacher,
    guesser_of_word_list,
)
from .labels.varied_texts import VariedTexts, weighted_words
from .raw_text import check_is_no_table

# Choosing takes time in the square of this number, and nobody labels more in one round.
MOST_SUGGESTIONS = 10_000
_BATCH_CHARACTERS = 40_000


class _Line(NamedTuple):
    text: str
    origin: Origin


def suggest(
    pipeline: Language | Patterns,
    texts: str | Path | Iterable[str | Path],
    *,
    output: str | Path | None = None,
    top: int = 100,
    format: str = "prodigy",
    component: str | None = None,
    exclude: Sequence[str | Path] = (),
    gpu_id: int = -1,
    encoding: str = DEFAULT_ENCODING,
    force: bool = False,
    lang: str | None = None,
) -> Suggestions:
    """Choose the `top` texts that the pipeline is least sure of, and that are unlike each other.

    pipeline: a spaCy pipeline, a Hugging Face tagger or classifier, or a word list.
    texts: a file or folder, or any number of texts (as `str`) and files (as `Path`). A file has a
        text in each line, or in each JSONL record. They are read once, in bounded memory.
    output: a file to write them to, with the predictions, in the `format` of a labelling tool.
    exclude: labelled files, whose texts are not suggested again.
    lang: the language of the texts, for a word list or a Hugging Face model. By default English.
    """
    check_choice("--format", format, WRITERS)
    check_sizes(top=top)
    if top > MOST_SUGGESTIONS:
        raise CtxembError(f"--top can be at most {MOST_SUGGESTIONS:,}. Label in several rounds.")
    texts = [Path(texts)] if isinstance(texts, str | Path) else texts
    # An iterator can be read only once, so its files are checked when their turn comes.
    paths = [t for t in texts if isinstance(t, Path)] if isinstance(texts, Sequence) else []
    for path in paths:
        _text_files(path, encoding)
    if output is not None:
        folder = Path(pipeline) if isinstance(pipeline, str | PathLike) else None
        check_file_output(output := Path(output), force=force, inputs=[folder, *paths, *exclude])
        if format == "label-studio" and output.suffix.lower() != ".json":
            warn(f"Label Studio imports tasks only from a file named .json, so rename {output}.")
    if gpu_id >= 0:
        from ..nn.devices import select_device  # It needs torch.

        select_device(gpu_id)
    guesser = _load_guesser(pipeline, component, lang, gpu_id, encoding)
    nlp = guesser.nlp
    options = ReadOptions(guesser.task, encoding=encoding, split_documents=True)
    known = {text_key(doc.text) for path in exclude for doc in read_docs(Path(path), nlp, options)}
    suggestions = _choose(guesser, _lines(texts, encoding), top, known)
    if output is not None:
        write_atomically(output, WRITERS[format](suggestions).encode())
    return suggestions


def _load_guesser(
    given: Language | Patterns, component: str | None, lang: str | None, gpu_id: int, encoding: str
) -> Guesser:
    is_name = isinstance(given, str | PathLike) and not Path(given).is_file()
    if is_name and is_pipeline(str(given)):
        given = load_pipeline(str(given))
    if isinstance(given, Language):
        if lang not in (None, given.lang):
            raise CtxembError(f"The pipeline is for {given.lang}, so leave out --lang.")
        return guesser_of_pipeline(given, component)
    if component is not None:
        raise CtxembError("--component is only for a spaCy pipeline.")
    if is_name:
        # Only this kind of guesser needs torch.
        from .distill.hugging_face import teacher_from_hub

        return guesser_of_teacher(teacher_from_hub(str(given), lang or "en", None, gpu_id))
    nlp = blank_pipeline(lang or "en")
    return guesser_of_word_list(nlp, compile_patterns(nlp, given, encoding))


def _choose(guesser: Guesser, lines: Iterable[_Line], top: int, known: set[str]) -> Suggestions:
    nlp, read, labels = guesser.nlp, 0, dict.fromkeys(guesser.labels)
    kept = VariedTexts[Suggestion](top)
    guesser([nlp.make_doc("A first call builds what must outlive a memory zone.")])
    shown = progress_bar("Reading", lines, unit=" texts")
    new = (line for line in shown if text_key(line.text) not in known)
    for batch in minibatch_by_words(new, _BATCH_CHARACTERS, get_length=lambda line: len(line.text)):
        read += len(batch)
        # Without a memory zone, the vocabulary would keep every word of the stream.
        with nlp.memory_zone():
            guesses = guesser([tokenize(nlp, *line) for line in batch])
            for line, guess in zip(batch, guesses, strict=True):
                labels |= dict.fromkeys(mark.label for mark in guess.marks)
                tokens = [(token.idx, token.idx + len(token)) for token in guess.doc]
                source = f"{line.origin.path}:{line.origin.line}"
                item = Suggestion(guess.doc.text, tokens, guess.marks, guess.uncertainty, source)
                kept.add(text_key(line.text), item, guess.uncertainty, weighted_words(guess.doc))
    if not read:
        left_out = " that is not excluded" if known else ""
        raise CtxembError(f"There is no text to choose from{left_out}.")
    if not labels:
        raise CtxembError(f"{guesser.name} gives these texts no entities, tags or classes.")
    facts = guesser.name, guesser.task, tuple(labels), guesser.multilabel
    return Suggestions(kept.best(), *facts, read)


def _lines(texts: Iterable[str | Path], encoding: str) -> Iterator[_Line]:
    """The texts that are not blank, as they are written."""
    for number, each in enumerate(texts, start=1):
        lines: Iterable[_Line]
        if isinstance(each, Path):
            lines = (line for file in _text_files(each, encoding) for line in _read(file, encoding))
        elif isinstance(each, str):
            lines = [_Line(each, Origin("texts", number))]
        else:
            raise CtxembError(f"Text {number} is a {type(each).__name__}, not a str or a Path.")
        yield from (line for line in lines if line.text.strip())


def _text_files(path: Path, encoding: str) -> list[Path]:
    for file in (files := list_files(path)):
        check_is_no_table(file)
        check_is_prose(file, encoding)
    return files


def _read(file: Path, encoding: str) -> Iterator[_Line]:
    if has_jsonl_suffix(file):
        return (_Line(record.text, record.origin) for record in read_records(file, encoding))
    return (_Line(text, Origin(str(file), n)) for n, text in read_lines(file, encoding))
