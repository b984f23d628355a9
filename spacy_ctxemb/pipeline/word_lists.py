"""Giving a word list to the `Gazetteer` layers of a pipeline that is loaded already."""

from typing import Any

from spacy.language import Language
from thinc.api import Model

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING
from ..io.patterns import Patterns, read_patterns
from ..layers.embed.gazetteer import GazetteerOptions, set_word_list
from ..layers.options import layers_with
from ..text.word_list import WordList


def set_patterns(
    nlp: Language,
    patterns: Patterns,
    *,
    component: str | None = None,
    encoding: str = DEFAULT_ENCODING,
) -> None:
    """Replace the word list of a trained pipeline. It is saved with the pipeline from then on.

    patterns: a file, `entity_ruler` patterns, or pairs of a name and its label.
    component: the one whose list is replaced. It is needed only if several have one.
    """
    names = [name for name in nlp.component_names if has_gazetteer(nlp, name)]
    if not names:
        raise CtxembError("The pipeline was trained without a word list. Train with --patterns.")
    if component not in names and (component or len(names) > 1):
        raise CtxembError(f"Name a `component` that has a word list: {', '.join(names)}.")
    name = component or names[0]
    give_word_list(nlp, name, compile_patterns(nlp, patterns, encoding, name))


def compile_patterns(
    nlp: Language, patterns: Patterns, encoding: str, component: str | None = None
) -> WordList:
    """Read a list, and cut its names with the pipeline's tokenizer.

    component: if it has a `Gazetteer` already, letter case counts as that layer says.
    """
    layers = _gazetteers(nlp, component) if component else []
    attr = layers[0][1].attr if layers else "LOWER"
    return WordList.compile(read_patterns(patterns, encoding), nlp.tokenizer, attr)


def give_word_list(
    nlp: Language, component: str, word_list: WordList, *, add_labels: bool = False
) -> None:
    """Put a list into a component. add_labels: accept new labels, since training will follow."""
    for layer, _ in _gazetteers(nlp, component):
        set_word_list(layer, word_list, add_labels=add_labels)


def has_gazetteer(nlp: Language, component: str) -> bool:
    """Whether a component's model consults a word list."""
    return bool(_gazetteers(nlp, component))


def _gazetteers(nlp: Language, component: str) -> list[tuple[Model[Any, Any], GazetteerOptions]]:
    model = getattr(nlp.get_pipe(component), "model", None)
    return list(layers_with(model, GazetteerOptions)) if isinstance(model, Model) else []
