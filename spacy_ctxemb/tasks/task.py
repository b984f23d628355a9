"""What the rest of the library asks of a task, with the answers that suit most tasks."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.vocab import Vocab

from ..corpora.annotations import Annotation
from ..corpora.passages import passages_of
from ..corpora.reader import unannotated
from ..errors import CtxembError
from . import TASKS, get_task
from .answers import Answers, Measure, Record
from .mistakes import Mistake, pair_mistakes
from .tuning import Recipe, Tuning

# A component's settings, as its block of a config has them.
Block = dict[str, Any]
# Makes the record of a predicted Doc and its gold Doc.
Judge = Callable[[Doc, Doc], Record]


class Task:
    """One kind of thing to learn. A subclass sets what has no default, and defines `gold`."""

    name: str

    # Reading and splitting.

    annotation: Annotation
    # Whether it learns flat spans in `doc.ents`, which a word list or a first model can also mark.
    has_entities = False

    def __init__(self) -> None:
        # What the rest of the library needs to know of the annotation. `reads` is its name, which
        # is the `task` of a reader.
        kind = self.annotation
        self.reads, self.labels_of, self.can_cut = kind.name, kind.labels_of, kind.can_cut
        self.has_classes, self.has_spans = kind.has_classes, kind.has_spans
        self.has_tags, self.reads_pairs = kind.is_token_tags, kind.texts == 2

    def divide(self, documents: Sequence[Doc]) -> Iterator[tuple[Doc, Hashable]]:
        """The Docs to learn from, each with a key. Those with one key are held out together."""
        for number, doc in enumerate(documents):
            key = self.annotation.shared_text(doc) if self.reads_pairs else number
            for passage in passages_of(doc) if self.can_cut else [doc]:
                yield passage, key

    def for_data(self, docs: Sequence[Doc], say: Callable[[str], None]) -> "Task":
        """The task that these Docs can teach. It may be a simpler one, or else an error."""
        return self

    # Building.

    # The factories that do the task, ours first, and our component's name in a new pipeline.
    factories: tuple[str, ...]
    component: str
    # The stem of its file in `templates/`, and the score that chooses the best model.
    template: str
    score: str
    # Scores that the factory announces, though not every such component has them.
    hidden_scores: tuple[str, ...] = ()
    recipe: Recipe
    # What each preset does for it.
    small = balanced = accurate = fast = Tuning()
    # Whether the model has an `--encoder`, and whether `--from` can train it further.
    has_encoder, can_continue = True, False
    # Whether its spans are names, which are rare and depend on letter case.
    finds_names = False

    def settings(self, *, beside_entities: bool) -> Block:
        """Settings for the template, which may depend on whether another component has entities."""
        return {}

    def score_weights(self, settings: Block) -> dict[str, float]:
        """The scores of a component with these settings. The first chooses the best model."""
        return {self.score: 1.0}

    def check_base(self, nlp: Language, name: str) -> None:
        """Warn of what a new component would spoil in the pipeline of that name."""

    def is_done_by(self, block: Block) -> bool:
        """Whether a component does this task."""
        return block.get("factory") in self.factories

    def is_taught_by(self, pipe: object) -> bool:
        """Whether `distill` can learn it from a component, which may be anyone's subclass."""
        return False

    def components_in(self, nlp: Language) -> dict[str, Block]:
        """A pipeline's components of our own for this task. The last is the best suited."""
        blocks = nlp.config.interpolate()["components"]
        ours = [name for name in nlp.component_names if self.is_done_by(blocks[name])]
        return {name: blocks[name] for name in ours if blocks[name]["factory"] == self.factories[0]}

    # Scoring.

    # What a model could learn by heart, such as "names". Then the unseen ones are scored apart.
    memorable: str | None = None
    # Whether the spans that it finds have their confidences. Only then is a threshold tuned.
    has_confidences = False
    # For a class and spans at once: the task that judges the class, and a word for each half.
    class_task: "Task | None" = None
    halves = "Label", "Span"
    # The fields of `Scores` that go into `nlp.meta`, by spaCy's names, if not F1 and its parts.
    meta_scores: tuple[tuple[str, str], ...] = ()

    def gold(self, doc: Doc) -> Answers:
        """The answers that an annotated Doc holds."""
        raise NotImplementedError

    def found(self, doc: Doc, reference: Doc, pipe: Any) -> Answers:
        """The answers of a predicted Doc. `pipe` is the last component for the task, or None."""
        return self.gold(doc)

    def judge(self, nlp: Language, references: Sequence[Doc]) -> Judge:
        """How this pipeline's predictions of these gold Docs become records."""
        names = [name for name in nlp.pipe_names if self.is_done_by(nlp.get_pipe_config(name))]
        pipe = nlp.get_pipe(names[-1]) if names else None
        return lambda doc, gold: Record(gold.text, self.gold(gold), self.found(doc, gold, pipe))

    def for_pipeline(self, nlp: Language, references: Sequence[Doc]) -> "Task":
        """The form of the task in which a pipeline, and any rival, is judged on these Docs."""
        return self

    def input_for(self, reference: Doc, vocab: Vocab) -> Doc:
        """What a pipeline is given of a gold Doc."""
        return unannotated(reference, True, vocab)

    def measure(self, records: Sequence[Record]) -> Measure | None:
        """The field's own score, if it is no count of right and wrong answers."""
        return None

    def mistakes(self, number: int, record: Record) -> Iterable[Mistake]:
        """The mistakes in the record with that number."""
        return pair_mistakes(number, record.gold, record.found)

    # Showing.

    # Whether the answers are so many that only the disputed ones are shown.
    is_dense = False
    # Whether a report lists every kind of mistake, even those that were not made.
    lists_every_kind = True
    mislabelled = "Label errors"

    def require(self, claim: str, condition: Callable[["Task"], object]) -> None:
        """Unless the task meets a condition, raise `claim` followed by the tasks that do."""
        if not condition(self):
            *others, last = (name for name in TASKS if condition(get_task(name)))
            listed = f"{', '.join(others)} and {last}" if others else last
            raise CtxembError(f"{claim} --task {listed}.")
