"""`spacy-ctxemb.Flair.v1`: the states of character language models as token vectors."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from spacy.attrs import SPACY
from spacy.tokens import Doc
from thinc.api import Model

from ...predict.flair import FlairEngine, ReadingRule, shapes_of
from ...predict.packing import Indices
from ...predict.pretrained import read_char_lms
from ...text.sentences import Context, Splitter, token_attribute, word_texts
from ..bridge import Embedder, Output, empty_output, gradients, words_to_output
from ..options import declare, options_of
from ..shim import TorchShim, require_weights, shim_of
from .language_model import LMOptions, checked_source, group_words, run_model
from .standardizing import measure_columns, measure_columns_if_possible, standardize

_SOURCE_ADVICE = (
    "Set `source` (in the shipped configs, --paths.lm) to a checkpoint folder or a bundled name "
    "such as en-small."
)


@dataclass(kw_only=True)
class FlairOptions(LMOptions):
    """The settings of `build_flair` that are not saved with the weights."""

    architecture: ClassVar[str] = "spacy-ctxemb.Flair"
    standardize: bool | None
    lower: bool
    rule: ReadingRule


def build_flair(
    *,
    source: str | None = "en-small",
    fine_tune: bool = False,
    precision: str = "float32",
    context: str = "sentences",
    splitter: Splitter | None = None,
    standardize: bool | None = False,
    cache_mb: int = 2000,
    lower: bool = False,
    tokenized: bool = True,
    with_whitespace: bool = True,
) -> Embedder:
    """Build an embedder from pretrained character language models, one for each direction.

    source: a checkpoint folder or bundled name, read once, at initialisation.
    standardize: centre and scale each column, by its values on the Docs given to `init`. None
        does so if they are enough, and warns if they are not.
    cache_mb: the memory for a frozen model's vectors, from the first training step on.
    lower, tokenized, with_whitespace: Flair's `is_lower`, `tokenized_lm` and `with_whitespace`.
        Where an imported source departs from their defaults, it is followed.
    """
    options = FlairOptions(
        source=source,
        precision=precision,
        context=Context(context, splitter),
        cache_mb=cache_mb,
        standardize=standardize,
        lower=lower,
        rule=ReadingRule(tokenized, with_whitespace),
    )
    return Model(
        "ctxemb_flair",
        forward,
        init=init,
        dims={"nO": None},
        params={"mean": None, "scale": None},
        attrs=declare(options),
        shims=[TorchShim("embed.flair.build_char_lms", predict=FlairEngine, trainable=fine_tune)],
    )


def forward(model: Embedder, docs: list[Doc], is_train: bool) -> Output:
    """Run the language models over each sentence, and take their states at each word."""
    require_weights(model)
    shim, options = shim_of(model), options_of(model, FlairOptions)
    sequences, words = options.context.cut(docs), word_texts(docs)
    if not words:
        return empty_output(model, docs)
    shapes = list(shapes_of(shim.spec).values())
    rule = ReadingRule(
        options.rule.tokenized and shapes[0].tokenized,
        options.rule.with_whitespace and shapes[0].with_whitespace,
    )
    if options.lower or all(shape.lower for shape in shapes):
        words = [word.lower() for word in words]
    if not rule.tokenized:
        words = _with_own_spaces(words, docs, sequences.rows)
    sentences = group_words(words, sequences.lengths)
    engine_for = partial(shim.cpu_network, model, rule=rule)
    vectors = run_model(model, sentences, is_train, engine_for, rule=rule)
    with gradients(is_train):
        return words_to_output(model, docs, standardize(model, vectors))


def _with_own_spaces(words: list[str], docs: list[Doc], rows: Indices) -> list[str]:
    """Give each word the space that follows it in the text. Any white space counts as one space."""
    is_spaced = token_attribute(docs, SPACY)[rows] != 0
    is_spaced[:-1] |= rows[1:] - rows[:-1] > 1
    return [f"{word} " if spaced else word for word, spaced in zip(words, is_spaced, strict=True)]


def init(model: Embedder, X: list[Doc] | None = None, Y: Any = None) -> None:
    """Read the source, unless the layer has its weights already, and measure the columns."""
    shim, options = shim_of(model), options_of(model, FlairOptions)
    if is_new := not shim.is_built:
        checkpoint = read_char_lms(checked_source(model, X, "flair", _SOURCE_ADVICE))
        shim.adopt_arrays(dict[str, Any](checkpoint.tensors), checkpoint.config)
    model.set_dim("nO", sum(shape.width for shape in shapes_of(shim.spec).values()))
    if options.standardize:
        measure_columns(model, X or [])
    elif options.standardize is None and is_new:
        measure_columns_if_possible(model, X or [])
