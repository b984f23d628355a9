"""The sections of one of Rasa's YAML files, with the line of each example.

The safe loader only composes the nodes here. They know their lines, and an intent named `yes` or
`007` stays that text.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import yaml  # type: ignore[import-untyped]
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ..origin import Origin
from ..sources.source import Source

Example = tuple[Origin, str]
_KINDS = ("intent", "synonym", "regex", "lookup")
_PLAIN_TAG = "tag:yaml.org,2002:"
_SomeNode = TypeVar("_SomeNode", bound=Node)


class Section(NamedTuple):
    """kind: intent, synonym, regex or lookup."""

    origin: Origin
    kind: str
    name: str
    examples: list[Example]


def read_sections(source: Source) -> Iterator[Section]:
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


def listed_examples(source: Source, number: int, line: str, bullets: str = "-") -> list[Example]:
    """The example in a line, if there is one. Rasa passes over a line without a bullet."""
    origin, line = source.origin(number), line.strip()
    if line and line[0] in bullets:
        return [(origin, line[1:].strip())]
    if line and line[0] != "#":
        advice = "Each example needs a line of its own, which begins with a dash."
        source.options.report("lines without a dash, which were left out", origin, advice)
    return []


def _compose(source: Source) -> list[Node]:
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


def _section(source: Source, item: Node) -> Section:
    origin, fields = _origin(source, item), _fields(source, item, "an item like `- intent: greet`")
    if (kind := next((kind for kind in _KINDS if kind in fields), None)) is None:
        raise origin.error(f"an item under nlu needs one of the keys {', '.join(_KINDS)}.")
    name = _checked(source, fields[kind], ScalarNode, f"the name of the {kind}").value.strip()
    examples = list(_examples(source, fields["examples"])) if "examples" in fields else []
    return Section(origin, kind, name, examples)


def _examples(source: Source, node: Node) -> Iterator[Example]:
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
        yield from listed_examples(source, number, line)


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
