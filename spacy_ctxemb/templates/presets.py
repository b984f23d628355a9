"""Which embeddings a config stacks: a preset's, or the user's own with their language models."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import CtxembError
from ..io.checkpoint import bundled_names, find_source, read_config
from ..tasks.tuning import BASE_MODELS, SMALL_MODELS, Transformer
from ..text.languages import warn_of_other_language

EMBEDDINGS = ("flair", "elmo", "charcnn", "vectors", "lookup", "transformer")
DEFAULT_LM = "en-small"


@dataclass(frozen=True)
class Preset:
    """A stack of embeddings, with what it needs from the rest of a config.

    embeddings: as `--embeddings` names them. encoder: as `--encoder` names it.
    A task's `Tuning` says what differs for that task.
    """

    embeddings: tuple[str, ...]
    transformer: Transformer | None = None
    encoder: str = "bilstm"
    precision: str = "float32"

    def embeddings_for(self, lang: str) -> tuple[str, ...]:
        """The stack for a language. The bundled language model knows only English."""
        if lang == "en":
            return self.embeddings
        others = tuple(name for name in self.embeddings if name != "flair")
        return others if self.transformer else ("lookup", *others)


# A stack of the user's own gets this one too, if its preset has none.
FROZEN_BASE_MODEL = Transformer(*BASE_MODELS, depth=None, layers=8)

PRESETS = {
    "small": Preset(("flair", "charcnn", "vectors")),
    "balanced": Preset(
        ("transformer", "charcnn", "vectors"),
        Transformer(*SMALL_MODELS, depth=3, layers=2),
        precision="fastest",
    ),
    "accurate": Preset(
        ("transformer", "flair", "charcnn", "vectors"),
        FROZEN_BASE_MODEL,
        precision="fastest",
    ),
    "fast": Preset(
        ("transformer", "charcnn", "vectors"),
        Transformer(*SMALL_MODELS, depth=0),
        encoder="words",
        precision="fastest",
    ),
}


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
