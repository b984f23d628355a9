"""A network's weights as NumPy arrays, under the names that its torch module gives them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Weights:
    """The weights of a network, or of one part of it. They must not be changed."""

    arrays: Mapping[str, NDArray[Any]]
    prefix: str = ""

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[self.prefix + name]

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.arrays

    def get(self, name: str) -> NDArray[Any] | None:
        """An array that the network may lack, such as a bias."""
        return self.arrays.get(self.prefix + name)

    def under(self, part: str) -> "Weights":
        """The weights of a part, such as "blocks.0", by their names within it."""
        return Weights(self.arrays, f"{self.prefix}{part}.")
