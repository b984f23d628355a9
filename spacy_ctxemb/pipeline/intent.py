"""The `ctxemb_intent` component: a class for each text and spans within it, from one pass.

It is a `ctxemb_textcat` and a `ctxemb_tagger` whose models share an embedder. Each half does its
own work, so it has all the settings and methods that it has alone.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import compress
from pathlib import Path
from typing import Any, Self

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab

from ..errors import CtxembError
from ..layers.bridge import Embedder
from ..layers.embed.shared import one_pass, share
from ..text.pieces import PIECE_CHARACTERS
from ..text.sentences import DocBatch
from .batching import characters_in
from .tagger import Prediction, SequenceTagger
from .textcat import TextClassifier
from .trainable import LabellingPipe


class IntentParser(LabellingPipe):
    """Sets `doc.cats`, `doc._.ctxemb_label` and `doc.ents`.

    intent, slots: the classifier and the tagger. `add_label` is theirs.
    """

    def __init__(
        self,
        vocab: Vocab,
        embed: Embedder,
        intent: TextClassifier,
        slots: SequenceTagger,
        name: str = "ctxemb_intent",
    ) -> None:
        if intent.alternative is not None:
            raise CtxembError(
                f"The classifier of {name} shares its embedder, so has no alternative."
            )
        self.intent, self.slots = intent, slots
        model = share(embed, {key: part.model for key, part in self.parts.items()})
        super().__init__(vocab, model, name, scorer=None)
        self.cfg = {key: part.cfg for key, part in self.parts.items()}

    @property
    def parts(self) -> dict[str, LabellingPipe]:
        """The two halves, by the names of their blocks in the config."""
        return {"intent": self.intent, "slots": self.slots}

    @property
    def labels(self) -> tuple[str, ...]:
        """The intents, and then the labels of the slots."""
        return *self.intent.labels, *self.slots.labels

    @property
    def label_data(self) -> Any:
        """What `spacy init labels` writes."""
        return {key: part.labels for key, part in self.parts.items()}

    def add_label(self, label: str) -> int:
        """Refuse, since a label could be meant for either half."""
        raise CtxembError(f"Call add_label on the `intent` or the `slots` of {self.name}.")

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Mapping[str, list[str]] | None = None,
        descriptions: Mapping[str, str] | None = None,
        texts: Callable[[Language], Iterable[Example]] | None = None,
    ) -> None:
        """Collect the labels of both halves, and build their weights.

        labels: as `spacy init labels` writes them. By default, those of the examples.
        descriptions, texts: for the classifier, as in `ctxemb_textcat`.
        """
        labels = labels or {}
        if not (labels.get("slots") or any(eg.reference.ents for eg in get_examples())):
            raise CtxembError(f"{self.name} found no slots in the data. Use --task textcat.")
        self.slots.initialize(
            lambda: filter(_has_slots_marked, get_examples()), nlp=nlp, labels=labels.get("slots")
        )
        self.intent.initialize(
            get_examples,
            nlp=nlp,
            labels=labels.get("intent"),
            descriptions=descriptions,
            texts=texts,
        )
        self.model.initialize()

    def _training_input(self, examples: list[Example]) -> DocBatch:
        """Both halves read what the tagger would, which may be a copy in another letter case."""
        return self.slots._training_input(examples)

    def _backpropagate(self, examples: list[Example], docs: DocBatch) -> float:
        """Each half learns only from the texts that were annotated for it."""

        def where(is_chosen: list[bool]) -> tuple[list[Example], DocBatch]:
            return list(compress(examples, is_chosen)), DocBatch(compress(docs, is_chosen))

        has_class = [bool(example.reference.cats) for example in examples]
        has_slots = list(map(_has_slots_marked, examples))
        extras, loss = self.intent.draw_extras(sum(has_class)), 0.0
        extra_docs = [doc for extra in extras for doc in extra.docs]
        with one_pass(self.model, docs + extra_docs, is_train=True):
            if any(has_class):
                loss += self.intent._backpropagate(*where(has_class), extras)
            if any(has_slots):
                loss += self.slots._backpropagate(*where(has_slots))
        return loss

    def predict(self, docs: Iterable[Doc]) -> tuple[Any, Prediction]:
        """What each half predicts. They read a long Doc in pieces, each for itself."""
        docs = list(docs)
        short = [doc for doc in docs if characters_in(doc) <= PIECE_CHARACTERS]
        with one_pass(self.model, short, is_train=False):
            return self.intent.predict(docs), self.slots.predict(docs)

    def set_annotations(self, docs: Iterable[Doc], scores: tuple[Any, Prediction]) -> None:
        """Write the classes and the slots."""
        docs = list(docs)
        self.intent.set_annotations(docs, scores[0])
        self.slots.set_annotations(docs, scores[1])

    def score(self, examples: Iterable[Example], **kwargs: Any) -> dict[str, Any]:
        """Both halves' scores, and as `utterance_acc` the share of texts that are wholly right."""
        examples = list(examples)
        marked = list(filter(_has_slots_marked, examples))
        scores = self.intent.score(examples, **kwargs) | self.slots.score(marked, **kwargs)
        complete = [example for example in marked if example.reference.cats]
        right = sum(self._answers(eg.predicted) == self._answers(eg.reference) for eg in complete)
        return scores | {"utterance_acc": right / len(complete) if complete else None}

    def _answers(self, doc: Doc) -> set[object]:
        """A Doc's intents and slots, without those of other components."""
        cats = {label: doc.cats.get(label, 0.0) for label in self.intent.labels}
        least = max(cats.values()) if self.intent.is_exclusive else self.intent.cfg["threshold"]
        slots = (span for span in doc.ents if span.label_ in self.slots.labels)
        return {
            *(label for label, value in cats.items() if value >= least),
            *((span.start_char, span.end_char, span.label_) for span in slots),
        }

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Load the labels and weights of both halves."""
        super().from_disk(path, exclude=exclude)
        return self._hand_out_cfg()

    def from_bytes(self, bytes_data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        """As `from_disk`."""
        super().from_bytes(bytes_data, exclude=exclude)
        return self._hand_out_cfg()

    def _hand_out_cfg(self) -> Self:
        for key, part in self.parts.items():
            # The threshold is that of the config, not the saved one.
            part.cfg |= {k: value for k, value in self.cfg[key].items() if k != "threshold"}
            self.cfg[key] = part.cfg
        return self


def _has_slots_marked(example: Example) -> bool:
    return bool(example.reference.has_annotation("ENT_IOB"))
