"""Importing Flair's character language models. This is `ctxemb import flair`."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import CtxembError
from ..nn.embed.flair import CharLM
from .flair_file import LM_KINDS, convert_lm, read_flair_file, tagger_embeddings
from .flair_names import FLAIR_NAMES
from .sources import Source, foreign_file, locate
from .torch_file import load_tensors
from .weights import Directed, import_char_lms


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
        if "embeddings" not in saved:
            # Flair, too, knows that these models read lower case only by their address.
            is_lower = "/clef-hipe-2020/" in str(source)
            return [convert_lm(saved, load_tensors(saved["state_dict"]), lower=is_lower)]
        if not (found := [each for each in tagger_embeddings(saved) if each.kind in LM_KINDS]):
            raise CtxembError("this tagger has no FlairEmbeddings.")
        return [embedding.unpooled().language_model() for embedding in found]
