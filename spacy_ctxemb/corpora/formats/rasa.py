"""Rasa's training data: YAML, the older Markdown and JSON, and a project's folder of them.

Lookup tables become the word list. Nothing else that a bot keeps there is an example.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml  # type: ignore[import-untyped]
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ...io.tables import has_suffix
from ..entries import Entry, parse_cats, parse_marks
from ..origin import Origin
from ..sources.json_files import read_objects
from ..sources.records import is_list_of
from ..sources.source import Source
from ..spans.inline_markup import parse_links

_YAML_KEY = re.compile(r"""["']?(nlu|stories|rules|responses)["']?\s*:\s*(#.*)?""")
_HEADING = re.compile(r"##\s*(intent|synonym|regex|lookup)\s*:(.*)")
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_LEFT_OUT = {"synonym": "synonyms", "regex": "regexes"}
_BESIDE_A_BOT = (".yml", ".yaml", ".md", ".txt", ".py")
_Example = tuple[Origin, str]
_KINDS = ("intent", "synonym", "regex", "lookup")
_PLAIN_TAG = "tag:yaml.org,2002:"
_SomeNode = TypeVar("_SomeNode", bound=Node)


class _Section(NamedTuple):
    """kind: intent, synonym, regex or lookup."""

    origin: Origin
    kind: str
    name: str
    examples: list[_Example]


def recognises(source: Source) -> bool:
    """Whether it is one of Rasa's files, a project, or a folder with no data of another kind."""
    if not source.files:
        return _reader_of(source) is not None
    files = _data_files(source)
    others = [file for file in files if not has_suffix(file, *_BESIDE_A_BOT)]
    if not _is_project(source.path) and not all(has_suffix(f, ".json") for f in others):
        return False
    tried = (file for file in files if has_suffix(file, ".yml", ".yaml", ".md", ".json"))
    found = {file for file in tried if _reader_of(source.within(file))}
    return bool(found) and (_is_project(source.path) or found.issuperset(others))


def read(source: Source) -> Iterator[Entry]:
    """An entry for each example of an intent."""
    if not source.files:
        yield from (_reader_of(source) or _read_yaml)(source)
        return
    files = [f for f in _data_files(source) if has_suffix(f, ".yml", ".yaml", ".md", ".json")]
    unread = len(source.files)
    for file in map(source.within, files):
        if reader := _reader_of(file):
            unread -= 1
            yield from reader(file)
    source.options.left_out("files without Rasa's examples", unread)


def _is_project(folder: Path) -> bool:
    has_settings = any((folder / name).exists() for name in ("config.yml", "domain.yml", "domain"))
    return has_settings and (folder / "data").is_dir()


def _data_files(folder: Source) -> list[Path]:
    """Rasa trains on `data` alone. Beside it lie tests, models and code."""
    root = folder.path / "data" if _is_project(folder.path) else folder.path
    return [file for file in folder.files if file.is_relative_to(root)]


def _reader_of(source: Source) -> Callable[[Source], Iterator[Entry]] | None:
    if has_suffix(source.path, ".yml", ".yaml") or any(map(_YAML_KEY.fullmatch, source.head[:20])):
        return _read_yaml
    if any(_HEADING.match(line.strip()) for line in source.head):
        return _read_markdown
    return _read_json if '"rasa_nlu_data"' in source.json_opening[:1000] else None


def _read_markdown(source: Source) -> Iterator[Entry]:
    text = _COMMENT.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(source.lines()))
    sections: list[_Section] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if heading := _HEADING.match(line.strip()):
            sections.append(_Section(source.origin(number), heading[1], heading[2].strip(), []))
        elif sections:
            sections[-1].examples.extend(_listed_examples(source, number, line, "-*+"))
    return _entries(source, sections)


def _entries(source: Source, sections: Iterable[_Section]) -> Iterator[Entry]:
    options = source.options
    for origin, kind, name, examples in sections:
        if kind in _LEFT_OUT:
            options.left_out(f"{_LEFT_OUT[kind]}", len(examples))
        elif not name:
            raise origin.error(f"the {kind} has no name.")
        elif not examples:
            advice = "List them below `examples: |`."
            options.report(f"{kind}s without examples, which were left out", origin, advice)
        elif kind == "lookup":
            _add_names(source, [text for _, text in examples], name)
        else:
            for place, example in examples:
                text, marks = parse_links(example, place, options)
                yield Entry(place, text, marks, parse_cats(name, place), counts_utf16=False)


def _add_names(source: Source, names: list[str], label: str) -> None:
    use = "which `train` takes as a word list" if source.wanted.has_spans else "left out"
    source.options.count(f"names in lookup tables, {use}", len(names))
    if source.wanted.has_spans:
        source.options.word_list.extend((name, label) for name in names if name)


def _read_json(source: Source) -> Iterator[Entry]:
    document, origin_of = read_objects(source.path, source.options.encoding)

    def objects(parent: Any, key: str) -> list[Any]:
        found = parent.get(key) or [] if isinstance(parent, Mapping) else None
        if not is_list_of(found, Mapping):
            raise origin_of(parent).error(f'"{key}" must be a list of objects.')
        return found

    data = document.get("rasa_nlu_data") if isinstance(document, Mapping) else None
    for key, kind in (("entity_synonyms", "synonyms"), ("regex_features", "regexes")):
        source.options.left_out(f"{kind}", len(objects(data, key)))
    for table in objects(data, "lookup_tables"):
        if isinstance(names := table.get("elements"), list) and table.get("name"):
            _add_names(source, [str(name).strip() for name in names], str(table["name"]))
        else:
            source.options.left_out("lookup tables in other files")
    for key in ("common_examples", "intent_examples", "entity_examples"):
        for example in objects(data, key):
            origin = origin_of(example)
            if not isinstance(text := example.get("text"), str):
                raise origin.error('the example has no string under "text".')
            spans = objects(example, "entities")
            marks = [mark for span in spans for mark in parse_marks(span, origin_of(span))]
            entry = Entry(origin, text, marks, parse_cats(example.get("intent"), origin))
            entry.is_complete = key != "intent_examples" or not source.wanted.has_spans
            # An example may teach entities alone.
            entry.may_be_unlabelled = source.wanted.has_classes
            yield entry


def _read_yaml(source: Source) -> Iterator[Entry]:
    return _entries(source, _yaml_sections(source))


def _yaml_sections(source: Source) -> Iterator[_Section]:
    """The items under `nlu`. Stories, rules and responses are counted."""
    for root in _compose(source):
        if _is_empty(root):
            continue
        for key, value in _checked(source, root, MappingNode, "keys such as `nlu:`").value:
            if key.value in ("stories", "rules", "responses"):
                source.options.left_out(f"{key.value}", len(value.value))
            elif key.value == "nlu" and not _is_empty(value):
                items = _checked(source, value, SequenceNode, "a list of `- intent:` items").value
                yield from (_section(source, item) for item in items if not _is_empty(item))


def _listed_examples(source: Source, number: int, line: str, bullets: str = "-") -> list[_Example]:
    """The example in a line, if there is one. Rasa passes over a line without a bullet."""
    origin, line = source.origin(number), line.strip()
    if line and line[0] in bullets:
        return [(origin, line[1:].strip())]
    if line and line[0] != "#":
        advice = "Each example needs a line of its own, which begins with a dash."
        source.options.report("lines without a dash, which were left out", origin, advice)
    return []


def _compose(source: Source) -> list[Node]:
    """Nodes know their lines, and an intent named `yes` or `007` stays that text."""
    text = "\n".join(source.lines()) + "\n"
    try:
        return list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        # At the file's end, the fault is where the unfinished part began.
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        mark = next((mark for mark in marks if mark.index < len(text)), marks[0])
        raise source.origin(mark.line + 1).error(f"not valid YAML ({error.problem}).") from error
    except (yaml.YAMLError, RecursionError) as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        cause = getattr(error, "reason", "it is nested too deeply")
        raise source.origin(line).error(f"not valid YAML ({cause}).") from error


def _section(source: Source, item: Node) -> _Section:
    origin, fields = _origin(source, item), _fields(source, item, "an item like `- intent: greet`")
    if (kind := next((kind for kind in _KINDS if kind in fields), None)) is None:
        raise origin.error(f"an item under nlu needs one of the keys {', '.join(_KINDS)}.")
    name = _checked(source, fields[kind], ScalarNode, f"the name of the {kind}").value.strip()
    examples = list(_examples(source, fields["examples"])) if "examples" in fields else []
    return _Section(origin, kind, name, examples)


def _examples(source: Source, node: Node) -> Iterator[_Example]:
    """Examples are the lines of one text, or a list whose items have a text and metadata."""
    if isinstance(node, SequenceNode):
        wanted = "an example's `text`"
        for item in node.value:
            is_plain = isinstance(item, ScalarNode)
            text = item if is_plain else _fields(source, item, wanted).get("text", item)
            yield _origin(source, item), _checked(source, text, ScalarNode, wanted).value.strip()
        return
    block = _checked(source, node, ScalarNode, "`|` and a list of examples")
    if block.style == ">":
        raise _origin(source, node).error("`>` joins the examples into one. Write `examples: |`.")
    first = _origin(source, node).line + (block.style == "|")
    for number, line in enumerate(block.value.split("\n"), start=first):
        yield from _listed_examples(source, number, line)


def _fields(source: Source, node: Node, wanted: str) -> dict[str, Node]:
    fields: dict[str, Node] = {}
    for key, value in _checked(source, node, MappingNode, wanted).value:
        if (name := _checked(source, key, ScalarNode, "a key").value) in fields:
            raise _origin(source, key).error(f"a second `{name}` in one item. Is a dash missing?")
        fields[name] = value
    return fields


def _checked(source: Source, node: Node, kind: type[_SomeNode], wanted: str) -> _SomeNode:
    if not isinstance(node, kind) or not node.tag.removeprefix(_PLAIN_TAG).isalpha():
        raise _origin(source, node).error(f"Rasa's format has {wanted} here.")
    return node


def _is_empty(node: Node) -> bool:
    return bool(node.tag == f"{_PLAIN_TAG}null")


def _origin(source: Source, node: Node) -> Origin:
    return source.origin(node.start_mark.line + 1)
