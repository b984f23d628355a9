"""Importing Flair's character language models. This is `ctxemb import flair`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import CtxembError
from ..nn.embed.char_lm import CharLM
from .char_lms import Directed, import_char_lms
from .flair_file import convert_lm, read_flair_file, tagger_embeddings
from .flair_names import FLAIR_NAMES
from .sources import Source, foreign_file, locate
from .torch_file import load_tensors


def import_flair(
    files: Sequence[Source], output: str | Path, *, lang: str = "en", force: bool = False
) -> dict[str, CharLM]:
    """Write one checkpoint from a forward file, a backward file, both, or a tagger's file.

    files: paths, URLs, Hugging Face ids, or Flair's own names, such as `news-forward`.
    """
    sources = [locate(file, FLAIR_NAMES) for file in files]
    return import_char_lms(read_flair_lms, sources, output, lang, force)


def read_flair_lms(source: Source) -> list[Directed]:
    """The models in a file of Flair's, each with its direction."""
    with foreign_file(source, "a Flair language model or tagger") as path:
        saved = read_flair_file(path)
        if "embeddings" in saved:
            return _inside_tagger(saved)
        # Flair, too, knows that these models read lower case only by their address.
        is_lower = "/clef-hipe-2020/" in str(source)
        return [convert_lm(saved, load_tensors(saved["state_dict"]), lower=is_lower)]


def _inside_tagger(saved: dict[str, Any]) -> list[Directed]:
    found = [
        embedding.pooled() if embedding.kind == "PooledFlairEmbeddings" else embedding
        for embedding in tagger_embeddings(saved)
        if embedding.kind in ("FlairEmbeddings", "PooledFlairEmbeddings")
    ]
    if not found:
        raise CtxembError("this tagger has no FlairEmbeddings.")
    return [embedding.language_model() for embedding in found]
