"""Which embeddings a config stacks, and where its language models come from."""

from collections.abc import Sequence

from ..errors import CtxembError
from ..io.checkpoint import bundled_names, find_source, read_config
from ..text.languages import warn_of_other_language

EMBEDDINGS = ("flair", "elmo", "charcnn", "vectors", "lookup", "transformer")
DEFAULT_LM = "en-small"


def choose_embeddings(
    embeddings: Sequence[str] | None, lms: Sequence[str], lang: str, usual: Sequence[str]
) -> tuple[list[str], dict[str, str | None]]:
    """The stack, and its sources by their keys in `[paths]`. A source's kind says whose it is.

    usual: the stack when `embeddings` is None. The given language models replace its own.
    """
    if embeddings is not None and (not embeddings or set(embeddings) - set(EMBEDDINGS)):
        raise CtxembError(
            f"--embeddings takes some of {', '.join(EMBEDDINGS)}, not {','.join(embeddings)!r}."
        )
    by_kind: dict[str, str] = {}
    for lm in lms:
        if (kind := read_config(lm).get("kind")) not in ("flair", "elmo") or kind in by_kind:
            raise CtxembError(f"--lm takes one Flair and one ELMo checkpoint. {lm} is one more.")
        by_kind[kind] = lm
    if embeddings is None:
        embeddings = [*by_kind, *(name for name in usual if name != "flair" or not by_kind)]
    if unused := sorted(by_kind.keys() - set(embeddings)):
        raise CtxembError(f"--lm {by_kind[unused[0]]} needs {unused[0]} in --embeddings.")
    by_kind.setdefault("flair", DEFAULT_LM)
    used = [by_kind.get(kind) for kind in ("flair", "elmo") if kind in embeddings]
    sources = [lm and _checked(lm, lang) for lm in used]
    return list(dict.fromkeys(embeddings)), dict(zip(("lm", "elmo"), sources, strict=False))


def _checked(lm: str, lang: str) -> str:
    warn_of_other_language(lm, read_config(lm).get("lang"), lang)
    return lm if lm in bundled_names() else str(find_source(lm).resolve())
