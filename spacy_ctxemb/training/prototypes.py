"""Placing classes among frozen vectors, and judging how well such vectors tell the classes apart.

All vectors here are on the CPU, with one row for each text. `truths` is (texts, labels), from 0
to 1. Whatever is measured on a text leaves that text out, so no data has to be held back.
"""

from ..io.extras import Tensor, torch

# The mean of all vectors may be this long, as a multiple of their spread around it. A sentence
# encoder's is shorter. Other transformers give nearly parallel vectors, which are spread out.
_LONGEST_MEAN = 0.75
# Names count as evidence if they rank a text's own class above another this often.
_LEAST_AGREEMENT, _LEAST_TEXTS_TO_TELL = 0.55, 20
_PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
# The settings of `cluster` and `propagate`, chosen on the dev sets of Banking77 and CLINC150.
_ROUNDS, _SHARPNESS, _ANCHOR = 5, 30.0, 0.35
_KERNEL_SHARPNESS, _KERNEL_PENALTY, _GUESS_SHARPNESS = 2.0, 0.1, 15.0
_NEIGHBOURS, _NEIGHBOURS_SHARE = 8, 0.5
_BLOCK_TEXTS = 1000


def unit_rows(vectors: Tensor) -> Tensor:
    """Each row divided by its length. A row of zeros stays as it is."""
    return torch.nn.functional.normalize(vectors)


def common_part(vectors: Tensor) -> Tensor:
    """What to take off each vector, so that the direction they share does not drown the rest."""
    mean = vectors.mean(dim=0)
    spread = (vectors - mean).square().sum(dim=1).mean().sqrt()
    return mean * max(1 - _LONGEST_MEAN * float(spread) / (float(mean.norm()) + 1e-9), 0.0)


def left_out_cosines(directions: Tensor, truths: Tensor, sums: Tensor) -> Tensor:
    """Each text's cosine to each class without that text, as (texts, labels).

    directions: of unit length. sums: (labels, width), each class's vectors added up.
    """
    products = directions @ sums.T
    squares = sums.square().sum(dim=1) - 2 * truths * products + truths.square()
    return (products - truths) / squares.clamp(min=1e-4).sqrt()


def names_agree(cosines: Tensor, truths: Tensor) -> bool:
    """Whether the texts are nearer to their own classes' names, which codes would not be.

    cosines: (texts, labels), from each text to each name.
    """
    # Some names are near to all texts, which says nothing about any one of them.
    cosines = cosines - cosines.mean(dim=0)
    own, others = cosines[truths >= 0.5], cosines[truths < 0.5].sort().values
    if len(own) < _LEAST_TEXTS_TO_TELL or not len(others):
        return True
    return float(torch.searchsorted(others, own).float().mean()) / len(others) > _LEAST_AGREEMENT


def cluster(directions: Tensor, prototypes: Tensor) -> Tensor:
    """The probabilities of the classes for unlabelled texts, as (texts, labels).

    This is soft k-means, in which each class is tied to its first prototype. A class whose texts
    form a tight group follows them, and one whose texts are scattered stays where it was. The
    classes may be of any size: drawing them towards equal ones harms real traffic.
    """
    centre = directions.mean(dim=0)
    texts, anchors = (unit_rows(each - centre) for each in (directions, prototypes))
    chances = _chances(texts, anchors)
    for _ in range(_ROUNDS):
        # The added text keeps a class that has almost none from following a stray one.
        means = chances.T @ texts / (chances.sum(dim=0)[:, None] + 1)
        chances = _chances(texts, means + _ANCHOR * anchors)
    return chances


def _chances(texts: Tensor, classes: Tensor) -> Tensor:
    cosines = texts @ unit_rows(classes).T
    logits = _SHARPNESS * (cosines - cosines.amax(dim=1, keepdim=True))
    # The floor keeps later products clear of subnormal numbers, which are slow.
    return logits.clamp(min=-30).softmax(dim=1)


def propagate(known: Tensor, truths: Tensor, raw: Tensor) -> Tensor:
    """The probabilities of the classes for unlabelled texts, from labelled ones of unit length.

    A kernel ridge regression guesses, and each guess is then mixed with those of its neighbours.
    """

    def kernel(texts: Tensor) -> Tensor:
        return (_KERNEL_SHARPNESS * (texts @ known.T - 1)).exp()

    weights = torch.linalg.solve(kernel(known) + _KERNEL_PENALTY * torch.eye(len(known)), truths)
    blocks, count = torch.split(raw, _BLOCK_TEXTS), min(_NEIGHBOURS, len(raw))
    guesses = torch.cat([_GUESS_SHARPNESS * kernel(block) @ weights for block in blocks]).softmax(1)
    neighbours = torch.cat([(block @ raw.T).topk(count).indices for block in blocks])
    chances: Tensor = guesses
    for _ in range(_ROUNDS):
        nearby = torch.nn.functional.embedding_bag(neighbours, chances)
        chances = guesses.lerp(nearby, _NEIGHBOURS_SHARE)
    return chances


def explained_share(vectors: Tensor, truths: Tensor) -> float:
    """The share of the labels' variance that a ridge regression explains, at its best penalty."""
    vectors, truths = (each.double() - each.double().mean(dim=0) for each in (vectors, truths))
    variances = vectors.var(dim=0)
    vectors = vectors / (variances + variances.mean() + 1e-12).sqrt()
    basis, singular, _ = torch.linalg.svd(vectors, full_matrices=False)
    errors = []
    for penalty in _PENALTIES:
        kept = singular.square() / (singular.square() + penalty * vectors.shape[1])
        fitted = (basis * kept) @ (basis.T @ truths)
        leverage = basis.square() @ kept + 1 / len(vectors)
        errors.append(float(((truths - fitted) / (1 - leverage)[:, None]).square().mean()))
    return max(1 - min(errors) / (float(truths.square().mean()) + 1e-12), 0.0)
