"""What people call their columns and fields, and how messages name them.

The names are as `plain_name` writes them, with the likeliest first.
"""

import re
from collections.abc import Collection, Iterable, Sequence

from ...errors import CtxembError
from ...io.tables import plain_name
from ..annotations import ANNOTATIONS
from ..options import Column

TEXT_NAMES = (
    *("text", "texts", "sentence", "content", "review", "comment", "commenttext", "message"),
    *("body", "document", "question", "tweet", "utterance", "data"),
    *("texto", "texte", "testo", "tekst"),
)
LABEL_NAMES = (
    *("label", "labels", "category", "categories", "class", "classes", "cats", "tag", "tags"),
    *("target", "intent", "topic", "topics", "sentiment", "y"),
    *("etiqueta", "categoria", "kategorie", "categorie", "classe", "klasse"),
)
TOKEN_NAMES = ("token", "tokens", "word", "words", "form")
TAG_NAMES = ("tag", "tags", "label", "labels", "bio", "iob", "slot", "slots", "slotlabels")
# The names that say which kind of tags a column has.
SPECIFIC_TAG_NAMES = {name for each in ANNOTATIONS.values() for name in each.column_names}
PAIR_NAMES = (
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("sentencea", "sentenceb"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("#1string", "#2string"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("text", "textpair"),
    ("first", "second"),
)
CLUSTER_FIELDS = ("clusters", "mention_clusters", "coref_clusters")
# How tables write yes and no, in lower case.
FLAGS = dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), True)
FLAGS |= dict.fromkeys(("0", "0.0", "0,0", "false", "no", ""), False)


def first_named(names: Collection[str], wanted: Iterable[str]) -> str | None:
    """The field whose plain name comes first among the wanted ones."""
    plain = {plain_name(name): name for name in names}
    return next((plain[name] for name in wanted if name in plain), None)


def find_column(path: str, option: str, column: Column, names: Sequence[str]) -> int | None:
    """The index of the column that an option asks for.

    names: one for each column, and empty where the file has no header.
    """
    if column is None:
        return None
    if isinstance(column, int):
        if 1 <= column <= len(names):
            return column - 1
    else:
        for spell in (str, plain_name):
            if spell(column) in (spelled := list(map(spell, names))):
                return spelled.index(spell(column))
    listed = f": {listing(names)}" if any(names) else ", and no header"
    raise CtxembError(
        f"{path}: {option} {column} is not one of its columns. It has columns 1 to "
        f"{len(names)}{listed}."
    )


def is_rival(name: str, values: Sequence[str], other_name: str, others: Sequence[str]) -> bool:
    """Whether a column is another opinion on the labels, such as a correction. Names are plain."""
    if name == "goldlabel" or "pred" in other_name:
        return False
    found = set(others) - {""}
    are_alike = 2 * len(found & set(values)) > len(found)
    # Numbers and flags are alike whatever they stand for.
    are_words = any(value.lower() not in FLAGS and not value[-1].isdigit() for value in found)
    is_named = re.search("label|gold|true|correct|final", other_name)
    differ = any(other not in ("", value) for value, other in zip(values, others, strict=True))
    return are_alike and differ and bool(are_words or is_named)


def name_column(index: int, names: Sequence[str]) -> str:
    """A column as the user sees it, such as `column 2 (Tag)`."""
    return f"column {index + 1}" + (f" ({names[index]:.40})" if names[index] else "")


def listing(names: Iterable[str], most: int = 12) -> str:
    """Names for a message, cut short if there are many."""
    shown = [f"{name:.40}" for name in names if name]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)
