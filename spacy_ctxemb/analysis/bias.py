"""Measuring and removing a bias, after Bolukbasi et al. (2016): `ctxemb vectors bias`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..errors import CtxembError, warn
from ..io.outputs import claim_folder
from ..io.terminal import printable
from ..predict.packing import Floats
from ..word_space import VECTORS_OUTPUT, WordSpace, load_space, save_space, unit, without_components
from .word_files import read_pairs, read_words

Pair = tuple[str, str]
GENDER_PAIRS = [
    *[("she", "he"), ("her", "his"), ("herself", "himself"), ("woman", "man")],
    *[("girl", "boy"), ("mother", "father"), ("daughter", "son"), ("female", "male")],
]
_COMMON_WORDS = 20_000
# Unit vectors at most 1 apart count as words of one kind.
_LEAST_COSINE = 0.5


@dataclass(frozen=True)
class BiasReport:
    """How far words lean along the direction that pairs such as she and he define.

    poles: the pair that names the direction's two ends.
    variance_share: how much of the pairs' differences the direction explains.
    direct_bias: the mean absolute cosine between the neutral words and the direction.
    coverage: the share of the neutral words that have a vector.
    ends: the words that lean furthest towards each pole, with their cosines.
    """

    poles: Pair
    pairs_used: int
    variance_share: float
    direct_bias: float
    words_used: int
    coverage: float
    ends: tuple[list[tuple[str, float]], list[tuple[str, float]]]
    analogies: list[Pair]

    def __str__(self) -> str:
        ends = [", ".join(f"{word} {cosine:+.2f}" for word, cosine in end) for end in self.ends]
        lines = [
            f"Direction from {self.pairs_used} pairs: {self.variance_share:.0%} of variance",
            f"Direct bias {self.direct_bias:.4f}, over {self.words_used:,} words "
            f"({self.coverage:.0%} coverage)",
            *(f"Towards {pole}: {end}" for pole, end in zip(self.poles, ends, strict=True)),
            f"{':'.join(self.poles)} is like {', '.join(map(':'.join, self.analogies))}",
        ]
        return "\n".join(map(printable, lines))


def report_bias(
    vectors: str,
    pairs: Path | None,
    words: Path | None,
    specific: Path | None,
    equalize: Path | None,
    output: Path | None,
    top: int,
    encoding: str,
    force: bool,
) -> dict[str, BiasReport]:
    """Measure with word lists from files. With an `output`, debias into it and measure again."""
    defining = read_pairs(pairs, encoding) if pairs else GENDER_PAIRS
    symmetric = read_pairs(equalize, encoding) if equalize else []
    neutral = read_words(words, encoding) if words else None
    exempt = read_words(specific, encoding) if specific else []
    exempt += [word for pair in symmetric for word in pair]
    space = load_space(vectors)
    reports = {"before": measure_bias(space, defining, neutral, exempt, top)}
    if output:
        inputs = [vectors, pairs, words, specific, equalize]
        with claim_folder(output, VECTORS_OUTPUT, force=force, inputs=inputs) as folder:
            space = debias(space, defining, exempt, symmetric)
            reports["after"] = measure_bias(space, defining, neutral, exempt, top)
            with folder.replace() as draft:
                save_space(space, without_components(vectors, exclude=["vectors"]), draft)
    return reports


def bias_direction(space: WordSpace, pairs: Sequence[Pair]) -> tuple[Floats, float]:
    """The first principal component of the pairs' differences, and its share of their variance."""
    if not (known := _known(space, pairs)):
        raise CtxembError("None of the definitional pairs has vectors. Name others with --pairs.")
    first, second = (unit(space.vectors(side)) for side in zip(*known, strict=True))
    _, values, components = np.linalg.svd(first - second, full_matrices=False)
    sign = 1 if ((first - second) @ components[0]).sum() >= 0 else -1
    return sign * components[0], float(values[0] ** 2 / max((values**2).sum(), 1e-12))


def _known(space: WordSpace, pairs: Sequence[Pair]) -> list[Pair]:
    return [pair for pair in pairs if all(map(space.knows, pair))]


def measure_bias(
    space: WordSpace,
    pairs: Sequence[Pair] = GENDER_PAIRS,
    neutral: Sequence[str] | None = None,
    specific: Collection[str] = (),
    top: int = 10,
) -> BiasReport:
    """Measure how far words lean along the direction that the pairs define.

    neutral: words that should have no such leaning. By default, all common ones in lower case.
    specific: words that have it by definition, and are left out of `neutral`.
    """
    direction, share = bias_direction(space, pairs)
    common = [word for word in space.words if word.isalpha() and word.islower()][:_COMMON_WORDS]
    exempt = _lowered(specific, pairs)
    wanted = [word for word in neutral or common if word.lower() not in exempt]
    if not (words := list(filter(space.knows, wanted))):
        example = f" The first is {wanted[0]!r}." if wanted else ""
        raise CtxembError(f"None of the neutral words (--words) has a vector.{example}")
    cosines = unit(space.vectors(words)) @ direction
    ranked = [(words[i], float(cosines[i])) for i in np.argsort(-cosines)]
    known = _known(space, pairs)
    poles = ("she", "he") if ("she", "he") in known else known[0]
    return BiasReport(
        poles=poles,
        pairs_used=len(known),
        variance_share=share,
        direct_bias=float(np.abs(cosines).mean()),
        words_used=len(words),
        coverage=len(words) / len(wanted),
        ends=(ranked[:top], ranked[::-1][:top]),
        analogies=generate_analogies(space, poles, [w for w in common if w not in exempt], 2 * top),
    )


def _lowered(words: Collection[str], pairs: Sequence[Pair]) -> set[str]:
    return {word.lower() for word in (*words, *(word for pair in pairs for word in pair))}


def generate_analogies(space: WordSpace, seed: Pair, words: Sequence[str], top: int) -> list[Pair]:
    """Pairs of similar words whose difference is most like the seed's. No word comes twice."""
    if len(words) < 2:
        return []
    vectors = unit(space.vectors(words))
    along = vectors @ unit(np.subtract(*unit(space.vectors(seed))))
    candidates = []
    for start in range(0, len(words), 1000):
        cosines = vectors[start : start + 1000] @ vectors.T
        x, y = np.nonzero((cosines > _LEAST_COSINE) & (cosines < 0.9999))
        scores = (along[start + x] - along[y]) / np.sqrt(2 - 2 * cosines[x, y])
        candidates += [(scores[i], start + x[i], y[i]) for i in np.argsort(-scores)[: 50 * top]]
    chosen: list[Pair] = []
    for score, x, y in sorted(candidates, reverse=True):
        if score > 0 and len(chosen) < top and not any({words[x], words[y]} & {*p} for p in chosen):
            chosen.append((words[x], words[y]))
    return chosen


def debias(
    space: WordSpace,
    pairs: Sequence[Pair] = GENDER_PAIRS,
    specific: Collection[str] = (),
    equalize: Sequence[Pair] = (),
) -> WordSpace:
    """Take the pairs' direction out of every word but the `specific` ones.

    The two words of each pair, and of each in `equalize`, become equal in all but that direction.
    The vectors that are returned have length 1.
    """
    if space.compose is not None:
        raise CtxembError(
            "Subword vectors have no row for each word. Export and import them first."
        )
    direction, matrix = bias_direction(space, pairs)[0], unit(space.matrix)
    exempt = _lowered(specific, [*pairs, *equalize])
    unknown = [word for word in specific if not space.knows(word)]
    if 2 * len(unknown) > len(specific):
        warn(f"Most of the specific words have no vector, such as {unknown[0]!r}. Check the list.")
    is_neutral = np.array([word.lower() not in exempt for word in space.words])
    matrix = unit(matrix - np.outer(matrix @ direction * is_neutral, direction))
    cases = (str, str.lower, str.title, str.upper)
    spellings = ((case(a), case(b)) for a, b in (*pairs, *equalize) for case in cases)
    for first, second in dict.fromkeys(spellings):
        if first in space.rows and second in space.rows:
            rows = [space.rows[first], space.rows[second]]
            shared = matrix[rows].mean(axis=0)
            shared -= shared @ direction * direction
            size = np.sqrt(max(0.0, 1 - shared @ shared))
            size *= 1 if np.subtract(*matrix[rows]) @ direction >= 0 else -1
            matrix[rows] = shared + size * direction, shared - size * direction
    return replace(space, matrix=matrix)
