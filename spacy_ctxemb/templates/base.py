"""What a config needs from the existing pipeline that it extends."""

from pathlib import Path

from ..corpora.passages import learned_from_passages
from ..text.languages import load_pipeline


class Base:
    """The pipeline that `--base` or `--from` names, loaded by its name or folder.

    scores: the names of its components' scores. listeners: those that read a shared `tok2vec`.
    reads_passages: whether it was trained to read a sentence with its neighbours.
    """

    def __init__(self, name: str) -> None:
        self.nlp = nlp = load_pipeline(name)
        self.name = str(Path(name).absolute()) if Path(name).exists() else name
        self.components = list(nlp.component_names)
        self.has_vectors = nlp.vocab.vectors.size > 0
        metas = map(nlp.get_pipe_meta, self.components)
        self.scores = [score for meta in metas for score in meta.default_score_weights or ()]
        self.listeners = [listener for _, pipe in nlp.components for listener in _listeners(pipe)]
        self.reads_passages = learned_from_passages(nlp)

    @property
    def sets_sentences(self) -> list[str]:
        """Those that say they set boundaries, those that may (functions), and their `tok2vec`."""
        setters = {
            name
            for name, pipe in self.nlp.pipeline
            if "token.is_sent_start" in self.nlp.get_pipe_meta(name).assigns
            or hasattr(pipe, "__code__")
        }
        return [name for name, pipe in self.nlp.pipeline if setters & {name, *_listeners(pipe)}]


def _listeners(pipe: object) -> list[str]:
    return getattr(pipe, "listening_components", [])
