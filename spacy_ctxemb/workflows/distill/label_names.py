"""Making the teacher's names for its labels agree with those of the gold data."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from spacy.tokens import Doc

from ...errors import CtxembError, warn
from .teacher import Teacher

_SAMPLE_TEXTS = 300
# The teacher must give one class to this share of a gold class's texts for the two to be the same.
_CLEAR_MAJORITY = 0.6


def match_labels(teacher: Teacher, gold: Sequence[Doc]) -> dict[str, str]:
    """New names for the teacher's labels, where the gold data plainly has others for them.

    That is so if they differ only in letter case, or if a classifier tells the gold classes apart
    under other names. If each side still has labels that the other lacks, they may be the same
    under two names, and only the user can say.
    """
    ours = {label for doc in gold for label in teacher.labels_in(doc)}
    names = _by_letter_case(teacher, ours)
    theirs = {names.get(label, label) for label in teacher.labels}
    extra = sorted(theirs - ours - set(teacher.renamed.values()))
    if ours <= theirs:
        if gold and teacher.finds_spans and extra:
            warn(
                f"The gold data has no {', '.join(extra)}, which the teacher gives. To leave one "
                f"out, pass --rename {extra[0]}= with no new name."
            )
        return names
    is_exclusive = not (teacher.target or teacher.is_multilabel)
    if is_exclusive and not teacher.renamed and (agreed := _by_agreement(teacher, gold, ours)):
        return agreed
    if teacher.target:
        # A label cannot be another name for a gold one if the teacher never gives it on such texts.
        texts = (doc for doc in gold if not theirs.issuperset(teacher.labels_in(doc)))
        labelled = teacher.label_anew(islice(texts, _SAMPLE_TEXTS))
        given = {label for doc in labelled for label in teacher.labels_in(doc)}
        extra = [label for label in extra if label in given]
    lacking = ", ".join(sorted(ours - theirs))
    if extra or not theirs & ours:
        label = (extra or teacher.own_labels)[0]
        drop = f" --rename {label}= leaves it out." if teacher.finds_spans else ""
        raise CtxembError(
            f"The labels clash: only the teacher has {', '.join(extra or sorted(theirs))}, and "
            f"only the gold data has {lacking}. Give the teacher's labels the data's names with "
            f"--rename OLD=NEW. --rename {label}={label} keeps one as a label of its own.{drop}"
        )
    warn(f"The teacher never gives {lacking}, so its labels will teach the student to miss them.")
    return names


def _by_letter_case(teacher: Teacher, ours: set[str]) -> dict[str, str]:
    """Two labels of one side that differ only in case are different labels, and match nothing."""
    spellings = Counter(label.casefold() for label in [*ours, *set(teacher.own_labels)])
    by_case = {label.casefold(): label for label in ours if spellings[label.casefold()] == 2}
    free = [name for name in teacher.own_labels if name not in teacher.renamed]
    names = {name: by_case[name.casefold()] for name in free if name.casefold() in by_case}
    return {old: new for old, new in names.items() if old != new}


def _by_agreement(teacher: Teacher, gold: Sequence[Doc], ours: set[str]) -> dict[str, str]:
    names = {}
    for label in sorted(ours):
        sample = islice(
            (doc for doc in gold if doc.cats.get(label)), _SAMPLE_TEXTS // len(ours) + 1
        )
        docs = teacher.label_anew(sample)
        answers = Counter(max(doc.cats, key=doc.cats.__getitem__) for doc in docs)
        (answer, count), *_ = answers.most_common()
        if count >= _CLEAR_MAJORITY * len(docs):
            names[answer] = label
    keeps_shared = all(old == new for old, new in names.items() if old in ours)
    if not (keeps_shared and len(names) == len(ours) == len(teacher.labels)):
        return {}
    return {old: new for old, new in names.items() if old != new}
