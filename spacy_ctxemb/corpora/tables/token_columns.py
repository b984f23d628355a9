"""Working out which columns of a column file hold the tokens, the tags and the sentence ids."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, pairwise, takewhile

from ...errors import CtxembError
from ...io.tables import MARKUP, MOST_TITLE_ROWS, Fields, Table, is_hashed, plain_name
from ...text.tags import MISSING, OUTSIDE, LabelledSpan, span_labels, spans_from_tags, split_tag
from ..annotations import CHUNKS
from ..sources.field_names import (
    SPECIFIC_TAG_NAMES,
    TAG_NAMES,
    TOKEN_NAMES,
    find_column,
    listing,
    name_column,
)
from ..sources.source import Source
from ..spans.tags import describe_scheme, span_scheme
from .conllu_columns import FILLERS, FORM, MISC, TOKEN_NUMBER, UPOS, XPOS

_ALL_TAG_NAMES = {*TAG_NAMES, *SPECIFIC_TAG_NAMES}
_SENTENCE_ID = re.compile(r"sentence#?|sent(ence)?(id|idx|no|nr|num|number)")
_OTHER_ID = re.compile(r".*(id|idx|#)|sent|doc(ument)?|file(name)?|text")
DOCUMENT_ID = re.compile(r"(doc|file|article).*")
_COLUMNS_COMMENT = re.compile(r"#\s*global\.columns\s*=(.*)")
_CHUNK_LABELS = {"NP", "VP"}


@dataclass(frozen=True)
class Layout:
    """What each column is for. Columns count from 0.

    first_row: where the data begins. header: its fields, if there is one.
    number: the column that numbers the tokens, if any.
    tags: for each column of tags that is read, its values as tags with a prefix.
    ids: the columns whose values change where a sentence begins.
    has_sentence_ids: one of them is known to number sentences, so blank rows mean nothing.
    document: the one of them that names the source document.
    """

    first_row: int
    header: Fields | None
    width: int
    number: int | None
    token: int
    tags: Mapping[int, Mapping[str, str]]
    ids: Sequence[int]
    has_sentence_ids: bool
    document: int | None

    @property
    def tag(self) -> int:
        """The main column of tags."""
        return list(self.tags)[-1]

    @property
    def is_conllu(self) -> bool:
        """Whether the first ten columns are CoNLL-U's."""
        return (self.number, self.token) == (0, FORM) and self.width > MISC


def is_document_marker(row: Fields) -> bool:
    """Whether a row is CoNLL-2003's `-DOCSTART-`, perhaps after a number."""
    return any(field.upper().rstrip("-") == "-DOCSTART" for field in row[:2])


def markup_name(row: Fields) -> str | None:
    """The element's name, if a row is a line of XML such as `</s>`."""
    match = MARKUP.fullmatch(" ".join(row)) if row[0].startswith("<") else None
    return match[1].lower() if match else None


def find_layout(source: Source, table: Table) -> Layout:
    """Look at all the rows, and say in `source.reading` what was found."""
    options = source.options
    first_row, header = _find_header(source, table)
    distinct = Counter(islice(table.rows, first_row, None))
    filled = {
        row: count
        for row, count in distinct.items()
        if row and row != header and not is_document_marker(row) and not markup_name(row)
    }
    sample = {row: count for row, count in filled.items() if not is_hashed(row)} or filled
    if not sample:
        raise CtxembError(f"{source.name} is empty: it holds no tokens.")
    first = next(iter(sample))
    origin = source.origin(table.lines[table.rows.index(first, first_row)])
    widths: Counter[int] = Counter()
    for row, count in sample.items():
        widths[len(row)] += count
    width = max(widths, key=lambda size: (widths[size], size))
    if width == 1:
        raise origin.error("only one column. Each token needs a tag beside it.")
    usual = {row: count for row, count in sample.items() if len(row) == width}
    columns = TokenColumns(source, table, usual, header)
    ids, has_sentence_ids = columns.find_ids()
    free = [index for index in range(width) if index not in ids]
    number = free[0] if len(free) > 2 and columns.share(free[0], _is_number) > 0.9 else None
    token = columns.find_token([index for index in free if index != number])
    number = None if number == token else number
    is_conllu = (number, token) == (0, FORM) and width > MISC
    tags = columns.find_tags([i for i in free if i != token], token, is_conllu)
    if not tags:
        is_pos = options.wanted.is_token_tags
        wanted = "part-of-speech tags" if is_pos else "tags such as O, B-PER and I-PER"
        raise origin.error(
            f"no column holds {wanted} (this line: {' '.join(first)[:80]!r}). Check --task and "
            "--format, or pass --column."
        )
    schemes = {index: columns.scheme(index) for index in tags}
    uses = [f"tokens from {columns.name(token)}"]
    uses += [f"tags from {columns.name(i)}{describe_scheme(schemes[i])}" for i in tags]
    uses += [f"sentences by {columns.name(index)}" for index in ids]
    source.reading = ", ".join(uses)
    document = next((i for i in ids if DOCUMENT_ID.fullmatch(columns.plain_names[i])), None)
    return Layout(first_row, header, width, number, token, schemes, ids, has_sentence_ids, document)


def _find_header(source: Source, table: Table) -> tuple[int, Fields | None]:
    """The index of the first row of data, and the header above it. Above that may be a title."""
    rows, options = table.rows, source.options
    if source.has_header:
        return 1, rows[0]
    if rows and (declared := _COLUMNS_COMMENT.fullmatch(" ".join(rows[0]))):
        return 1, tuple(declared[1].split())
    given = set(map(plain_name, options.column_names))
    filled = ((i, row) for i, row in enumerate(rows) if row and not is_hashed(row))
    top = list(islice(filled, MOST_TITLE_ROWS + 1))
    for place, (index, row) in enumerate(top[:MOST_TITLE_ROWS]):
        names = set(map(plain_name, row))
        if given and given <= names:
            return index + 1, row
        if any(map(_is_span_tag, row[1:])):
            break
        has_token = not names.isdisjoint((*TOKEN_NAMES, "text"))
        if has_token and names & _ALL_TAG_NAMES:
            # In "text POS", the second word is a tag if it stands beside other tokens too.
            if not any(other[1:] == row[1:] and other != row for other in rows):
                return index + 1, row
        elif (
            not options.wanted.is_token_tags
            and (place == 0 or has_token)
            and place + 1 < len(top)
            and _heads_span_tags(row, top[place + 1][1], rows)
        ):
            if not has_token:
                options.count("rows without a tag, which were read as the header")
            return index + 1, row
    return 0, None


def _heads_span_tags(row: Fields, below: Fields, rows: Sequence[Fields]) -> bool:
    """Whether a row of unknown names is a header: tags stand under a name that is no label."""
    places = [index for index, field in enumerate(below) if _is_span_tag(field)]
    if len(row) != len(below) or not places or any(map(split_tag, row)) or is_document_marker(row):
        return False
    others = {other[i] for other in set(rows) - {row} if len(other) == len(row) for i in places}
    labels = tuple(label.upper() for label in span_labels(others))
    names = [row[index] for index in places]
    # A tag with a mistyped prefix, or with none, is a fault to report and no header.
    are_names = all(name[:1].isalpha() and name[1:2] not in ("", "-", "_") for name in names)
    return bool(labels) and are_names and not any(n in others or n.upper() in labels for n in names)


class TokenColumns:
    """The values of each column, counted over the rows that have the usual width."""

    def __init__(
        self, source: Source, table: Table, rows: Mapping[Fields, int], header: Fields | None
    ) -> None:
        self.source, self.options, self.table, self.rows = source, source.options, table, rows
        self.wanted, self.width = source.wanted, len(next(iter(rows)))
        self.names = [*(header or ()), *[""] * self.width][: self.width]
        self.plain_names = list(map(plain_name, self.names))
        self.values: list[Counter[str]] = [Counter() for _ in range(self.width)]
        for row, count in rows.items():
            for values, field in zip(self.values, row, strict=True):
                values[field] += count
        self.span_schemes = {
            index: scheme
            for index, values in enumerate(self.values)
            if (scheme := span_scheme(values)) is not None
        }
        self._first_rows = [row for row in table.rows[:100_000] if row in rows or not row]
        self.has_blank_rows = sum(is_filled for is_filled, _ in groupby(self._first_rows, bool)) > 1
        given = partial(find_column, source.name, names=self.names)
        self.given_tag = given("--column", self.options.column)
        self.given_token = given("--text-column", self.options.text_column)
        self.given_id = given("--sentence-column", self.options.sentence_column)

    def name(self, index: int) -> str:
        """A column as the user sees it."""
        return name_column(index, self.names)

    def shown(self, index: int) -> str:
        """A column with its commonest values."""
        common = (value for value, _ in self.values[index].most_common(4) if value != OUTSIDE)
        return f"{self.name(index)}, with {listing(common):.60}"

    def share(self, index: int, test: Callable[[str], object]) -> float:
        """The share of a column's cells that pass a test."""
        values = self.values[index]
        return sum(count for value, count in values.items() if test(value)) / values.total()

    def scheme(self, index: int) -> Mapping[str, str]:
        """A column's values as span tags with a prefix, if the task wants such."""
        return {} if self.wanted.is_token_tags else self.span_schemes.get(index, {})

    def _runs(self, index: int) -> list[str]:
        """The value of each run in a column where half of the rows repeat the one above."""
        values = [row[index] for row in self._first_rows if row]
        runs = [value for value, _ in groupby(filter(None, values))]
        return runs if 2 * len(runs) <= len(values) and index not in self.span_schemes else []

    def _groups_words(self, index: int) -> bool:
        """Whether a column of ids is about sentences, and not a link on some of the words."""
        common = self.values[index].most_common(1)[0][0]
        is_sparse = common in FILLERS and (common != "" or self.has_blank_rows)
        return not is_sparse and bool(self._runs(index))

    def find_ids(self) -> tuple[list[int], bool]:
        """The columns of ids, and whether one of them is known to number the sentences."""
        free = [i for i in range(self.width) if i not in (self.given_tag, self.given_token)]
        named = [i for i in free if _SENTENCE_ID.fullmatch(self.plain_names[i])]
        sentences = named if self.given_id is None else [self.given_id]
        if sentences:  # A speaker's or a word's id may change inside a sentence.
            ids = [i for i in free if i in sentences or DOCUMENT_ID.fullmatch(self.plain_names[i])]
        elif any(self.names):
            ids = [i for i in free if _OTHER_ID.fullmatch(self.plain_names[i])]
            ids = list(filter(self._groups_words, ids))
        else:
            ids = list(takewhile(lambda i: i in free and self._runs(i), range(self.width - 2)))
            if len(self.values[len(ids)]) <= 2 or len(ids) in self.span_schemes:
                ids = []  # The words must follow them.
        ids = ids or self._unnamed_ids(free)
        return (ids, bool(sentences)) if self.width - len(ids) > 1 else ([], False)

    def _unnamed_ids(self, free: Sequence[int]) -> list[int]:
        """The columns whose values never come back, unless blank rows part the sentences."""
        known = {*TOKEN_NAMES, *_ALL_TAG_NAMES}
        free = [i for i in free if 2 < self.width <= MISC and self.plain_names[i] not in known]
        # Parts of speech and features can come in runs too.
        needs_digits = self.has_blank_rows or self.wanted.is_token_tags
        free = [i for i in free if self.share(i, _may_be_id if needs_digits else _is_no_tag) > 0.5]
        runs = {i: self._runs(i) for i in free if self._groups_words(i) and len(self.values[i]) > 1}
        ids = [index for index, values in runs.items() if len(set(values)) == len(values)]
        doubtful = [] if ids else list(runs)
        if self.has_blank_rows:
            pairs = [pair for pair in pairwise(self._first_rows) if all(pair)]
            changes = {
                i: sum(below[i] not in ("", above[i]) for above, below in pairs) for i in ids
            }
            ids, doubtful = [], [i for i in ids if 2 * changes[i] >= len(runs[i])]
        for index in doubtful[:1]:
            self.options.doubt(
                self.source.name,
                f"a sentence could begin wherever {self.shown(index)} changes, or run on. For the "
                f"first, pass --sentence-column {index + 1}.",
            )
        return ids

    def find_token(self, free: Sequence[int]) -> int:
        """The named column, or else the first that holds neither tags nor offsets."""
        if self.given_token is not None:
            return self.given_token
        for name in (*TOKEN_NAMES, "text"):
            if name in self.plain_names:
                return self.plain_names.index(name)
        free = [i for i in free if self.plain_names[i] not in ("lemma", *_ALL_TAG_NAMES)] or free
        words = [i for i in free if self.share(i, _is_number) < 1 and set(self.values[i]) != {""}]
        # Tokens usually come first, but are never far less varied than the words beside them.
        varied = [i for i in words if len(self.values[i]) > 2 * len(self.values[words[0]])]
        varied = [i for i in varied if self.share(i, str.isalpha) > 0.5 and i != self.given_tag]
        if varied and {words[0], varied[0]}.isdisjoint(self.span_schemes):
            self.only([words[0], varied[0]], "tokens", "--text-column")
        if self.wanted.is_token_tags:
            return words[0] if len(words) > 1 or (words and any(self.names)) else free[0]
        # A file of few words may have a word such as "O" in half of its rows.
        tagged = [i for i in words if i in self.span_schemes]
        is_tag_first = len(tagged) == 1 or (tagged and self.share(tagged[0], split_tag) == 1)
        untagged = [i for i in words if i not in tagged] if is_tag_first else words
        return untagged[0] if untagged else next((i for i in free if i not in tagged), free[0])

    def find_tags(self, free: Sequence[int], token: int, is_conllu: bool) -> list[int]:
        """The columns of tags to read. Only `spancat` reads more than one."""
        if self.given_tag == token:
            raise self.source.error(
                f"--column {self.options.column} cannot hold tags. The file "
                f"has columns 1 to {self.width}, with the tokens in {token + 1}."
            )
        if self.given_tag is not None:
            return [self.given_tag]
        if self.wanted.is_token_tags and is_conllu:
            return [UPOS if set(self.values[XPOS]) == {"_"} else XPOS]
        named = [i for i in free if self.plain_names[i] in self.wanted.column_names]
        if self.wanted.is_token_tags:
            named = [i for i in named if self.plain_names[i] == "xpos"] or named
            fitting = named or [i for i in free if i > token and self._may_be_pos(i, token)]
        else:
            fitting = [index for index in free if index in self.span_schemes]
            # A column of nothing but O is padding, and tags with prefixes beat those without.
            fitting = [i for i in fitting if set(self.values[i]) - {OUTSIDE, MISSING}] or fitting
            fitting = [i for i in fitting if not describe_scheme(self.span_schemes[i])] or fitting
        fitting = [i for i in fitting if "pred" not in self.plain_names[i]] or fitting
        if self.wanted.may_overlap or len(fitting) < 2:
            return fitting
        if not self.wanted.is_token_tags:
            fitting = self._outer([i for i in named if i in fitting] or self._suited(fitting))
        return [self.only(fitting, "tags", "--column")]

    def _suited(self, fitting: Sequence[int]) -> Sequence[int]:
        """The columns of the task's kind, as CoNLL-2003 has chunks beside its entities."""
        labels = {i: set(span_labels(self.span_schemes[i].values())) for i in fitting}
        wants_chunks = self.wanted is CHUNKS
        return [i for i in fitting if bool(labels[i] & _CHUNK_LABELS) == wants_chunks] or fitting

    def _outer(self, fitting: Sequence[int]) -> list[int]:
        """The columns but for those with a few spans inside another's, as GermEval has one."""
        spans = {}
        for index in fitting:
            scheme, rows = self.span_schemes[index], self.table.rows
            tags = [scheme.get(r[index], OUTSIDE) if r in self.rows else OUTSIDE for r in rows]
            spans[index] = set(spans_from_tags(tags))
        outer = max(spans.values(), key=len)
        covered = {place for start, end, _ in outer for place in range(start, end)}

        def is_nested(own: set[LabelledSpan]) -> bool:
            inside = sum(covered.issuperset(range(start, end)) for start, end, _ in own - outer)
            return 2 * len(own) < len(outer) and inside >= 0.8 * len(own)

        return [index for index in fitting if not is_nested(spans[index])]

    def only(self, fitting: Sequence[int], what: str, option: str) -> int:
        """The one column that fits. Copies of it are no choice to make."""
        if any(row[index] != row[fitting[0]] for index in fitting[1:] for row in self.rows):
            choices = "; or ".join(map(self.shown, fitting))
            raise self.source.error(
                f"the {what} could be {choices}. Choose one, as with {option} {fitting[0] + 1}."
            )
        return fitting[0]

    def _may_be_pos(self, index: int, token: int) -> bool:
        """Whether a column holds something other than span tags, numbers, fillers or lemmas."""
        lemmas = sum(
            count
            for row, count in self.rows.items()
            if row[index].lower() == row[token].lower() and row[token].isalpha()
        )
        fillers = self.share(index, lambda value: value in ("", "_", "-") or value.isdigit())
        has_prefixes = index in self.span_schemes and self.share(index, split_tag) >= 0.5
        return not has_prefixes and fillers <= 0.9 and lemmas < 0.3 * self.values[index].total()


def _is_number(value: str) -> bool:
    return TOKEN_NUMBER.fullmatch(value) is not None


def _may_be_id(value: str) -> bool:
    return not value or any(map(str.isdigit, value))


def _is_no_tag(value: str) -> bool:
    return not (len(value) > 1 and value.isalpha() and value.isupper())


def _is_span_tag(value: str) -> bool:
    return value != MISSING and split_tag(value) is not None
