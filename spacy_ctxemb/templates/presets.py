"""The presets: which embeddings a config stacks. A task's `Tuning` says what differs for it."""

from dataclasses import dataclass

from ..errors import check_choice
from ..tasks.tuning import BASE_MODELS, SMALL_MODELS, Transformer


@dataclass(frozen=True)
class Preset:
    """A stack of embeddings, with what it needs from the rest of a config.

    embeddings: as `--embeddings` names them. encoder: as `--encoder` names it.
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


def get_preset(name: str) -> Preset:
    """The preset of that name, or an error that lists the presets."""
    check_choice("The preset", name, PRESETS)
    return PRESETS[name]
