"""Making one entry of a text that was annotated several times."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from ..entries import Entry, Mark
from ..options import ReadOptions

# Returns the entries that take a group's place, and whether its members contradict each other.
_Merge = Callable[[Sequence[Entry], ReadOptions], tuple[list[Entry], bool]]
_FOR_CLASSES = "Without a majority, each answer is kept as an example."
_FOR_SPANS = "Spans without a majority count as missing annotation."


def merge_entries(entries: Sequence[Entry], options: ReadOptions) -> list[Entry]:
    """Count the votes on each question, and then join the passes over each text."""
    voted = _merge(entries, lambda entry: entry.votes, _vote, options)
    return _merge(voted, lambda entry: entry.passes, _join, options)


def _merge(
    entries: Sequence[Entry], key: Callable[[Entry], Hashable], merge: _Merge, options: ReadOptions
) -> list[Entry]:
    groups: dict[Hashable, list[Entry]] = defaultdict(list)
    for index, entry in enumerate(entries):
        groups[index if key(entry) is None else (key(entry), entry.text)].append(entry)
    merged, advice = [], _FOR_CLASSES if options.wanted.has_classes else _FOR_SPANS
    for group in groups.values():
        found, is_disputed = merge(group, options) if len(group) > 1 else (group, False)
        merged += found
        if is_disputed:
            options.report("texts whose annotations disagree", group[0].origin, advice)
    fewer = len(entries) - len(merged)
    options.count("annotations that were merged with another of their text", fewer)
    return merged


def _vote(group: Sequence[Entry], options: ReadOptions) -> tuple[list[Entry], bool]:
    """Keep what more than half say. Where half or more marked something else, nothing is known."""
    group = [e for e in group if e.marks or e.cats or not e.may_be_unlabelled] or group
    first, is_disputed = group[0], False
    if options.wanted.has_spans and (voters := [e for e in group if e.is_complete or e.marks]):
        marks, is_disputed = _vote_on_marks(voters)
        first = replace(voters[0], marks=marks)
    if not options.wanted.has_classes:
        return [first], is_disputed
    answers = [frozenset(entry.cats.items()) for entry in group]
    best, count = Counter(answers).most_common(1)[0]
    kept = [best] if 2 * count > len(group) else dict.fromkeys(answers)
    # Answers that stay apart must not be joined as passes afterwards.
    passes = first.passes if len(kept) == 1 else None
    found = [replace(first, cats=group[answers.index(each)].cats, passes=passes) for each in kept]
    return found, is_disputed or count < len(group)


def _vote_on_marks(group: Sequence[Entry]) -> tuple[list[Mark], bool]:
    votes = Counter(mark for entry in group for mark in dict.fromkeys(_bare(entry.marks)))
    marked = [{at for m in entry.marks for at in range(m.start, m.end)} for entry in group]
    marks = []
    for mark, count in votes.items():
        characters = range(mark.start, mark.end)
        if 2 * count > len(group):
            marks.append(mark)
        elif 2 * sum(not own.isdisjoint(characters) for own in marked) >= len(group):
            marks.append(mark._replace(label=""))
    return marks, any(count < len(group) for count in votes.values())


def _join(group: Sequence[Entry], options: ReadOptions) -> tuple[list[Entry], bool]:
    """Take all that the passes found, but for spans that contradict one of another pass."""
    cats = {label: value for entry in group for label, value in entry.cats.items()}
    is_disputed = any(entry.cats.items() - cats.items() for entry in group)
    passes = [dict.fromkeys(_bare(entry.marks)) for entry in group]
    votes = Counter(mark for marks in passes for mark in marks)
    # A span group holds spans that overlap, so there they are no rivals.
    covers = [(own, _by_character(own)) for own in passes if not options.wanted.may_overlap]
    marks = []
    for mark, count in votes.items():
        rivals = [
            votes[other]
            for others, cover in covers
            if mark not in others
            for at in range(mark.start, mark.end)
            for other in cover.get(at, ())
        ]
        is_disputed |= bool(rivals)
        marks.append(mark if count > max(rivals, default=0) else mark._replace(label=""))
    is_complete = any(entry.is_complete for entry in group)
    return [replace(group[0], marks=marks, cats=cats, is_complete=is_complete)], is_disputed


def _by_character(marks: Iterable[Mark]) -> dict[int, list[Mark]]:
    found = defaultdict(list)
    for mark in marks:
        for at in range(mark.start, mark.end):
            found[at].append(mark)
    return found


def _bare(marks: Iterable[Mark]) -> list[Mark]:
    return [Mark(mark.start, mark.end, mark.label) for mark in marks]
