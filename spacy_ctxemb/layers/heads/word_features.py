"""What the models share whose output is a row of features for each word.

The rest of such a model's module turns those features into answers. The component runs that part
itself, because it needs more than the Docs: the predicates, say, or the gold mentions.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from thinc.api import Model
from thinc.types import Floats2d

from ...io.extras import Tensor, torch
from ...predict.packing import Indices
from ..bridge import Embedder, check_loss, join, select_rows, split
from ..encode.encoding import Encode, EncoderOptions, encode_sentences, init_encoder
from ..options import declare
from ..shim import TorchShim, network_of

Group = TypeVar("Group", bound=NamedTuple)


def _features(model: Embedder, vectors: Any, lengths: Indices, is_train: bool) -> Any:
    return network_of(model, is_train)(vectors)


def make_feature_model(
    name: str,
    tok2vec: Embedder,
    options: EncoderOptions,
    module: str | Callable[..., Any],
    width: int | None,
    init: Callable[..., None] = init_encoder,
    encode: Encode = _features,
    predict: Callable[..., Any] | None = None,
) -> Embedder:
    """A model over `tok2vec`. By default, each word's vector goes through its module."""
    return Model(
        name,
        partial(encode_sentences, encode=encode),
        init=init,
        dims={"nO": width},
        attrs=declare(options),
        layers=[tok2vec],
        refs={"tok2vec": tok2vec},
        shims=[TorchShim(module, predict=predict)],
    )


def loss_and_gradient(
    model: Embedder,
    features: Sequence[Floats2d],
    rows: Indices,
    compute_loss: Callable[[Tensor], Tensor | None],
) -> tuple[float, list[Floats2d]]:
    """A loss, and its gradient for the model's output. The module gets its own gradient here.

    rows: the words' places among the tokens.
    compute_loss: takes the words' features, (words, width). It gives None if it has no gold data.
    """
    if len(rows):
        whole = join(model, features).requires_grad_()
        with torch.enable_grad():
            loss = compute_loss(select_rows(whole, rows))
        if loss is not None:
            check_loss(loss)
            torch.autograd.backward(loss)
            assert whole.grad is not None
            return loss.item(), list(split(model, whole.grad, [len(array) for array in features]))
    return 0.0, [array * 0 for array in features]


def copy_to_host(groups: Sequence[Group]) -> list[Group]:
    """Named tuples of tensors, in float64 on the host. One copy serves all, as each has to wait."""
    if not (tensors := [tensor for group in groups for tensor in group]):
        return []
    joined = torch.cat([tensor.flatten().double() for tensor in tensors]).cpu()
    parts = iter(torch.split(joined, [tensor.numel() for tensor in tensors]))
    return [group._make(next(parts).view(each.shape) for each in group) for group in groups]
