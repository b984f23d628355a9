"""The kinds of annotation that the readers can be asked for, and all that differs between them.

Each is named after the task that first needed it. That name is the `task` of `ReadOptions` and of
a config's reader. A new task whose data looks like another's asks for that one's annotation.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from spacy.tokens import Doc, Span

from ..errors import check_choice
from ..text.pairs import texts_of
from ..text.span_groups import ANSWER_KEY, ANSWER_LABEL, SRL_KEY, clusters_of

SPANCAT_KEY = "sc"

# The text and the label of each annotation in a Doc. A class has no text.
Parts = list[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class Annotation:
    """What a reader must find in a file, and where it stands in the Docs that it makes.

    name: the value of `task` that asks for it.
    has_classes: there are labels on the whole text, in `doc.cats`.
    has_spans: there are labels on parts of the text. Intents have both.
    is_token_tags: each of those parts is one token, with its label in `token.tag_`.
    may_overlap: the parts are kept in the span group `SPANCAT_KEY`, and not in `doc.ents`.
    can_cut: a Doc that is cut between sentences loses nothing.
    column_names: what people call a column of such tags, as `plain_name` writes it.
    texts: how many texts a Doc holds. shared: the one of them that several Docs may share.
    """

    name: str
    labelled_parts: Callable[[Doc], Parts]
    has_classes: bool = False
    has_spans: bool = True
    is_token_tags: bool = False
    may_overlap: bool = False
    can_cut: bool = False
    column_names: tuple[str, ...] = ()
    texts: Literal[1, 2] = 1
    shared: Literal[0, 1] = 0

    @property
    def has_slots(self) -> bool:
        """Whether a text has both a class and spans."""
        return self.has_classes and self.has_spans

    def labels_of(self, doc: Doc) -> list[str]:
        """The label of each such annotation in a Doc."""
        return [label for _, label in self.labelled_parts(doc)]

    def shared_text(self, doc: Doc) -> str:
        """The text by which Docs are kept on one side of a split.

        The questions on one context belong together, as do the hypotheses of one premise.
        """
        return texts_of(doc)[self.shared].text if self.texts == 2 and len(doc) else doc.text


def _parts(spans: Iterable[Span], label: str = "") -> Parts:
    return [(span.text, label or span.label_) for span in spans]


def _tags(doc: Doc) -> Parts:
    return [(token.text, token.tag_) for token in doc if token.tag]


def _classes(doc: Doc) -> Parts:
    return [("", label) for label, value in doc.cats.items() if value]


def _mentions(doc: Doc) -> Parts:
    return _parts((span for cluster in clusters_of(doc) for span in cluster), "mention")


ENTITIES = Annotation(
    "ner",
    lambda doc: _parts(doc.ents),
    can_cut=True,
    column_names=("ner", "ne", "nertag", "nertags", "entity"),
)
CHUNKS = replace(ENTITIES, name="chunk", column_names=("chunk", "chunktag", "chunktags"))
TOKEN_TAGS = Annotation(
    "pos",
    _tags,
    is_token_tags=True,
    can_cut=True,
    column_names=("pos", "xpos", "upos", "postag", "postags"),
)
CLASSES = Annotation("textcat", _classes, has_classes=True, has_spans=False)
INTENTS = Annotation("intent", lambda doc: _classes(doc) + _parts(doc.ents), has_classes=True)
ROLES = Annotation("srl", lambda doc: _parts(doc.spans.get(SRL_KEY, doc.ents)))
NESTED_SPANS = Annotation(
    "spancat",
    lambda doc: _parts(doc.spans.get(SPANCAT_KEY, doc.ents)),
    may_overlap=True,
    can_cut=True,
)
PAIR_CLASSES = replace(CLASSES, name="pair", texts=2)
ANSWERS = Annotation(
    "qa", lambda doc: _parts(doc.spans.get(ANSWER_KEY, ()), ANSWER_LABEL), texts=2, shared=1
)
CLUSTERS = Annotation("coref", _mentions)

ANNOTATIONS = {
    annotation.name: annotation
    for annotation in (
        ENTITIES,
        CHUNKS,
        TOKEN_TAGS,
        CLASSES,
        INTENTS,
        ROLES,
        NESTED_SPANS,
        PAIR_CLASSES,
        ANSWERS,
        CLUSTERS,
    )
}


def get_annotation(task: str) -> Annotation:
    """The annotation of that name, or an error that lists the names."""
    check_choice("The task", task, ANNOTATIONS)
    return ANNOTATIONS[task]
