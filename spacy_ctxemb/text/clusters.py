"""Where a Doc keeps its coreference: one span group for each cluster of mentions."""

import re
from collections.abc import Iterable, Sequence

from spacy.tokens import Doc, Span

CLUSTER_PREFIX = "coref_clusters_"
_KEY = re.compile(rf"{CLUSTER_PREFIX}\d+")


def clusters_of(doc: Doc) -> list[list[Span]]:
    """The mentions of each cluster that a Doc has."""
    return [list(group) for key, group in doc.spans.items() if _KEY.fullmatch(key) and len(group)]


def set_clusters(doc: Doc, clusters: Iterable[Sequence[Span]]) -> None:
    """Replace a Doc's clusters. They are numbered from 1, in the order of their first mentions."""
    for key in list(filter(_KEY.fullmatch, doc.spans)):
        del doc.spans[key]
    in_order = sorted((sorted(cluster, key=_place) for cluster in clusters), key=_first_place)
    for number, cluster in enumerate(in_order, start=1):
        doc.spans[f"{CLUSTER_PREFIX}{number}"] = cluster


def _place(mention: Span) -> tuple[int, int]:
    return mention.start, -mention.end


def _first_place(cluster: Sequence[Span]) -> tuple[int, int]:
    return _place(cluster[0])
