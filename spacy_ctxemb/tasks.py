"""The table of tasks: for each, what its data holds, what learns it and how it is scored.

The readers, the config templates, the reports and the command line all look here, so a new task
needs one row here beside its own component, head and template. The table names things and imports
none of them, which lets all of those use it.
"""

from dataclasses import dataclass, replace
from typing import Literal

from .errors import check_choice

# What a reader must find in a file, and so also what a report compares.
Annotation = Literal[
    "spans", "nested spans", "tags", "categories", "intents", "roles", "answers", "clusters"
]

_LEAST_STEPS = 150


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


@dataclass(frozen=True)
class Task:
    """One kind of thing to learn.

    annotation: what the readers look for, and what `ctxemb errors` reports on.
    component: the name that the trained component has in a new pipeline.
    template: the stem of its file in `templates/`.
    score: the key of the score that chooses the best model.
    texts: how many texts a Doc holds. Two are a pair, as `spacy_ctxemb.pair` makes it.
    """

    name: str
    annotation: Annotation
    component: str
    template: str
    score: str
    recipe: Recipe
    texts: Literal[1, 2] = 1

    @property
    def is_tagging(self) -> bool:
        """Whether `ctxemb_tagger` learns it."""
        return self.template == "tagger"


_TAGGER = Recipe(3000, dropout=0.0, locked_dropout=0.3, optimizer="spacy-ctxemb.Muon.v1", decay=0.1)
_ENTITIES = replace(
    _TAGGER, steps=1800, words=63_000, dropout=0.1, locked_dropout=0.5, other_case=True
)
_CHUNKS = replace(_TAGGER, steps=4200, depth=2)
_TAGS = replace(_TAGGER, steps=2400, depth=2)
_CATEGORIES = Recipe(1200, words=130_000, dropout=0.2, rate=0.001, batch_words=800)
_ROLES = Recipe(1200, words=25_000, dropout=0.0, locked_dropout=0.3, batch_words=300)
_NESTED_SPANS = replace(_TAGGER, steps=1500, words=100_000, batch_words=1000, other_case=True)
_PAIRS = replace(_TAGGER, steps=1500, words=600_000, batch_words=1500, rate=0.001)
_ANSWERS = replace(_PAIRS, words=1_800_000, batch_words=2400, locked_dropout=0.2)
_CLUSTERS = replace(_PAIRS, steps=900, words=170_000, batch_words=1500)

TASKS = {
    task.name: task
    for task in (
        Task("ner", "spans", "ctxemb_tagger", "tagger", "ents_f", _ENTITIES),
        Task("chunk", "spans", "ctxemb_tagger", "tagger", "ents_f", _CHUNKS),
        Task("pos", "tags", "ctxemb_tagger", "tagger", "tag_acc", _TAGS),
        Task("textcat", "categories", "textcat", "textcat", "cats_score", _CATEGORIES),
        Task("intent", "intents", "ctxemb_intent", "intent", "utterance_acc", _ENTITIES),
        Task("srl", "roles", "ctxemb_srl", "srl", "srl_f", _ROLES),
        Task("spancat", "nested spans", "spancat", "spancat", "spans_sc_f", _NESTED_SPANS),
        Task("pair", "categories", "textcat", "pair", "cats_score", _PAIRS, texts=2),
        Task("qa", "answers", "ctxemb_qa", "qa", "qa_f", _ANSWERS, texts=2),
        Task("coref", "clusters", "ctxemb_coref", "coref", "coref_f", _CLUSTERS),
    )
}
TAGGING_TASKS = tuple(name for name, task in TASKS.items() if task.is_tagging)


def get_task(name: str) -> Task:
    """The row of a task, or an error that lists the tasks."""
    check_choice("The task", name, TASKS)
    return TASKS[name]
