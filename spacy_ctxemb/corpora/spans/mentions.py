"""Putting the mentions that a file lists into a Doc's clusters."""

from collections import defaultdict
from collections.abc import Iterable

from spacy.tokens import Doc

from ...text.span_groups import set_clusters
from ..options import ReadOptions
from ..origin import Origin

# A mention's first token, and the token after its last.
Tokens = tuple[int, int]
# A mark on a word: its opening bracket or "", the name of its cluster, and its closing bracket.
Bracket = tuple[str, str, str]


def pair_brackets(words: Iterable[tuple[Origin, Iterable[Bracket]]]) -> dict[str, list[Tokens]]:
    """The mentions of each cluster, from the brackets on each word of a document."""
    clusters: dict[str, list[Tokens]] = defaultdict(list)
    opened: dict[str, list[tuple[int, Origin]]] = defaultdict(list)
    for place, (origin, brackets) in enumerate(words):
        for opens, name, closes in brackets:
            if opens:
                opened[name].append((place, origin))
            if closes and not opened[name]:
                raise origin.error(f"the bracket {name}) closes, but was never opened.")
            if closes:
                clusters[name].append((opened[name].pop()[0], place + 1))
    if unclosed := [(starts[0], name) for name, starts in opened.items() if starts]:
        (_, origin), name = min(unclosed)
        raise origin.error(f"the bracket ({name} is never closed.")
    return clusters


def with_clusters(doc: Doc, clusters: Iterable[Iterable[Tokens]], options: ReadOptions) -> Doc:
    """Set a Doc's clusters. The scores need each mention in only one, so it stays in the first."""
    seen: set[Tokens] = set()
    kept = []
    for cluster in clusters:
        own = set(cluster)
        options.count("mentions in a second cluster, which were left out of it", len(own & seen))
        kept.append([doc[start:end] for start, end in own - seen])
        seen |= own
    set_clusters(doc, filter(None, kept))
    return doc
