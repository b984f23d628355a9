"""Reading and filling a `DocBin` quickly when its Docs have span groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from spacy.tokens import Doc, DocBin
from spacy.vocab import Vocab
from srsly import msgpack

_BATCH_DOCS = 256


@contextmanager
def known_plugins() -> Iterator[None]:
    """Within the block, srsly does not search the installed packages for each value it packs.

    That search takes most of a millisecond, and spaCy packs each span group by itself.
    """
    names = ("msgpack_encoders", "msgpack_decoders")
    registries = [getattr(msgpack, name) for name in names if hasattr(msgpack, name)]
    for registry in registries:
        registry.get_all = registry.get_all().copy
    try:
        yield
    finally:
        for registry in registries:
            vars(registry).pop("get_all", None)


def docs_of(store: DocBin, vocab: Vocab) -> Iterator[Doc]:
    """As `store.get_docs`."""
    docs = store.get_docs(vocab)
    while True:
        with known_plugins():
            batch = list(islice(docs, _BATCH_DOCS))
        if not batch:
            return
        yield from batch
