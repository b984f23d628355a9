"""Rasa's training data: YAML, the older Markdown and JSON, and a project's folder of them.

Lookup tables become the word list. Nothing else that a bot keeps there is an example.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...io.tables import has_suffix
from ..entries import Entry, parse_cats, parse_marks
from ..sources.json_files import read_objects
from ..sources.records import is_list_of
from ..sources.source import Source
from ..spans.inline_markup import parse_links
from .rasa_yaml import Section, listed_examples, read_sections

_YAML_KEY = re.compile(r"""["']?(nlu|stories|rules|responses)["']?\s*:\s*(#.*)?""")
_HEADING = re.compile(r"##\s*(intent|synonym|regex|lookup)\s*:(.*)")
_COMMENT = re.compile(r"<!--.*?(-->|\Z)", re.DOTALL)
_LEFT_OUT = {"synonym": "synonyms", "regex": "regexes"}
_BESIDE_A_BOT = (".yml", ".yaml", ".md", ".txt", ".py")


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


def _read_yaml(source: Source) -> Iterator[Entry]:
    return _entries(source, read_sections(source))


def _read_markdown(source: Source) -> Iterator[Entry]:
    text = _COMMENT.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(source.lines()))
    sections: list[Section] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if heading := _HEADING.match(line.strip()):
            sections.append(Section(source.origin(number), heading[1], heading[2].strip(), []))
        elif sections:
            sections[-1].examples.extend(listed_examples(source, number, line, "-*+"))
    return _entries(source, sections)


def _entries(source: Source, sections: Iterable[Section]) -> Iterator[Entry]:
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
