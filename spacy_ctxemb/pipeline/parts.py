"""Finding the classifier or the tagger in a component, which may be both at once."""

from typing import Any, TypeVar

from spacy.language import Language

Part = TypeVar("Part")


def parts_of(component: Any) -> list[Any]:
    """The halves of a `ctxemb_intent`, or any other component by itself."""
    return list(getattr(component, "parts", {"": component}).values())


def all_parts(nlp: Language) -> list[tuple[str, Any]]:
    """As `nlp.pipeline`, with the halves of a component in its place, under its name."""
    return [(name, part) for name, component in nlp.pipeline for part in parts_of(component)]


def find_part(nlp: Language, name: str, kind: type[Part]) -> Part | None:
    """The component of that name, or its half, if it is of this kind."""
    return next((part for part in parts_of(nlp.get_pipe(name)) if isinstance(part, kind)), None)


def config_of(nlp: Language, name: str, part: object) -> dict[str, Any]:
    """The block of the config that holds the settings of a component, or of that half of it."""
    config: dict[str, Any] = nlp.get_pipe_config(name)
    halves = getattr(nlp.get_pipe(name), "parts", {})
    return next((config[key] for key, half in halves.items() if half is part), config)
