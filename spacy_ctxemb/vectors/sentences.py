"""Turning raw text into lists of the tokens that a pipeline will look up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from spacy.language import Language
from tqdm import tqdm

from ..corpora.text import read_passages
from ..io.checkpoint import check_pipeline_files
from ..io.files import DEFAULT_ENCODING
from ..text.languages import blank_pipeline, load_pipeline

# A tokenizer's cache makes it fast, and grows with the text. So it is replaced now and then.
_PASSAGES_PER_TOKENIZER = 200_000


@dataclass(frozen=True)
class Tokenizing:
    """How text becomes tokens. With `pipeline`, its tokenizer is used and not the language's."""

    lang: str = "en"
    pipeline: str | None = None
    tokenize: bool = True
    lower: bool = False
    encoding: str = DEFAULT_ENCODING

    def blank(self) -> Language:
        """A pipeline that has the tokenizer, and nothing else."""
        if self.pipeline is None:
            return blank_pipeline(self.lang)
        check_pipeline_files(self.pipeline)
        return load_pipeline(
            self.pipeline, config={"nlp.pipeline": [], "nlp.disabled": []}, exclude=["vectors"]
        )

    def fold(self, word: str) -> str:
        """The word as it is looked up: in lower case if `lower` is set."""
        return word.lower() if self.lower else word

    def sentences(self, texts: Sequence[str | Path]) -> Iterator[list[str]]:
        """The tokens of each passage in the files and folders."""
        passages = read_passages(list(map(Path, texts)), self.encoding)
        passages = iter(tqdm(passages, desc="Reading", unit=" lines", delay=2))
        while block := list(islice(passages, _PASSAGES_PER_TOKENIZER)):
            tokenizer = self.blank().tokenizer
            for passage in block:
                if self.tokenize:
                    passage = " ".join([token.text for token in tokenizer(passage)])
                yield self.fold(passage).split()
