"""Putting the mentions that a file lists into a Doc's clusters."""

from collections.abc import Iterable

from spacy.tokens import Doc

from ..text.clusters import set_clusters
from .options import ReadOptions

# A mention's first token, and the token after its last.
Tokens = tuple[int, int]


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
