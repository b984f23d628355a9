"""What a config needs from the existing pipeline that it extends."""

from dataclasses import dataclass
from pathlib import Path

from spacy.language import Language
from thinc.api import Config

from ..corpora.passages import learned_from_passages
from ..pipeline.switches import reads_pairs
from ..pipeline.textcat import TextClassifier
from ..text.languages import load_pipeline


@dataclass(frozen=True)
class Base:
    """The facts about the pipeline that `--base` names.

    sets_sentences: the components that must run for the sentence boundaries to be set.
    tokenizer: its section of the config, as text. scores: the names of its components' scores.
    taggers: for each `ctxemb_tagger`, its target and its spans key.
    listeners: the components that read a shared `tok2vec`.
    classifiers: for each `ctxemb_textcat`, whether it allows several labels on a text.
    span_groups: the `spans_key` of each component that has one.
    reads_pairs: whether some component needs Docs of two texts.
    reads_passages: whether it was trained to read a sentence with its neighbours.
    """

    name: str
    lang: str
    components: list[str]
    disabled: list[str]
    sets_sentences: list[str]
    has_vectors: bool
    tokenizer: str
    scores: list[str]
    taggers: dict[str, tuple[str, str]]
    listeners: list[str]
    classifiers: dict[str, bool]
    span_groups: list[str]
    reads_pairs: bool
    reads_passages: bool

    @classmethod
    def load(cls, name: str) -> "Base":
        """Load a pipeline by its name or folder, and note these facts."""
        nlp = load_pipeline(name)
        metas = [nlp.get_pipe_meta(component) for component in nlp.component_names]
        return cls(
            name=str(Path(name).absolute()) if Path(name).exists() else name,
            lang=nlp.lang or "xx",
            components=list(nlp.component_names),
            disabled=list(nlp.disabled),
            sets_sentences=_sentence_components(nlp),
            has_vectors=nlp.vocab.vectors.size > 0,
            tokenizer=tokenizer_section(nlp),
            scores=[score for meta in metas for score in meta.default_score_weights or ()],
            listeners=[
                n for _, c in nlp.components for n in getattr(c, "listening_components", ())
            ],
            classifiers={
                component: not pipe.is_exclusive
                for component, pipe in nlp.components
                if isinstance(pipe, TextClassifier)
            },
            span_groups=[
                config["spans_key"]
                for config in map(nlp.get_pipe_config, nlp.component_names)
                if "spans_key" in config and config.get("target", "spans") == "spans"
            ],
            reads_passages=learned_from_passages(nlp),
            reads_pairs=any(reads_pairs(pipe) for _, pipe in nlp.pipeline),
            taggers={
                component: (config["target"], config["spans_key"])
                for component, config in nlp.config.interpolate()["components"].items()
                if config.get("factory") == "ctxemb_tagger"
            },
        )


def tokenizer_section(nlp: Language) -> str:
    """The `[nlp.tokenizer]` section of a pipeline's config, with its variables filled in."""
    config = Config({"nlp": {"tokenizer": nlp.config.interpolate()["nlp"]["tokenizer"]}})
    return config.to_str().removeprefix("[nlp]").strip()


def _sentence_components(nlp: Language) -> list[str]:
    """Those that say they set boundaries, those that may (functions), and what they listen to."""
    setters = {
        name
        for name, component in nlp.pipeline
        if "token.is_sent_start" in nlp.get_pipe_meta(name).assigns or _is_function(component)
    }
    return [
        name
        for name, component in nlp.pipeline
        if name in setters or setters.intersection(getattr(component, "listening_components", ()))
    ]


def _is_function(component: object) -> bool:
    return hasattr(component, "__code__")
