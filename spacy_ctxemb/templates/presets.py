"""The presets: which embeddings a config stacks, and how its training differs from the task's."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import check_choice
from ..tasks import Recipe, Task

# Up to this many words, a few passes through trained layers take a minute or two on one core.
_FEW_WORDS = 15_000


@dataclass(frozen=True)
class Transformer:
    """A preset's transformer, with the settings that `TransformerLayers.v2` gets."""

    english: str
    multilingual: str
    depth: int | None
    layers: int = 1
    context: str = "sentences"
    fine_tune: int = 0
    lr_scale: float = 0.03

    def name_for(self, lang: str) -> str:
        """The Hugging Face id of the model for a language."""
        return self.english if lang == "en" else self.multilingual


@dataclass(frozen=True)
class Preset:
    """A stack of embeddings, with what it needs from the rest of a config.

    embeddings: as `--embeddings` names them. encoder: as `--encoder` names it.
    transformers: by task, the transformer that takes the place of the usual one.
    english: the same for English alone, where a model has learned the task already.
    sentence_encoder: what a classifier reads, unless its data shows `embeddings` to be better.
    omitted: by task, the embeddings that do not pay.
    recipes: by task, the settings that differ from the task's own recipe.
    gpu_transformers, gpu_recipes: by task, what takes the place of those on a GPU.
    few_transformers, few_recipes: by task, what takes the place of those on a small corpus.
    """

    embeddings: tuple[str, ...]
    transformer: Transformer | None = None
    transformers: dict[str, Transformer] = field(default_factory=dict)
    english: dict[str, Transformer] = field(default_factory=dict)
    sentence_encoder: Transformer | None = None
    omitted: dict[str, tuple[str, ...]] = field(default_factory=dict)
    encoder: str = "bilstm"
    precision: str = "float32"
    recipes: dict[str, dict[str, Any]] = field(default_factory=dict)
    gpu_transformers: dict[str, Transformer] = field(default_factory=dict)
    gpu_recipes: dict[str, dict[str, Any]] = field(default_factory=dict)
    few_transformers: dict[str, Transformer] = field(default_factory=dict)
    few_recipes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def for_corpus(self, words: int | None) -> "Preset":
        """The preset for a corpus of that many words. None is a size that is not known."""
        if words is None or words > _FEW_WORDS:
            return self
        transformers = self.transformers | self.few_transformers
        return replace(self, transformers=transformers, recipes=self.recipes | self.few_recipes)

    def on_gpu(self) -> "Preset":
        """The preset for a GPU, which can afford to train more."""
        transformers = self.transformers | self.gpu_transformers
        return replace(self, transformers=transformers, recipes=self.recipes | self.gpu_recipes)

    def embeddings_for(self, lang: str, task: Task, *, has_vectors: bool = True) -> tuple[str, ...]:
        """The stack for a language and a task. The bundled language model knows only English."""
        omitted = {*self.omitted.get(task.name, ()), *["vectors"] * (not has_vectors)}
        if lang == "en":
            return tuple(name for name in self.embeddings if name not in omitted)
        others = tuple(name for name in self.embeddings if name not in {*omitted, "flair"})
        return others if self.transformer else ("lookup", *others)

    def transformer_for(self, task: Task, lang: str = "en") -> Transformer | None:
        """The transformer that suits a task and a language, if the preset has any."""
        by_task = self.transformers | (self.english if lang == "en" else {})
        return by_task.get(task.name, self.transformer)

    def recipe_for(self, task: Task) -> Recipe:
        """The task's training settings, with this preset's changes."""
        return replace(task.recipe, **self.recipes.get(task.name, {}))


_SMALL_MODELS = "distilbert/distilroberta-base", "google-bert/bert-base-multilingual-cased"
_BASE_MODELS = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
_LARGE_MODELS = "FacebookAI/roberta-large", "FacebookAI/xlm-roberta-large"
# These learned to compare a query with a passage, and are narrow enough to fine-tune on a CPU.
_CROSS_ENCODERS = (
    "cross-encoder/ms-marco-MiniLM-L12-v2",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
)
# This one was trained on all of SQuAD 1.1, which a few thousand questions cannot make up for.
_SQUAD_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
_READER = Transformer(_SQUAD_MODEL, _SQUAD_MODEL, depth=6, layers=2, context="doc")
_SMALL_SENTENCE_ENCODERS = (
    "sentence-transformers/all-MiniLM-L12-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
_BASE_SENTENCE_ENCODERS = (
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
)
# Intents need a sentence encoder, and slots need all of its layers trained, so it is a shallow one.
_FOR_INTENTS = Transformer(
    "sentence-transformers/all-MiniLM-L6-v2",
    _SMALL_SENTENCE_ENCODERS[1],
    depth=None,
    context="doc",
    fine_tune=6,
    lr_scale=0.1,
)
# An uncased model loses less in lower case, but four points on posts as they are written.
_FOR_FEW_NAMES = Transformer(*_SMALL_MODELS, depth=4, layers=2, fine_tune=2, lr_scale=0.1)
# A name is often made plain by a sentence nearby. On a CPU each trained layer costs as much as
# five frozen ones in every pass, so few are trained, and those above them are dropped.
_TUNED_IN_CONTEXT = Transformer(
    *_LARGE_MODELS, depth=20, layers=4, context="doc", fine_tune=4, lr_scale=0.025
)
_TUNING = {"steps": 600, "batch_words": 400, "locked_dropout": 0.3}


def _tuned(names: tuple[str, str], lr_scale: float, layers: int = 3) -> Transformer:
    """A whole model whose top half is trained. Frozen layers relate two texts too little."""
    return Transformer(*names, None, layers, context="doc", fine_tune=6, lr_scale=lr_scale)


# A transformer's vectors leave less to learn, so fewer steps will do.
_OVER_A_TRANSFORMER: dict[str, dict[str, Any]] = {
    "ner": {"steps": 900},
    "chunk": {"steps": 2400},
    "pos": {"steps": 1500},
    "spancat": {"steps": 600},
    # A sentence encoder is trained too, and on a small corpus needs only about five passes.
    "textcat": {"steps": 900, "least_batch_words": 280, "least_batches": 160},
    "intent": {
        "steps": 480,
        "batch_words": 500,
        "least_batch_words": 250,
        "least_batches": 200,
        "locked_dropout": 0.3,
    },
    # Here the transformer is trained too, which takes about three passes.
    "pair": {"steps": 2160, "batch_words": 800, "locked_dropout": 0.1},
    "qa": {"steps": 450, "batch_words": 1200},
}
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
        transformers={
            "intent": _FOR_INTENTS,
            "textcat": Transformer(*_SMALL_MODELS, depth=4),
            "pair": _tuned(_CROSS_ENCODERS, lr_scale=0.15),
            "qa": _tuned(_CROSS_ENCODERS, lr_scale=0.1),
            "coref": Transformer(*_SMALL_MODELS, depth=6, layers=4, context="doc"),
        },
        english={"qa": _READER},
        sentence_encoder=Transformer(*_SMALL_SENTENCE_ENCODERS, None, fine_tune=6, lr_scale=0.2),
        # Beside a transformer's layers, characters only cost time where no word gets a label.
        omitted=dict.fromkeys(("textcat", "pair", "qa", "coref"), ("charcnn",)),
        precision="fastest",
        recipes=_OVER_A_TRANSFORMER,
        few_transformers={"ner": _FOR_FEW_NAMES},
        few_recipes={"ner": _OVER_A_TRANSFORMER["ner"] | {"batch_words": 300}},
    ),
    "accurate": Preset(
        ("transformer", "flair", "charcnn", "vectors"),
        Transformer(*_BASE_MODELS, depth=None, layers=8),
        transformers={
            # Names and meaning need knowledge of the world, so a larger model is worth its time.
            "ner": _TUNED_IN_CONTEXT,
            "intent": _tuned(_BASE_SENTENCE_ENCODERS, lr_scale=0.04, layers=1),
            "textcat": Transformer(*_LARGE_MODELS, depth=None, layers=8),
            "pair": _tuned(_BASE_MODELS, lr_scale=0.06),
            "qa": _tuned(_BASE_MODELS, lr_scale=0.06),
            "coref": Transformer(*_BASE_MODELS, depth=None, layers=8, context="doc"),
        },
        english={"qa": _READER},
        sentence_encoder=Transformer(*_BASE_SENTENCE_ENCODERS, None, fine_tune=4, lr_scale=0.1),
        omitted=dict.fromkeys(("pair", "qa", "coref"), ("flair", "charcnn")),
        precision="fastest",
        recipes=_OVER_A_TRANSFORMER | {"ner": _TUNING},
        gpu_transformers={
            "ner": replace(_TUNED_IN_CONTEXT, depth=None, fine_tune=12, lr_scale=0.01)
        },
        gpu_recipes={"ner": _TUNING | {"steps": 1800}},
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
