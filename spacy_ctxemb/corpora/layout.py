"""Working out which columns of a column file hold the tokens, the tags and the sentence ids."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from ..errors import CtxembError, warn
from ..io.tables import MARKUP, MOST_TITLE_ROWS, Fields, Table, plain_name
from ..text.tags import MISSING, OUTSIDE, span_labels, spans_from_tags, split_tag
from .records import TOKEN_NAMES, find_column, name_column
from .source import Source
from .syntax import FILLERS, FORM, MISC, TOKEN_NUMBER, UPOS, XPOS
from .tagged import describe_scheme, span_scheme

# The names of the columns of tags that belong to one task, as `plain_name` writes them.
TASK_COLUMNS = {
    "pos": ("pos", "xpos", "upos", "postag", "postags"),
    "chunk": ("chunk", "chunktag", "chunktags"),
    "ner": ("ner", "ne", "nertag", "nertags", "entity"),
}
TAG_NAMES = ("tag", "tags", "label", "labels", "bio", "iob")
_ALL_TAG_NAMES = {*TAG_NAMES, *(name for names in TASK_COLUMNS.values() for name in names)}
_SENTENCE_ID = re.compile(r"sentence#?|sent(ence)?(id|idx|no|nr|num|number)")
_OTHER_ID = re.compile(r".*(id|idx|#)|sent|doc(ument)?|file(name)?|text")
_DOCUMENT_ID = re.compile(r"(doc|file|article).*")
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
        return next(reversed(list(self.tags)))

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
    sample = {row: count for row, count in filled.items() if not row[0].startswith("#")} or filled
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
    columns = _Columns(source, table, {r: n for r, n in sample.items() if len(r) == width}, header)
    ids, has_sentence_ids = columns.find_ids()
    free = [index for index in range(width) if index not in ids]
    number = free[0] if len(free) > 2 and columns.share(free[0], _is_number) > 0.9 else None
    token = columns.find_token([index for index in free if index != number])
    number = None if number == token else number
    is_conllu = (number, token) == (0, FORM) and width > MISC
    tags = columns.find_tags([i for i in free if i != token], token, is_conllu)
    if not tags:
        is_pos = options.annotation == "tags"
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
    document = next((i for i in ids if _DOCUMENT_ID.fullmatch(columns.plain_names[i])), None)
    return Layout(first_row, header, width, number, token, schemes, ids, has_sentence_ids, document)


def _find_header(source: Source, table: Table) -> tuple[int, Fields | None]:
    """The index of the first row of data, and the header above it. Above that may be a title."""
    rows, options = table.rows, source.options
    if source.has_header:
        return 1, rows[0]
    if rows and (declared := _COLUMNS_COMMENT.fullmatch(" ".join(rows[0]))):
        return 1, tuple(declared[1].split())
    given = set(map(plain_name, options.column_names))
    filled = ((i, row) for i, row in enumerate(rows) if row and not row[0].startswith("#"))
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
            options.annotation != "tags"
            and (place == 0 or has_token)
            and place + 1 < len(top)
            and _heads_span_tags(row, top[place + 1][1], rows)
        ):
            if not has_token:
                origin = source.origin(table.lines[index])
                warn(f"{origin}: {' '.join(row)!r:.80} is taken as a header.")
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


class _Columns:
    """The values of each column, counted over the rows that have the usual width."""

    def __init__(
        self, source: Source, table: Table, rows: Mapping[Fields, int], header: Fields | None
    ) -> None:
        self.source, self.options, self.table, self.rows = source, source.options, table, rows
        self.width = len(next(iter(rows)))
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
        self._span_counts: dict[int, int] = {}
        self.given_tag, self.given_token, self.given_id = (
            find_column(source.name, option, column, self.names)
            for option, column in (
                ("--column", self.options.column),
                ("--text-column", self.options.text_column),
                ("--sentence-column", self.options.sentence_column),
            )
        )

    def name(self, index: int) -> str:
        return name_column(index, self.names)

    def share(self, index: int, test: Callable[[str], object]) -> float:
        values = self.values[index]
        return sum(count for value, count in values.items() if test(value)) / values.total()

    def scheme(self, index: int) -> Mapping[str, str]:
        return {} if self.options.annotation == "tags" else self.span_schemes.get(index, {})

    def _comes_in_runs(self, index: int) -> bool:
        """Whether at least half of the rows repeat the value above them, as ids do."""
        values = [row[index] for row in self.table.rows[:100_000] if row in self.rows]
        repeats = sum(above == value or not value for above, value in pairwise(values))
        return 2 * repeats >= len(values) and index not in self.span_schemes and any(values)

    def _groups_words(self, index: int) -> bool:
        """Whether a column of ids is about sentences, and not a link on some of the words."""
        common = self.values[index].most_common(1)[0][0]
        is_sparse = common in FILLERS and (common != "" or () in self.table.rows[2:-1])
        return not is_sparse and self._comes_in_runs(index)

    def find_ids(self) -> tuple[list[int], bool]:
        """The columns of ids, and whether one of them is known to number the sentences."""
        free = [i for i in range(self.width) if i not in (self.given_tag, self.given_token)]
        named = [i for i in free if _SENTENCE_ID.fullmatch(self.plain_names[i])]
        sentences = named if self.given_id is None else [self.given_id]
        if any(self.names):
            others = [i for i in free if _OTHER_ID.fullmatch(self.plain_names[i])]
            if sentences:  # A speaker's or a word's id may change inside a sentence.
                others = [i for i in others if _DOCUMENT_ID.fullmatch(self.plain_names[i])]
            else:
                others = [i for i in others if self._groups_words(i)]
            ids = sorted({*sentences, *others})
            return (ids, bool(sentences)) if self.width - len(ids) > 1 else ([], False)
        leading = 0
        while leading in free and self.width - leading > 2 and self._comes_in_runs(leading):
            leading += 1
        has_words = leading and len(self.values[leading]) > 2 and leading not in self.span_schemes
        return sorted({*sentences, *range(leading if has_words else 0)}), bool(sentences)

    def find_token(self, free: Sequence[int]) -> int:
        """The named column, or else the first that holds neither tags nor offsets."""
        if self.given_token is not None:
            return self.given_token
        for name in (*TOKEN_NAMES, "text"):
            if name in self.plain_names:
                return self.plain_names.index(name)
        words = [i for i in free if self.share(i, _is_number) < 1 and set(self.values[i]) != {""}]
        if self.options.annotation == "tags":
            return words[0] if len(words) > 1 else free[0]
        # A file of few words may have a word such as "O" in half of its rows.
        tagged = [i for i in words if i in self.span_schemes]
        is_tag_first = len(tagged) == 1 or (tagged and self.share(tagged[0], split_tag) == 1)
        untagged = [i for i in words if i not in tagged] if is_tag_first else words
        return untagged[0] if untagged else next((i for i in free if i not in tagged), free[0])

    def find_tags(self, free: Sequence[int], token: int, is_conllu: bool) -> list[int]:
        """The columns of tags to read. Only `spancat` reads more than one."""
        if self.given_tag == token:
            raise CtxembError(
                f"{self.source.name}: --column {self.options.column} cannot hold tags. The file "
                f"has columns 1 to {self.width}, with the tokens in {token + 1}."
            )
        if self.given_tag is not None:
            return [self.given_tag]
        named = [i for i in free if self.plain_names[i] in TASK_COLUMNS.get(self.options.task, ())]
        if self.options.annotation == "tags":
            if is_conllu:
                return [UPOS if set(self.values[XPOS]) == {"_"} else XPOS]
            fitting = named or [i for i in free if i > token and self._may_be_pos(i, token)]
            return self._choose(fitting, fitting[-1]) if fitting else []
        fitting = [index for index in free if index in self.span_schemes]
        # A column of nothing but O is padding, and tags with prefixes beat those without.
        fitting = [i for i in fitting if set(self.values[i]) - {OUTSIDE, MISSING}] or fitting
        fitting = [i for i in fitting if not describe_scheme(self.span_schemes[i])] or fitting
        if self.options.annotation == "nested spans" or len(fitting) < 2:
            return fitting
        if len(named := [index for index in named if index in fitting]) == 1:
            return named
        return self._choose(fitting, self._likeliest_spans(fitting))

    def _likeliest_spans(self, fitting: Sequence[int]) -> int:
        """The last column of the task's kind, unless it only holds what is nested in another."""
        labels = {i: set(span_labels(self.span_schemes[i].values())) for i in fitting}
        wants_chunks = self.options.task == "chunk"
        suited = [i for i in fitting if bool(labels[i] & _CHUNK_LABELS) == wants_chunks] or fitting
        last = suited[-1]
        outer = max((i for i in suited if labels[i] & labels[last]), key=self._spans, default=last)
        return outer if self._spans(outer) > 2 * self._spans(last) else last

    def _spans(self, index: int) -> int:
        if index not in self._span_counts:
            scheme, rows = self.span_schemes[index], self.table.rows
            tags = [scheme.get(r[index], OUTSIDE) if r in self.rows else OUTSIDE for r in rows]
            self._span_counts[index] = len(spans_from_tags(tags))
        return self._span_counts[index]

    def _choose(self, fitting: Sequence[int], chosen: int) -> list[int]:
        def shown(index: int) -> str:
            common = (value for value, _ in self.values[index].most_common(4) if value != OUTSIDE)
            count = "" if self.options.annotation == "tags" else f"{self._spans(index):,} spans: "
            return f"{self.name(index)}, with {count}{', '.join(common):.60}"

        if others := [shown(index) for index in fitting if index != chosen]:
            warn(
                f"{self.source.name}: using {shown(chosen)}. Another would fit too: "
                f"{'; '.join(others)}. Choose with --column (in a config, the reader's `column`)."
            )
        return [chosen]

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


def _is_span_tag(value: str) -> bool:
    return value != MISSING and split_tag(value) is not None
