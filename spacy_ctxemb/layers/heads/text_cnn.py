"""`spacy-ctxemb.TextCNN.v1`: the convolutional text classifier of Kim (2014)."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.nn import functional

from ...errors import check_rates
from ...nn.heads.text_cnn import TextCNN
from ..bridge import Embedder
from ..shim import module_of
from .classifier import Classifier, ClassifierOptions, make_classifier
from .convolving import Convolver, Filters
from .pooling import Pooling, max_pooling
from .word_reader import WordReader


@dataclass(kw_only=True)
class TextCNNOptions(ClassifierOptions):
    """The settings of `build_text_cnn`."""

    filters: Filters
    dropout: float

    def logits(self, model: Classifier, words: WordReader) -> Tensor:
        """The logits of the reader's Docs, as (1, Docs, labels)."""
        module, rate = module_of(model, TextCNN), model.attrs["dropout_rate"] or 0.0
        convolver = Convolver(module, self.filters, words)
        for piece in words.pieces:
            around = convolver.words_around(piece)
            vectors = functional.dropout(words.read(around), rate, words.is_train)
            convolver.add(piece, vectors, around.start)
        features = functional.dropout(convolver.pooled(), self.dropout, words.is_train)
        return module.output.forward(features)[None]

    def spec(self) -> dict[str, Any]:
        """The arguments of the torch module, besides `inputs` and `labels`."""
        return self.filters.spec()


def build_text_cnn(
    tok2vec: Embedder,
    *,
    exclusive_classes: bool = True,
    widths: list[int] = [3, 4, 5],  # noqa: B006  (spaCy writes defaults into configs.)
    filters: int | list[int] = 100,
    activation: str = "relu",
    stride: int = 1,
    depth: int = 1,
    padding: str = "wide",
    tree: bool = False,
    pooling: Pooling | None = None,
    dropout: float = 0.5,
    nO: int | None = None,
) -> Classifier:
    """Filters of several widths slide over the words, and a linear layer reads their pooled values.

    tree: a window is a word with its ancestors in the parse, and not with its neighbours.
    dropout: applies to the pooled features. `[training] dropout` applies to the token vectors.
    """
    check_rates(dropout=dropout)
    counts = [filters] * len(widths) if isinstance(filters, int) else list(filters)
    settings = Filters(
        list(widths), counts, activation, stride, depth, padding, tree, pooling or max_pooling()
    )
    options = TextCNNOptions(exclusive_classes=exclusive_classes, filters=settings, dropout=dropout)
    return make_classifier("ctxemb_text_cnn", tok2vec, options, TextCNN, nO)
