"""`spacy-ctxemb.Gazetteer.v1`: where each word stands in the matches of a word list.

A word can be the first, an inner, the last or the only word of a match. Each label has a fixed
random vector for each of these places, and a word gets the sum of those that apply. The layer
above learns how far to trust them.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from spacy.strings import get_string_id
from spacy.tokens import Doc
from thinc.api import Model, deserialize_attr, serialize_attr, to_numpy

from ...errors import CtxembError, check_choice, check_rates, check_sizes
from ...io.files import DEFAULT_ENCODING
from ...io.patterns import read_patterns
from ...predict.packing import Floats
from ...text.languages import blank_pipeline
from ...text.word_list import WordList
from ..bridge import Embedder, Output, to_output
from ..options import LayerOptions, declare, options_of

_FIRST, _INNER, _LAST, _ONLY = _PLACES = range(4)


@dataclass(kw_only=True)
class GazetteerOptions(LayerOptions):
    """The settings of `build_gazetteer`."""

    patterns: str | None
    encoding: str
    attr: str
    dropout: float


def build_gazetteer(
    *,
    patterns: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    attr: str = "LOWER",
    width: int = 64,
    dropout: float = 0.3,
) -> Embedder:
    """An embedder of `width` columns, which are zero for a word that is in no match.

    patterns: a file of `entity_ruler` patterns, or of names and labels. It is read once, at
        initialisation, and then saved with the model.
    attr: "LOWER" matches names in any letter case, and "ORTH" only as they are written.
    dropout: the share of the matches that training hides, so that the model goes on finding
        names that the list lacks.
    """
    check_choice("attr", attr := attr.upper(), ("LOWER", "ORTH"))
    check_sizes(width=width)
    check_rates(dropout=dropout)
    options = GazetteerOptions(
        reach="sentence", patterns=patterns, encoding=encoding, attr=attr, dropout=dropout
    )
    return Model(
        "ctxemb_gazetteer",
        forward,
        init=init,
        dims={"nO": width},
        params={"places": None},
        # A tagger reads the last two, which say how the list votes on its spans.
        attrs=declare(options, word_list=WordList(), labels=[], weight=0.0, as_written=True),
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Give each word the vectors of its places in the list's matches, as (tokens, width)."""
    if is_train and not model.attrs["labels"]:
        raise CtxembError(
            "The Gazetteer layer has no word list. Set its `patterns` (in a generated config, "
            "--paths.patterns) to a file."
        )
    dropout = options_of(model, GazetteerOptions).dropout if is_train else 0.0
    places = _place_vectors(model)
    numbers = {label: number for number, label in enumerate(model.attrs["labels"])}
    vectors, start = np.zeros((sum(map(len, docs)), model.get_dim("nO")), np.float32), 0
    for doc in docs:
        own, start = vectors[start : start + len(doc)], start + len(doc)
        found = _places_in(doc, model.attrs["word_list"], dropout)
        for (label, place), tokens in sorted(found.items()):
            # A token that is listed twice still gets the vector once.
            own[tokens] += places[numbers[label], place]
    return to_output(model, docs, vectors)


def _places_in(doc: Doc, word_list: WordList, dropout: float) -> dict[tuple[str, int], list[int]]:
    """For each label and place, the tokens that have it in some match."""
    matches = word_list.find(doc)
    if dropout:
        # A name that is listed under several labels is hidden under all of them.
        extents = dict.fromkeys(match[:2] for match in matches)
        is_hidden = dict(zip(extents, np.random.random(len(extents)) < dropout, strict=True))
        matches = [match for match in matches if not is_hidden[match[:2]]]
    found = defaultdict[tuple[str, int], list[int]](list)
    # The matches are sorted, so the inner words up to here are marked already.
    marked = defaultdict[str, int](int)
    for start, end, label in matches:
        if end - start == 1:
            found[label, _ONLY].append(start)
            continue
        found[label, _FIRST].append(start)
        found[label, _LAST].append(end - 1)
        for token in range(max(start + 1, marked[label]), end - 1):
            if not doc[token].is_space:
                found[label, _INNER].append(token)
        marked[label] = max(marked[label], end - 1)
    return found


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Load the word list that the config names, unless the layer has one."""
    options = options_of(model, GazetteerOptions)
    if options.patterns is not None and not model.attrs["labels"]:
        tokenizer = blank_pipeline(X[0].lang_ if X and X[0].lang_ else "xx").tokenizer
        patterns = read_patterns(Path(options.patterns), options.encoding)
        set_word_list(model, WordList.compile(patterns, tokenizer, options.attr), add_labels=True)


def set_word_list(model: Embedder, word_list: WordList, *, add_labels: bool = False) -> None:
    """Replace the layer's list. add_labels: accept new labels, since training will follow."""
    known = list(model.attrs["labels"])
    if added := [label for label in word_list.labels if label not in known]:
        if known and not add_labels:
            raise CtxembError(
                f"The model was trained with a word list of {', '.join(known)}, so {added[0]!r} "
                "would mean nothing to it. Train it further, with --from and --patterns."
            )
        new = [_random_places(label, model.get_dim("nO")) for label in added]
        places: Any = np.stack([*_place_vectors(model), *new])
        model.set_param("places", model.ops.asarray3f(places))
    model.attrs["labels"] = [*known, *added]
    model.attrs["word_list"] = word_list


def _place_vectors(model: Embedder) -> Floats:
    """(labels, places, width), on the host."""
    if not model.has_param("places"):
        return np.zeros((0, len(_PLACES), model.get_dim("nO")), dtype=np.float32)
    return np.asarray(to_numpy(model.get_param("places")))  # type: ignore[no-untyped-call]


def _random_places(label: str, width: int) -> Floats:
    """(places, width). The places share a part, so that what is learned of one helps the others."""
    generator = np.random.default_rng(get_string_id(label))
    shared, own = generator.normal(size=width), generator.normal(size=(len(_PLACES), width))
    return np.asarray((shared + own) * 0.5**0.5, np.float32)


@serialize_attr.register(WordList)
def _serialize(_: WordList, value: WordList, name: str, model: Embedder) -> bytes:
    return value.to_bytes()


@deserialize_attr.register(WordList)
def _deserialize(_: WordList, value: bytes, name: str, model: Embedder) -> WordList:
    return WordList.from_bytes(value)
