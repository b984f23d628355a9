"""Projecting feature vectors, such as those of images, into a word space (Socher et al. 2013)."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from ..analysis.word_files import read_features, read_words
from ..errors import CtxembError
from ..io.atomic import write_atomically
from ..io.extras import import_extra
from ..io.files import check_not_lfs_pointer
from ..io.outputs import check_file_output
from ..predict.packing import Floats
from ..word_space import WordSpace, load_space, unit

_ARRAYS = ("hidden", "hidden_bias", "output", "output_bias", "centres", "radii")
_LEAST_EXAMPLES = 5


class Naming(NamedTuple):
    """The names for one item, the nearest first, and how far it lies from the known classes."""

    words: list[str]
    novelty: float

    @property
    def is_novel(self) -> bool:
        """Whether the item lies outside the ball of every known class."""
        return self.novelty > 1


@dataclass(frozen=True)
class WordProjection:
    """A tanh network with one hidden layer. A class is the ball around its word's vector."""

    classes: list[str]
    arrays: dict[str, Floats]

    @classmethod
    def fit(
        cls,
        features: Floats,
        labels: Sequence[str],
        space: WordSpace,
        *,
        hidden_size: int = 200,
        known_share: float = 0.9,
        seed: int = 0,
    ) -> "WordProjection":
        """Learn to project features, as (examples, features), onto their labels' word vectors.

        known_share: the share of a class's held-out examples that its ball takes in.
        """
        regressor = import_extra("sklearn.neural_network", "vectors").MLPRegressor
        selection = import_extra("sklearn.model_selection", "vectors")
        classes, numbers, counts = np.unique(labels, return_inverse=True, return_counts=True)
        if len(classes) < 2 or counts.min() < _LEAST_EXAMPLES:
            raise CtxembError(
                f"A map needs two or more classes of {_LEAST_EXAMPLES} examples each."
            )
        centres = unit(space.vectors(classes.tolist()))
        mean, scale = features.mean(0), features.std() or 1.0
        train, held = selection.train_test_split(
            np.arange(len(numbers)), test_size=0.2, stratify=numbers, random_state=seed
        )
        network = regressor(
            hidden_layer_sizes=[hidden_size],
            activation="tanh",
            max_iter=300,
            tol=0,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore"):  # It warns on reaching `max_iter`.
            network.fit((features[train] - mean) / scale, centres[numbers[train]])
        hidden, (hidden_bias, output_bias) = network.coefs_[0] / scale, network.intercepts_
        layers = [hidden, hidden_bias - mean @ hidden, network.coefs_[1], output_bias, centres]
        fitted = cls(classes.tolist(), dict(zip(_ARRAYS, layers, strict=False)))
        misses = np.linalg.norm(fitted.project(features[held]) - centres[numbers[held]], axis=1)
        radii = [np.quantile(misses[numbers[held] == n], known_share) for n in range(len(classes))]
        fitted.arrays["radii"] = np.array(radii).clip(1e-6)
        return fitted

    def project(self, features: Floats) -> Floats:
        """Map (items, features) to points in the word space, as (items, width)."""
        hidden, hidden_bias, output, output_bias = (self.arrays[name] for name in _ARRAYS[:4])
        if features.shape[1] != len(hidden):
            raise CtxembError(f"The map takes {len(hidden)} features, not {features.shape[1]}.")
        return np.asarray(np.tanh(features @ hidden + hidden_bias) @ output + output_bias)

    def name(
        self, features: Floats, space: WordSpace, candidates: Sequence[str] = (), top: int = 3
    ) -> list[Naming]:
        """Name a known item by the nearest classes, and a novel one by the nearest other words.

        candidates: those other words. By default, all of the space.
        """
        points, centres = self.project(features), self.arrays["centres"]
        if space.matrix.shape[1] != centres.shape[1]:
            raise CtxembError("These are not the word vectors that the map was trained with.")
        others = [word for word in candidates or space.words if word not in self.classes]
        vectors, namings = unit(space.vectors(others)), []
        for point in points.astype(np.float32):
            distances = np.linalg.norm(point - centres, axis=1)
            novelty = float((distances / self.arrays["radii"]).min())
            words, scores = self.classes, distances
            if novelty > 1:
                words, scores = others, -(vectors @ point)
            namings.append(Naming([words[i] for i in np.argsort(scores)[:top]], novelty))
        return namings

    def save(self, path: str | Path) -> None:
        """Write one safetensors file."""
        arrays = {name: np.ascontiguousarray(array, "f") for name, array in self.arrays.items()}
        metadata = {"format_version": "1", "classes": json.dumps(self.classes)}
        write_atomically(Path(path), safetensors.numpy.save(arrays, metadata))

    @classmethod
    def load(cls, path: str | Path) -> "WordProjection":
        """Read a file that `save` wrote."""
        check_not_lfs_pointer(Path(path))
        try:
            with safetensors.safe_open(path, "np") as saved:
                arrays = {name: saved.get_tensor(name) for name in _ARRAYS}
                return cls(json.loads(saved.metadata()["classes"]), arrays)
        except (OSError, TypeError, KeyError, ValueError, safetensors.SafetensorError) as error:
            raise CtxembError(f"{path} is no map from `ctxemb vectors map` ({error}).") from error


def write_map(
    vectors: str, table: Path, output: Path, encoding: str, force: bool
) -> WordProjection:
    """Fit a projection to a file of labelled features, and save it: `ctxemb vectors map`."""
    check_file_output(output, force=force, inputs=[vectors, table])
    features, labels = read_features(table, encoding, labelled=True)
    fitted = WordProjection.fit(features, labels, load_space(vectors))
    fitted.save(output)
    return fitted


def name_rows(
    vectors: str, table: Path, map_file: Path, words: Path | None, encoding: str
) -> list[tuple[str, Naming]]:
    """Each row of a file of features, by its id, with its names: `ctxemb vectors name`."""
    features, items = read_features(table, encoding, labelled=False)
    candidates = read_words(words, encoding) if words else []
    namings = WordProjection.load(map_file).name(features, load_space(vectors), candidates)
    return list(zip(items, namings, strict=True))
