"""Importing Stanza's character language models. This is `ctxemb import stanza`."""

from collections.abc import Sequence
from pathlib import Path

import torch

from ..errors import CtxembError
from ..io.folders import is_vacant
from ..nn.embed.flair import CharLM
from ..predict.flair import DIRECTIONS
from .sources import Source, foreign_file, locate
from .torch_file import as_text, load_tensors, read_torch_file
from .weights import Directed, assemble_char_lm, import_char_lms, renamed

REVISION = "v1.15.0"
_LANGUAGES_BY_DEFAULT_NAME = {
    "1billion": "en",
    "ccwiki": "ar nl",
    "conll17": "bg fa fi it ja nb sv tr uk vi",
    "gigaword": "zh-hans",
    "isra": "sd",
    "l3cube": "mr",
    "nerthus1024": "ang",
    "newswiki": "de es fr ru",
    "oscar": "af da he hi kk my pl th",
    "oscar2022": "te",
    "oscar2023": "id pt sl",
}
DEFAULT_NAMES = {
    lang: name for name, langs in _LANGUAGES_BY_DEFAULT_NAME.items() for lang in langs.split()
}
_STANZA_CODES = {"zh": "zh-hans"}
# Stanza's languages that spaCy has no class for.
_SPACY_CODES = {"zh-hans": "zh", "ang": "xx", "kk": "xx", "my": "xx", "sd": "xx"}
_RENAMED = {
    r"^char_emb\.": "encoder.",
    r"^charlstm\.lstm\.cells\.": "layers.",
    r"^charlstm\.lstm\.": "rnn.",
}


def import_stanza(
    files: Sequence[Source],
    output: str | Path,
    *,
    lang: str = "en",
    name: str | None = None,
    force: bool = False,
) -> dict[str, CharLM]:
    """Write one checkpoint from Stanza's files. Without any, fetch the published pair of `lang`.

    name: the name of the pair to fetch, if it is not the language's default.
    """
    if files and name:
        raise CtxembError("Give either files or --name, which chooses a pair to download.")
    sources = [locate(file) for file in files] or published_pair(lang, name)
    return import_char_lms(read_stanza_lm, sources, output, _SPACY_CODES.get(lang, lang), force)


def fetch_published(lang: str, folder: Path) -> Path:
    """The checkpoint of a language's default pair in `folder`, downloaded if it is not there."""
    checkpoint = folder / f"stanza-{lang}"
    if is_vacant(checkpoint):
        import_stanza([], checkpoint, lang=lang)
    return checkpoint


def published_pair(lang: str, name: str | None = None) -> list[str]:
    """The hub addresses of a language's forward and backward models."""
    code = _STANZA_CODES.get(lang, lang)
    if not (name := name or DEFAULT_NAMES.get(code)):
        raise CtxembError(
            f"Stanza has no default character model for '{lang}'. Give --name, or one of "
            f"{', '.join(sorted(DEFAULT_NAMES))}; or make one with `ctxemb pretrain flair`."
        )
    folder = f"hf://stanfordnlp/stanza-{code}/models"
    return [f"{folder}/{direction}_charlm/{name}.pt@{REVISION}" for direction in DIRECTIONS]


def read_stanza_lm(source: Source) -> list[Directed]:
    """The one model in a file of Stanza's, with its direction."""
    with foreign_file(source, "a Stanza character language model") as path:
        saved = read_torch_file(path)
        saved = saved if "state_dict" in saved else saved["model"]
        if saved["vocab"].get("lower"):
            raise CtxembError("it lower-cases its input, which Stanza's trainer never does.")
        tensors = renamed(load_tensors(saved["state_dict"]), _RENAMED)
        start = [tensors.pop(f"charlstm_{part}_init") for part in "hc"]
        tensors["initial_state"] = torch.stack(start, dim=1)
        characters = [as_text(unit) for unit in saved["vocab"]["_id2unit"]]
        unknown = characters.index("<UNK>")
        return [assemble_char_lm(saved["is_forward_lm"], characters, tensors, unknown_id=unknown)]
