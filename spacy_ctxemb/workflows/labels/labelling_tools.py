"""Writing texts, with predictions filled in, as Prodigy, Label Studio and doccano import them.

All three show a tag as a span of one word, so entities and tags are written alike.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any
from xml.etree import ElementTree

from ...tasks import get_task
from .uncertainty import Mark


@dataclass(frozen=True)
class Suggestion:
    """A text to label.

    tokens: the start and end of each, in characters.
    marks: the pipeline's answers, by token.
    source: the file and line of the text, or its number if it came from memory.
    """

    text: str
    tokens: list[tuple[int, int]]
    marks: list[Mark]
    uncertainty: float
    source: str

    def spans(self) -> Iterator[tuple[int, int, str]]:
        """The pipeline's answers, by character."""
        for start, end, label in self.marks:
            yield self.tokens[start][0], self.tokens[end - 1][1], label


@dataclass(frozen=True)
class Suggestions:
    """The chosen texts, the most useful first, and what a labelling tool must know about them.

    component: the one whose confidences chose them. labels: all that it can give.
    task: one that can read the labels back. read: how many texts there were to choose from.
    """

    items: list[Suggestion]
    component: str
    task: str
    labels: tuple[str, ...]
    multilabel: bool
    read: int

    @property
    def are_classes(self) -> bool:
        """Whether the labels are on whole texts."""
        return get_task(self.task).has_classes


def _prodigy(suggestions: Suggestions) -> str:
    """Tasks for the `ner_manual`, `pos_manual` and `choice` interfaces."""

    def task(item: Suggestion) -> dict[str, Any]:
        found: dict[str, Any] = {"text": item.text, "meta": _meta(item)}
        if suggestions.are_classes:
            found["options"] = [{"id": label, "text": label} for label in suggestions.labels]
            return found | {"accept": [mark.label for mark in item.marks]}
        following = [start for start, _ in item.tokens[1:]] + [len(item.text)]
        found["tokens"] = [
            {"text": item.text[start:end], "start": start, "end": end, "id": i, "ws": after > end}
            for i, ((start, end), after) in enumerate(zip(item.tokens, following, strict=True))
        ]
        found["spans"] = [
            {"start": start, "end": end, "label": label}
            | {"token_start": mark.start, "token_end": mark.end - 1}
            for (start, end, label), mark in zip(item.spans(), item.marks, strict=True)
        ]
        return found

    return json_lines(map(task, suggestions.items))


def _label_studio(suggestions: Suggestions) -> str:
    """One array of tasks, for a project that is set up with `label_studio_config`."""

    def task(number: int, item: Suggestion) -> dict[str, Any]:
        kind = "choices" if suggestions.are_classes else "labels"
        values: list[dict[str, Any]]
        if suggestions.are_classes:
            values = [{kind: [mark.label for mark in item.marks]}] if item.marks else []
        else:
            values = [
                {"start": start, "end": end, "text": item.text[start:end], kind: [label]}
                for start, end, label in item.spans()
            ]
        results = [
            {"id": f"r{number}-{i}", "from_name": "label", "to_name": "text", "type": kind}
            | {"value": value}
            for i, value in enumerate(values)
        ]
        prediction = {"model_version": suggestions.component, "result": results}
        return {
            "data": {"text": item.text, "source": item.source},
            "predictions": [prediction | {"score": round(1 - item.uncertainty, 4)}],
        }

    tasks = [task(number, item) for number, item in enumerate(suggestions.items)]
    return json.dumps(tasks, indent=1) + "\n"


def _doccano(suggestions: Suggestions) -> str:
    """doccano counts in UTF-16 units, in which most emoji take two places.

    It hands unknown fields back in its export, so each record says how it counts. Its importer
    reads the records as one table, and cannot take a field that only some of them have.
    """

    def record(item: Suggestion) -> dict[str, Any]:
        if suggestions.are_classes:
            return {"text": item.text, "label": [mark.label for mark in item.marks]} | _meta(item)
        units = list(accumulate((1 + (ord(char) > 0xFFFF) for char in item.text), initial=0))
        spans = [[units[start], units[end], label] for start, end, label in item.spans()]
        return {"text": item.text, "label": spans, "offsets": "utf-16"} | _meta(item)

    return json_lines(map(record, suggestions.items))


WRITERS: dict[str, Callable[[Suggestions], str]] = {
    "prodigy": _prodigy,
    "label-studio": _label_studio,
    "doccano": _doccano,
}


def label_studio_config(suggestions: Suggestions) -> str:
    """The labelling interface under which Label Studio shows the predictions."""
    kind = "Choice" if suggestions.are_classes else "Label"
    view = ElementTree.Element("View")
    control = ElementTree.SubElement(view, f"{kind}s", name="label", toName="text")
    if suggestions.multilabel:
        control.set("choice", "multiple")
    for label in suggestions.labels:
        ElementTree.SubElement(control, kind, value=label)
    ElementTree.SubElement(view, "Text", name="text", value="$text")
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode")


def json_lines(records: Iterable[dict[str, Any]]) -> str:
    """One record in each line. Unicode's other line breaks are escaped, with all but ASCII."""
    return "".join(json.dumps(record) + "\n" for record in records)


def _meta(item: Suggestion) -> dict[str, Any]:
    return {"uncertainty": round(item.uncertainty, 4), "source": item.source}
