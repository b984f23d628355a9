"""The choices of a user that say which model to train, and the checks that they fit together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from spacy.language import Language
from thinc.api import to_numpy

from ..errors import CtxembError, check_sizes, warn
from ..io.files import DEFAULT_ENCODING
from ..io.patterns import Patterns, read_patterns
from ..templates.presets import get_preset
from ..text.languages import blank_pipeline, load_pipeline


@dataclass(frozen=True)
class ModelChoice:
    """The arguments of `train` that say which model to make, with pipelines by folder or name."""

    preset: str
    lang: str | None = None
    vectors: str | None = None
    base: str | None = None
    from_pipeline: str | None = None
    patterns: Patterns | None = None
    encoding: str = DEFAULT_ENCODING
    max_steps: int | None = None
    seed: int = 0
    transformer: str | None = None

    def __post_init__(self) -> None:
        reads_single_words = get_preset(self.preset).encoder == "words"
        if reads_single_words and self.patterns is not None and not self.from_pipeline:
            raise CtxembError(
                f"--preset {self.preset} embeds each word by itself, and so cannot match a word "
                "list. With --patterns, choose another preset."
            )
        check_sizes(**{"--max-steps": self.max_steps})
        if self.base and self.from_pipeline:
            raise CtxembError(
                "--base adds a new component to a pipeline, and --from trains one further. Give "
                "only one of them."
            )
        if self.transformer and self.from_pipeline:
            raise CtxembError("--from keeps the pipeline's own layers, so leave out --transformer.")
        if self.vectors and self.from_pipeline:
            raise CtxembError("--from keeps the pipeline's own vectors, so leave out --vectors.")

    @property
    def existing(self) -> str | None:
        """The pipeline that the result extends, if any."""
        return self.base or self.from_pipeline

    def with_names(self, names: Sequence[tuple[str, str]]) -> "ModelChoice":
        """The choice with the names that the data itself lists, if the model can consult a list."""
        if self.from_pipeline or get_preset(self.preset).encoder == "words":
            warn(
                "This model cannot take a new word list, so the data's lookup tables are left out."
            )
            return self
        given = [] if self.patterns is None else read_patterns(self.patterns, self.encoding)
        return replace(self, patterns=[*given, *names])

    def load_start(self) -> Language:
        """That pipeline, or a blank one. Its tokenizer is the one that reads the data."""
        nlp = load_pipeline(self.existing) if self.existing else blank_pipeline(self.lang or "en")
        if self.vectors:
            own, given = nlp.vocab.vectors, load_pipeline(self.vectors).vocab.vectors
            if not given.size:
                raise CtxembError(
                    f"{self.vectors} has no static vectors. For --vectors name a pipeline that "
                    "has, such as en_core_web_lg."
                )
            if own.size and not np.array_equal(to_numpy(own.data), to_numpy(given.data)):  # type: ignore[no-untyped-call]
                raise CtxembError(
                    f"The components of {self.base} need its own vectors, so leave out --vectors."
                )
        return nlp
