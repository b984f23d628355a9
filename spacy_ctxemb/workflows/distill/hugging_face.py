"""A Hugging Face token classifier or text classifier as a teacher."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from spacy.tokens import Doc, Span

from ...errors import CtxembError
from ...io.extras import Tensor, torch
from ...io.hub import load_model, load_tokenizer, read_config
from ...nn.matmul import has_bfloat16
from ...predict.packing import alike_groups, slices_of
from ...tasks import get_task
from ...text.languages import blank_pipeline
from ...text.sentences import Context, owners_of, token_edges, word_texts
from ...text.tags import OUTSIDE, span_labels, spans_from_tags, split_tag
from .teacher import PLACEHOLDER, Teacher, finds_only_spans

_LONGEST_WINDOW, _LONGEST_WORD = 512, 100
_HEADS = ("ForTokenClassification", "ForSequenceClassification")
_TRAIN_ADVICE = "Train a teacher first, with `ctxemb train --preset accurate`."


def teacher_from_hub(
    name: str, lang: str, task: str | None, gpu_id: int, rename: Mapping[str, str] | None = None
) -> Teacher:
    """Load a classifier as a teacher. Its head and its labels say which task it teaches.

    name: the model's id, or its folder. lang: of the text, which such a model does not state.
    rename: as `Teacher.rename` takes it. It also gives tags such as LABEL_1 their names.
    """
    config, rename = read_config(name), dict(rename or {})
    architecture = (config.architectures or [""])[0]
    if not (head := next((head for head in _HEADS if architecture.endswith(head)), None)):
        raise CtxembError(
            f"The teacher {name} is a {architecture or 'bare model'}, and not a token or text "
            f"classifier. {_TRAIN_ADVICE}"
        )
    labels = [str(config.id2label[number]) for number in sorted(config.id2label)]
    reads_words = head == "ForTokenClassification"
    if reads_words:
        labels = _named_tags(name, labels, rename)
    if len(labels) < 2 or (not reads_words and len(set(labels)) < len(labels)):
        raise CtxembError(
            f"The teacher {name} needs two labels or more, each with a name of its own. "
            f"It has {', '.join(labels)}."
        )
    # A tagger learned from text that was split into words, and a classifier from the text itself.
    tokenizer = load_tokenizer(name, add_prefix_space=reads_words)
    model, missing = load_model(name, f"AutoModel{head}")
    _check_trained(name, model, missing)
    reader = _Reader(model, tokenizer, gpu_id)
    make = partial(Teacher, name, blank_pipeline(lang), weights=reader.weights)
    if not reads_words:
        is_multilabel = config.problem_type == "multi_label_classification"
        run = partial(reader.classify, labels, is_multilabel)
        teacher = make(get_task("textcat"), run, classes=labels, is_multilabel=is_multilabel)
    elif OUTSIDE in labels:
        # Some models name only the kind of entity, without B- and I-.
        tags = [label if split_tag(label) else f"I-{label}" for label in labels]
        kind = get_task(task if task and finds_only_spans(get_task(task)) else "ner")
        run = partial(reader.find_spans, tags)
        teacher = make(kind, run, marks=span_labels(tags), target="ents")
    else:
        teacher = make(get_task("pos"), partial(reader.tag, labels), marks=labels, target="tag")
    if task not in (None, own := teacher.task.name):
        raise CtxembError(f"The teacher {name} can teach --task {own}, but not {task}.")
    teacher.rename(rename)
    return teacher


def _named_tags(name: str, tags: list[str], rename: dict[str, str]) -> list[str]:
    """Only the names tell entities from parts of speech. Those used are taken out of `rename`."""
    unnamed = [tag for tag in tags if PLACEHOLDER.fullmatch(tag)]
    if lacking := [tag for tag in unnamed if not rename.get(tag)]:
        raise CtxembError(
            f"The teacher {name} has no names for its tags ({', '.join(lacking)}). Look them up "
            "on the model's card, and name each, as in --rename LABEL_0=O --rename LABEL_1=B-PER."
        )
    return [rename.pop(tag) if tag in unnamed else tag for tag in tags]


def _check_trained(name: str, model: Any, missing: list[str]) -> None:
    """transformers fills in random weights for those that a model lacks, and will save them."""
    if missing:
        raise CtxembError(
            f"The teacher {name} is not a trained classifier: its files lack the weights "
            f"{', '.join(missing[:3])}. {_TRAIN_ADVICE}"
        )
    *_, output = (layer for layer in model.modules() if isinstance(layer, torch.nn.Linear))
    # A new layer has a bias of exactly zero, which a single update would change.
    is_untouched = output.bias is not None and not output.bias.any()
    spread = output.weight.std().item() / getattr(model.config, "initializer_range", 0.02)
    if is_untouched and 0.5 < spread < 1.5:
        raise CtxembError(
            f"The teacher {name} is not a trained classifier: its last layer still has its first, "
            f"random weights. {_TRAIN_ADVICE}"
        )


class _Reader:
    """Runs the model on windows of pieces, in batches of about equal length."""

    def __init__(self, model: Any, tokenizer: Any, gpu_id: int) -> None:
        self._device = torch.device("cpu" if gpu_id < 0 else f"cuda:{gpu_id}")
        self._model, self._tokenizer = model.to(self._device), tokenizer
        # RoBERTa's table of positions has two rows that no piece uses.
        positions = getattr(model.config, "max_position_embeddings", _LONGEST_WINDOW) - 2
        size = min(_LONGEST_WINDOW, positions, tokenizer.model_max_length)
        self._encode = partial(
            tokenizer,
            truncation=True,
            max_length=size,
            stride=size // 8,
            return_overflowing_tokens=True,
        )

    def weights(self) -> Iterator[bytes]:
        return (tensor.cpu().numpy().tobytes() for tensor in self._model.state_dict().values())

    def classify(self, labels: Sequence[str], is_multilabel: bool, docs: list[Doc]) -> list[Doc]:
        """A long text gets the mean of its windows' logits."""
        encoded = self._encode([doc.text for doc in docs])
        owners = torch.tensor(encoded["overflow_to_sample_mapping"])
        sums = torch.zeros(len(docs), len(labels), dtype=torch.float64)
        for window, logits in self._logits(encoded):
            sums[owners[window]] += logits
        means = sums / owners.bincount()[:, None]
        probabilities = means.sigmoid() if is_multilabel else means.softmax(dim=1)
        for doc, row in zip(docs, probabilities.tolist(), strict=True):
            doc.cats = dict(zip(labels, row, strict=True))
        return docs

    def find_spans(self, tags: Sequence[str], docs: list[Doc]) -> list[Doc]:
        spans: list[list[Span]] = [[] for _ in docs]
        for number, places, best in self._tagged_sentences(tags, docs):
            for start, end, label in spans_from_tags([tags[each] for each in best]):
                spans[number].append(Span(docs[number], places[start], places[end - 1] + 1, label))
        for doc, own in zip(docs, spans, strict=True):
            doc.set_ents(own)
        return docs

    def tag(self, tags: Sequence[str], docs: list[Doc]) -> list[Doc]:
        for number, places, best in self._tagged_sentences(tags, docs):
            for place, each in zip(places, best, strict=True):
                docs[number][place].tag_ = tags[each]
        return docs

    def _tagged_sentences(
        self, tags: Sequence[str], docs: list[Doc]
    ) -> Iterator[tuple[int, list[int], list[int]]]:
        """For each sentence: its Doc's number, its words' places there, and their best tags."""
        sequences, words = Context().cut(docs), [word[:_LONGEST_WORD] for word in word_texts(docs)]
        if not words:
            return
        runs = list(slices_of(sequences.lengths))
        encoded = self._encode([words[run] for run in runs], is_split_into_words=True)
        # A word that the tokenizer drops keeps these sums, which favour O.
        sums = torch.tensor([1e-6 * (tag == OUTSIDE) for tag in tags]).repeat(len(words), 1)
        sentences = encoded["overflow_to_sample_mapping"]
        for window, logits in self._logits(encoded):
            owners = np.array([-1 if word is None else word for word in encoded.word_ids(window)])
            # Such models are trained on the first piece of each word.
            pieces = np.flatnonzero((owners >= 0) & (owners != np.roll(owners, 1)))
            if window and sentences[window] == sentences[window - 1]:
                pieces = pieces[1:]  # This window may begin in the middle of a word.
            sums[runs[sentences[window]].start + owners[pieces]] += logits[pieces].softmax(dim=1)
        best, edges = sums.argmax(dim=1).tolist(), token_edges(docs)
        for run in runs:
            number = int(owners_of(sequences.rows[run.start], edges))
            yield number, (sequences.rows[run] - edges[number]).tolist(), best[run]

    def _logits(self, encoded: Any) -> Iterator[tuple[int, Tensor]]:
        """Each window's number and logits, in no particular order."""
        sizes = np.fromiter(map(len, encoded["input_ids"]), np.int64)
        order, is_gpu = np.argsort(-sizes, kind="stable"), self._device.type == "cuda"
        for group in alike_groups(sizes[order], 16_384 if is_gpu else 1024):
            windows = order[group].tolist()
            rows = [torch.tensor(encoded["input_ids"][window]) for window in windows]
            padding = self._tokenizer.pad_token_id or 0
            ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=padding)
            mask = torch.arange(ids.shape[1]) < torch.from_numpy(sizes[windows, None])
            inputs = {"input_ids": ids, "attention_mask": mask.long()}
            narrow = torch.autocast(self._device.type, torch.bfloat16, is_gpu or has_bfloat16())
            with torch.no_grad(), narrow:
                logits = self._model(**{k: v.to(self._device) for k, v in inputs.items()}).logits
            yield from zip(windows, logits.float().cpu(), strict=True)
