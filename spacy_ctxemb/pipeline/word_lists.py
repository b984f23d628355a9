"""Giving a word list to `Gazetteer` layers, and letting it vote on a tagger's spans."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from spacy.language import Language
from spacy.tokens import Doc, Span
from thinc.api import Model

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING
from ..io.patterns import Patterns, read_patterns
from ..layers.embed.gazetteer import GazetteerOptions, set_word_list
from ..layers.options import layers_with
from ..text.lines import item_starts
from ..text.word_list import WordList

# A start, an end and a label, in tokens or in characters.
Extent = TypeVar("Extent", bound=tuple[Any, ...])
# A model's spans below this confidence are not looked for when a word list votes.
LEAST_CONFIDENCE = 0.05


@dataclass(frozen=True)
class ListVote:
    """A word list's part in a tagger's answers.

    labels: those that both have. weight: the list's share of a span's confidence, for those labels.
    as_written: as in `WordList.longest`.
    one_line: the labels whose spans do not run from one line of a list or address into the next.
    """

    word_list: WordList
    labels: frozenset[str]
    weight: float
    as_written: bool
    one_line: frozenset[str]

    def spans(self, doc: Doc) -> list[Span]:
        """The list's own answer."""
        starts = set(item_starts(doc) if self.one_line else ())
        return [
            Span(doc, start, end, label)
            for start, end, label in self.word_list.longest(doc, as_written=self.as_written)
            if label in self.labels
            and (label not in self.one_line or starts.isdisjoint(range(start + 1, end)))
        ]

    def cast(self, doc: Doc, found: Mapping[Span, float], threshold: float) -> dict[Span, float]:
        """The model's spans and the list's, with their joint confidences above `threshold`."""
        own = {(span.start, span.end, span.label_): score for span, score in found.items()}
        listed = {(span.start, span.end, span.label_) for span in self.spans(doc)}
        mixed = blend(own, listed, self.labels, self.weight)
        return {Span(doc, *extent): score for extent, score in mixed.items() if score > threshold}


def blend(
    found: Mapping[Extent, float],
    listed: Collection[Extent],
    labels: Collection[str],
    weight: float,
) -> dict[Extent, float]:
    """The weighted mean of a model's confidence and the list's, which is 1 or 0.

    Of overlapping spans, only the likelier is kept.
    """
    if not weight:
        return dict(found)
    scores = {
        extent: (1 - weight) * score if extent[2] in labels else score
        for extent, score in found.items()
    }
    for extent in listed:
        scores[extent] = scores.get(extent, 0.0) + weight
    kept, taken = {}, set[int]()
    for extent in sorted(scores, key=lambda extent: (-scores[extent], extent)):
        if taken.isdisjoint(places := range(extent[0], extent[1])):
            taken.update(places)
            kept[extent] = scores[extent]
    return dict(sorted(kept.items()))


def get_list_vote(pipe: Any) -> ListVote | None:
    """None unless the component has a word list with some of its own labels."""
    for layer, _ in _gazetteers_of(pipe):
        word_list: WordList = layer.attrs["word_list"]
        if labels := frozenset(word_list.labels).intersection(getattr(pipe, "labels", ())):
            one_line = frozenset[str]()
            if getattr(pipe, "split_lines", False):
                one_line = labels.difference(pipe.cfg.get("multiline_labels", ()))
            weight, as_written = layer.attrs["weight"], layer.attrs["as_written"]
            return ListVote(word_list, labels, weight, as_written, one_line)
    return None


def set_list_vote(pipe: Any, weight: float, as_written: bool) -> None:
    """Say how a component's word list votes. That is saved with its model."""
    for layer, _ in _gazetteers_of(pipe):
        layer.attrs.update(weight=weight, as_written=as_written)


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
    nlp: Language,
    component: str,
    word_list: WordList,
    *,
    add_labels: bool = False,
    hide: bool = False,
) -> None:
    """Put a list into a component.

    add_labels: accept new labels, since training will follow.
    hide: the list may vote, but the model does not see it. With labels that were made from the
        list, it would learn nothing else.
    """
    for layer, _ in _gazetteers(nlp, component):
        set_word_list(layer, word_list, add_labels=add_labels)
        if hide:
            layer.set_param("places", layer.get_param("places") * 0)


def has_gazetteer(nlp: Language, component: str) -> bool:
    """Whether a component's model consults a word list."""
    return bool(_gazetteers(nlp, component))


def _gazetteers(nlp: Language, component: str) -> list[tuple[Model[Any, Any], GazetteerOptions]]:
    return _gazetteers_of(nlp.get_pipe(component))


def _gazetteers_of(pipe: Any) -> list[tuple[Model[Any, Any], GazetteerOptions]]:
    model = getattr(pipe, "model", None)
    return list(layers_with(model, GazetteerOptions)) if isinstance(model, Model) else []
