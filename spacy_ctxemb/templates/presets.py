"""The presets: which embeddings a config stacks, and how its training differs from the task's."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import check_choice
from ..tasks import Recipe, Task


@dataclass(frozen=True)
class Transformer:
    """A preset's transformer, with the settings that `TransformerLayers.v2` gets."""

    english: str
    multilingual: str
    depth: int | None
    layers: int = 1

    def name_for(self, lang: str) -> str:
        """The Hugging Face id of the model for a language."""
        return self.english if lang == "en" else self.multilingual


@dataclass(frozen=True)
class Preset:
    """A stack of embeddings, with what it needs from the rest of a config.

    embeddings: as `--embeddings` names them. encoder: as `--encoder` names it.
    for_classes: the transformer of a text classifier, where it differs from a tagger's.
    recipes: by task, the settings that differ from the task's own recipe.
    """

    embeddings: tuple[str, ...]
    transformer: Transformer | None = None
    for_classes: Transformer | None = None
    encoder: str = "bilstm"
    precision: str = "float32"
    recipes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def embeddings_for(self, lang: str, task: Task) -> tuple[str, ...]:
        """The stack for a language and a task. The bundled language model knows only English."""
        if task.annotation == "categories" and self.for_classes:
            # Beside a transformer's layers and the classifier's n-grams, characters only cost time.
            return tuple(name for name in self.embeddings if name != "charcnn")
        if lang == "en":
            return self.embeddings
        others = tuple(name for name in self.embeddings if name != "flair")
        return others if self.transformer else ("lookup", *others)

    def transformer_for(self, task: Task) -> Transformer | None:
        """The transformer that suits a task, if the preset has any."""
        is_classifier = task.annotation == "categories"
        return (self.for_classes if is_classifier else None) or self.transformer

    def recipe_for(self, task: Task) -> Recipe:
        """The task's training settings, with this preset's changes."""
        return replace(task.recipe, **self.recipes.get(task.name, {}))


_SMALL_MODELS = "distilbert/distilroberta-base", "google-bert/bert-base-multilingual-cased"
_LARGE_MODELS = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"

_STUDENT = {
    "steps": 1680,
    "words": 500_000,
    "batch_words": 1200,
    "rate": 0.003,
    "optimizer": "spacy-ctxemb.Muon.v1",
    "decay": 0.1,
}

PRESETS = {
    "small": Preset(("flair", "charcnn", "vectors")),
    "balanced": Preset(
        ("transformer", "charcnn", "vectors"),
        Transformer(*_SMALL_MODELS, depth=3, layers=2),
        for_classes=Transformer(*_SMALL_MODELS, depth=4),
        precision="fastest",
        recipes={
            "textcat": {"steps": 900},
            "ner": {"steps": 900},
            "chunk": {"steps": 2400},
            "pos": {"steps": 1500},
        },
    ),
    # On WNUT-17's dev data, training the top six layers took four times as long and did not pay.
    "accurate": Preset(
        ("transformer", "flair", "charcnn", "vectors"),
        Transformer(*_LARGE_MODELS, depth=None, layers=8),
        precision="fastest",
        recipes={"ner": {"steps": 900}, "chunk": {"steps": 2400}, "pos": {"steps": 1500}},
    ),
    "fast": Preset(
        ("transformer", "charcnn", "vectors"),
        Transformer(*_SMALL_MODELS, depth=0),
        encoder="words",
        precision="fastest",
        recipes={
            "ner": _STUDENT | {"dropout": 0.1, "locked_dropout": 0.25},
            "chunk": _STUDENT | {"locked_dropout": 0.15, "depth": 2},
            "pos": _STUDENT | {"locked_dropout": 0.15, "depth": 1},
            "textcat": _STUDENT | {"dropout": 0.1, "locked_dropout": 0.2},
        },
    ),
}


def get_preset(name: str) -> Preset:
    """The preset of that name, or an error that lists the presets."""
    check_choice("The preset", name, PRESETS)
    return PRESETS[name]
