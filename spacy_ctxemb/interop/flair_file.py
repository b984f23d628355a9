"""Finding the parts of a file that Flair saved.

Since Flair 0.12 a tagger's embeddings are saved as nested dicts. Earlier releases pickled the
objects themselves, which arrive here as `StandIn`s.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..errors import CtxembError
from .torch_file import StandIn, StoredTensor, as_text, load_array, read_torch_file
from .weights import Directed, assemble_char_lm

LM_KINDS = ("FlairEmbeddings", "PooledFlairEmbeddings")
# What Flair's files are known to name. None of it is ever imported.
_STAND_INS = (
    *(f"{library}." for library in ("flair", "gensim", "bpemb", "sentencepiece", "tokenizers")),
    *("transformers.", "allennlp.", "torch.nn.", "torch.optim.", "torch.device", "torch.Size"),
    *("numpy.ndarray", "numpy.dtype", "numpy.random.", "numpy.core.multiarray.", "numpy.float"),
    *("numpy._core.multiarray.", "pathlib.PosixPath", "pathlib.WindowsPath", "pathlib._local."),
    *("_io.BytesIO", "collections.Counter", "torch.float", "torch.torch_version.TorchVersion"),
)


def read_flair_file(path: Path) -> dict[str, Any]:
    """The dict that Flair saved, with stand-ins for its objects."""
    saved = read_torch_file(path, _STAND_INS)
    if not isinstance(saved, dict):
        raise ValueError("it holds a whole object, where Flair's save() writes a dict")
    return saved


def dictionary_items(dictionary: StandIn) -> list[str]:
    """The items of a `flair.data.Dictionary`, in the order of their ids."""
    return [item.decode("utf-8") for item in dictionary.state["idx2item"]]


def convert_lm(
    settings: Mapping[str, Any], tensors: Mapping[str, Tensor], **reading: bool
) -> Directed:
    """Build our language model from the settings and weights of one of Flair's.

    reading: `lower`, `tokenized` and `with_whitespace`, which Flair keeps outside the model.
    """
    delimiter = as_text(settings.get("document_delimiter", "\n"))
    characters, is_forward = dictionary_items(settings["dictionary"]), settings["is_forward_lm"]
    return assemble_char_lm(is_forward, characters, tensors, delimiter=delimiter, **reading)


@dataclass(frozen=True)
class SavedEmbedding:
    """One of a tagger's embeddings.

    settings: its attributes as they were saved, in either form.
    prefix: how the names of its weights begin in the tagger's `state_dict`.
    place: what its stack has put before its name, such as "2-".
    """

    kind: str
    settings: Mapping[str, Any]
    state_dict: Mapping[str, StoredTensor]
    prefix: str
    place: str = ""

    @classmethod
    def of(
        cls, saved: Any, state_dict: Mapping[str, StoredTensor], prefix: str, place: str = ""
    ) -> "SavedEmbedding":
        """Wrap a saved dict or a pickled object."""
        if isinstance(saved, dict):
            return cls(saved["__cls__"], saved, state_dict, prefix, place)
        kind, state = saved.kind.rpartition(".")[2], saved.state or {}
        return cls(kind, {**state.get("_modules", {}), **state}, state_dict, prefix, place)

    @property
    def name(self) -> str:
        """The name that it had in training. Flair concatenates embeddings by their sorted names.

        Where a release does not save the name, it is made again as Flair made it.
        """
        if self.kind == "PooledFlairEmbeddings" and "name" not in self.settings:
            return f"{self.place}{self.unpooled().name}-context"
        if self.kind == "CharacterEmbeddings" and "name" not in self.settings:
            return f"{self.place}Char"
        return as_text(self.settings["name"])

    def leaves(self) -> Iterator["SavedEmbedding"]:
        """This embedding, or if it is a stack, every embedding in it."""
        if self.kind != "StackedEmbeddings":
            yield self
            return
        for index, child in enumerate(self.settings["embeddings"]):
            prefix = f"{self.prefix}list_embedding_{index}."
            yield from self.of(child, self.state_dict, prefix, f"{index}-").leaves()

    def unpooled(self) -> "SavedEmbedding":
        """The Flair embedding inside a pooled one. A plain one gives itself."""
        if self.kind != "PooledFlairEmbeddings":
            return self
        inner = self.settings.get("contextual_embeddings") or self.settings["context_embeddings"]
        return self.of(inner, self.state_dict, f"{self.prefix}context_embeddings.")

    def tensors(self, part: str = "") -> dict[str, Tensor]:
        """Its weights, or those of one of its parts."""
        prefix, stored = self.prefix + part, self.state_dict.items()
        return {
            name.removeprefix(prefix): t.load() for name, t in stored if name.startswith(prefix)
        }

    def language_model(self) -> Directed:
        """The language model of a `FlairEmbeddings`."""
        settings = self.settings.get("model_params") or self.settings["lm"].state
        return convert_lm(settings, self.tensors("lm."), **self.reading())

    def reading(self) -> dict[str, bool]:
        """How a `FlairEmbeddings` gives text to its language model, by the names of our layer."""
        return {
            "lower": bool(self.settings.get("is_lower")),
            "tokenized": bool(self.settings.get("tokenized_lm", True)),
            "with_whitespace": bool(self.settings.get("with_whitespace", True)),
        }

    def word_table(self) -> tuple[dict[str, int], dict[str, Tensor]]:
        """The row of each word of a `WordEmbeddings`, and its weights."""
        if self.settings.get("field") is not None:
            raise CtxembError("WordEmbeddings of a `field` other than the text are not supported.")
        if "precomputed_word_embeddings" not in self.settings:
            return self.settings["vocab"], self._word_weights()
        # Releases before 0.10 keep a gensim object, which has no row for unknown words.
        keyed = self.settings["precomputed_word_embeddings"].state
        rows = keyed.get("key_to_index") or {w: v.state["index"] for w, v in keyed["vocab"].items()}
        table = load_array(keyed.get("vectors") or keyed["syn0"])
        padded = table.new_zeros(len(table) + 1, table.shape[1])
        padded[:-1] = table
        return rows, {"embedding.weight": padded}

    def _word_weights(self) -> dict[str, Tensor]:
        if "embedding.weight" in (tensors := self.tensors()):
            return tensors
        # Flair turns an old file's gensim object into a table that it never registers as a
        # module. If the tagger is saved again, that table is missing from the `state_dict`.
        if "embedding" not in self.settings:
            raise CtxembError(
                "Flair left the word vectors out when it saved this tagger again. Import the "
                "file that it was loaded from."
            )
        table = self.settings["embedding"].state["_parameters"]["weight"]
        return {**tensors, "embedding.weight": table.load()}


def tagger_embeddings(saved: Mapping[str, Any]) -> list[SavedEmbedding]:
    """A tagger's embeddings, with its stacks flattened."""
    return list(SavedEmbedding.of(saved["embeddings"], saved["state_dict"], "embeddings.").leaves())
