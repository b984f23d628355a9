"""The labelled data of a distillation, and making its labels agree with the teacher's."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from spacy.tokens import Doc

from ...corpora.reader import unannotated
from ...corpora.summary import labels_of
from ...errors import CtxembError, warn
from .teacher import Teacher

_SAMPLE_TEXTS = 300
# The teacher must give one class to this share of a gold class's texts for the two to be the same.
_CLEAR_MAJORITY = 0.6


def match_labels(teacher: Teacher, gold: Sequence[Doc]) -> dict[str, str]:
    """New names for the teacher's labels, where the gold data plainly has others for them.

    That is so if they differ only in letter case, or if a classifier has none of the gold classes
    but tells them apart. Any other difference is left to the user, with a warning or an error.
    """
    ours = {label for doc in gold for label in labels_of(doc, teacher.task)}
    by_case = {label.casefold(): label for label in ours}
    free = [name for name in teacher.own_labels if name not in ours and name not in teacher.renamed]
    names = {name: by_case[name.casefold()] for name in free if name.casefold() in by_case}
    theirs = {names.get(label, label) for label in teacher.labels}
    if ours <= theirs:
        if gold and teacher.annotation == "spans" and (extra := sorted(theirs - ours)):
            warn(
                f"The gold data has no {', '.join(extra)}, which the teacher gives. To leave one "
                f"out, pass --rename {extra[0]}= with no new name."
            )
        return names
    if theirs & ours:
        warn(
            f"The teacher never gives {', '.join(sorted(ours - theirs))}, so its labels will teach "
            "the student to miss them. If it has another name for one, pass --rename OLD=NEW."
        )
        return names
    is_exclusive = teacher.annotation == "categories" and not teacher.is_multilabel
    if is_exclusive and not teacher.renamed and (names := _by_agreement(teacher, gold, ours)):
        return names
    raise CtxembError(
        f"The teacher's labels ({', '.join(teacher.labels)}) are none of the gold data's "
        f"({', '.join(sorted(ours))}). Give them the data's names with --rename OLD=NEW."
    )


def _by_agreement(teacher: Teacher, gold: Sequence[Doc], ours: set[str]) -> dict[str, str]:
    names = {}
    for label in sorted(ours):
        sample = islice(
            (doc for doc in gold if doc.cats.get(label)), _SAMPLE_TEXTS // len(ours) + 1
        )
        docs = teacher.label([unannotated(doc, True, teacher.nlp.vocab) for doc in sample])
        answers = Counter(max(doc.cats, key=doc.cats.__getitem__) for doc in docs)
        (answer, count), *_ = answers.most_common()
        if count >= _CLEAR_MAJORITY * len(docs):
            names[answer] = label
    return names if len(names) == len(ours) == len(teacher.labels) else {}
