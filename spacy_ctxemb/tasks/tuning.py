"""The settings in which a task says how it is trained, and the models that several tasks use."""

from dataclasses import dataclass, replace
from typing import Any

_LEAST_STEPS = 150
# Up to this many words, a few passes through trained layers take a minute or two on one core.
_FEW_WORDS = 15_000
_MANY_WORDS = 60_000


@dataclass(frozen=True)
class Recipe:
    """The training settings that a generated config starts from.

    steps: how long to train on a corpus of `words` words. `for_corpus` adapts it to other sizes.
    decay: the weight decay. depth: the number of BiLSTM layers.
    other_case: whether a word also gets the static vector of its other letter case.
    least_batches: those of one pass. A small corpus gets batches down to `least_batch_words`.
    """

    steps: int
    words: int = 200_000
    dropout: float = 0.1
    locked_dropout: float = 0.4
    rate: float = 0.002
    warmup_steps: int = 50
    batch_words: int = 600
    optimizer: str = "Adam.v1"
    decay: float = 0.01
    depth: int = 1
    other_case: bool = False
    least_batches: int = 8
    least_batch_words: int = 200

    def for_corpus(self, words: int) -> "Recipe":
        """The recipe for a corpus of that many words.

        The steps grow more slowly than the corpus, because a small one needs more passes. A very
        small one also gets smaller batches, so that each pass is still several steps.
        """
        steps = max(_LEAST_STEPS, round(self.steps * (words / self.words) ** 0.6 / 30) * 30)
        batch_words = min(
            self.batch_words, max(self.least_batch_words, words // self.least_batches)
        )
        return replace(self, steps=steps, words=words, batch_words=batch_words)

    def for_student(self, **changes: Any) -> "Recipe":
        """The recipe for the preset `fast`, which usually learns much text from a teacher."""
        longer = replace(self, steps=1680, words=500_000, batch_words=1200, rate=0.003)
        return replace(longer, optimizer=MUON.optimizer, decay=MUON.decay, **changes)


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
class Tuning:
    """What a preset does for one task.

    recipe, transformer: these take the place of the task's and of the preset's usual ones.
    omitted: the preset's embeddings that do not pay.
    sentence_encoder: what a classifier reads, unless its data shows the embeddings to be better.
    gpu, few, many, english: another tuning for a GPU, for a small or a large corpus, or for
        English. The first that applies is taken.
    """

    recipe: Recipe | None = None
    transformer: Transformer | None = None
    omitted: tuple[str, ...] = ()
    sentence_encoder: Transformer | None = None
    gpu: "Tuning | None" = None
    few: "Tuning | None" = None
    many: "Tuning | None" = None
    english: "Tuning | None" = None

    def for_run(self, lang: str, words: int | None, gpu: bool) -> "Tuning":
        """The tuning that applies. `words` is None if the size of the corpus is not known."""
        if self.gpu and gpu:
            return self.gpu
        if self.few and words and words <= _FEW_WORDS:
            return self.few
        if self.many and words and words > _MANY_WORDS:
            return self.many
        return self.english if self.english and lang == "en" else self


# What most tasks' recipes start from.
MUON = Recipe(3000, dropout=0.0, locked_dropout=0.3, optimizer="spacy-ctxemb.Muon.v1", decay=0.1)

# Each is a model for English, and one for all other languages.
SMALL_MODELS = "distilbert/distilroberta-base", "google-bert/bert-base-multilingual-cased"
BASE_MODELS = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"
LARGE_MODELS = "FacebookAI/roberta-large", "FacebookAI/xlm-roberta-large"
SMALL_SENTENCE_ENCODERS = (
    "sentence-transformers/all-MiniLM-L12-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
BASE_SENTENCE_ENCODERS = (
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-mpnet-base-v2",
)
# These learned to compare a query with a passage, and are narrow enough to fine-tune on a CPU.
CROSS_ENCODERS = (
    "cross-encoder/ms-marco-MiniLM-L12-v2",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
)


def top_half_trained(names: tuple[str, str], lr_scale: float, layers: int = 3) -> Transformer:
    """A whole model whose top half is trained. Frozen layers relate two texts too little."""
    return Transformer(*names, None, layers, context="doc", fine_tune=6, lr_scale=lr_scale)
