"""Getting a pipeline by its language or name, and warning of a model for another language."""

from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language

from ..errors import CtxembError, warn


def blank_pipeline(lang: str) -> Language:
    """`spacy.blank`, with an error that the command line can show."""
    try:
        return spacy.blank(lang)
    except ImportError as error:
        raise CtxembError(
            f"spaCy cannot make a pipeline for --lang {lang}. Give a code such as en or de, or "
            f"xx for any language. ({error})"
        ) from error


def load_pipeline(name: str | Path, **options: Any) -> Language:
    """`spacy.load`, with an error that the command line can show."""
    if (best := Path(name) / "model-best").is_dir() and not (Path(name) / "meta.json").exists():
        raise CtxembError(f"{name} is the folder of a training run. Its pipeline is {best}.")
    if Path(name).is_file():
        raise CtxembError(f"{name} is a file, where a pipeline's folder or name is needed.")
    try:
        return spacy.load(name, **options)
    except Exception as error:  # Each component has its own ways to fail on a damaged file.
        raise CtxembError(f"Cannot load the pipeline {name}: {error}") from error


def warn_of_other_language(source: str, model_lang: str | None, pipeline_lang: str) -> None:
    """Warn if a language model and a pipeline are each for one language, and not the same."""
    if model_lang and pipeline_lang and "xx" != model_lang != pipeline_lang != "xx":
        warn(
            f"The language model {source} is for '{model_lang}', and the pipeline is for "
            f"'{pipeline_lang}'. Download one of Stanza's, or make one, with\n"
            f"    ctxemb import stanza --lang {pipeline_lang} --output lm-{pipeline_lang}\n"
            f"    ctxemb pretrain flair TEXT --lang {pipeline_lang} --output lm-{pipeline_lang}\n"
            f"and train with --paths.lm lm-{pipeline_lang}. `ctxemb init-config --lm stanza` "
            "does the first for you."
        )
