"""A transformer under a softmax, fine-tuned as in Hugging Face's guide to token classification."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers

from . import TAGGER_TRANSFORMER, Reader, Tagged, has_bfloat16

_RATE, _BATCH = 1e-4, 16
# A small corpus gets more passes, and smaller batches.
_PASSES, _LEAST_STEPS = 3, 260
_CHECKS = 3
_IGNORED = -100
# torch compiles its bfloat16 products for each new shape, so there should be few shapes.
_PADDING_STEP = 8


def train(sentences: list[Tagged], dev: list[Tagged], folder: Path, seed: int) -> None:
    """Keep the weights that are best on the dev data."""
    transformers.set_seed(seed)
    tags = sorted({tag for sentence in sentences for tag in sentence.tags})
    tokenizer = _tokenizer(TAGGER_TRANSFORMER)
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        TAGGER_TRANSFORMER, id2label=dict(enumerate(tags))
    )
    # The table of pieces is half of the weights, and updating it would double the time.
    model.get_input_embeddings().requires_grad_(False)
    batch = _BATCH if len(sentences) > 1000 else _BATCH // 2
    steps = max(_PASSES * len(sentences) // batch, _LEAST_STEPS)
    checked = [steps * number // _CHECKS for number in range(2, _CHECKS + 1)]
    scores: list[float] = []

    class KeepBest(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            if state.global_step not in checked:
                return
            scores.append(_f1(model, tokenizer, dev))
            print(f"Step {state.global_step}: dev F1 {100 * scores[-1]:.1f}", flush=True)
            if scores[-1] == max(scores):
                model.save_pretrained(folder)

    with TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            learning_rate=_RATE,
            per_device_train_batch_size=batch,
            max_steps=steps,
            warmup_steps=steps // 10,
            weight_decay=0.01,
            group_by_length=True,
            use_cpu=True,
            bf16=has_bfloat16(),
            seed=seed,
            save_strategy="no",
            report_to="none",
        )
        transformers.Trainer(
            model,
            arguments,
            data_collator=transformers.DataCollatorForTokenClassification(
                tokenizer, pad_to_multiple_of=_PADDING_STEP
            ),
            train_dataset=[_encoded(sentence, tokenizer, tags) for sentence in sentences],
            callbacks=[KeepBest()],
        ).train()
    tokenizer.save_pretrained(folder)


def score(folder: Path, sentences: list[Tagged]) -> float:
    """The F1 of a saved tagger."""
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    return _f1(model, _tokenizer(folder), sentences)


def load(folder: Path) -> Reader:
    """The library's own pipeline. Texts are sorted by length, which saves padding."""
    tag = transformers.pipeline(
        "token-classification",
        str(folder),
        aggregation_strategy="first",
        dtype=torch.bfloat16 if has_bfloat16() else torch.float32,
        device="cpu",
    )
    return lambda texts, size: tag(sorted(texts, key=len), batch_size=size)


def _tokenizer(source: str | Path) -> Any:
    auto: Any = transformers.AutoTokenizer
    return auto.from_pretrained(source, add_prefix_space=True)


def _first_pieces(words: list[str], encoding: Any) -> list[int]:
    return [encoding.word_to_tokens(index)[0] for index in range(len(words))]


def _encoded(sentence: Tagged, tokenizer: Any, tags: list[str]) -> dict[str, list[int]]:
    """A word's first piece has its tag."""
    pieces = tokenizer(sentence.words, is_split_into_words=True)
    labels = [_IGNORED] * len(pieces["input_ids"])
    for place, tag in zip(_first_pieces(sentence.words, pieces), sentence.tags, strict=True):
        labels[place] = tags.index(tag)
    return {**pieces, "labels": labels}


def _f1(model: Any, tokenizer: Any, sentences: list[Tagged]) -> float:
    from seqeval.metrics import f1_score
    from seqeval.scheme import IOB2

    model.eval()
    ordered, found = sorted(sentences, key=lambda sentence: len(sentence.words)), []
    with torch.no_grad(), torch.autocast("cpu", enabled=has_bfloat16()):
        for start in range(0, len(ordered), _BATCH):
            words = [sentence.words for sentence in ordered[start : start + _BATCH]]
            pieces = tokenizer(
                words,
                is_split_into_words=True,
                padding=True,
                pad_to_multiple_of=_PADDING_STEP,
                return_tensors="pt",
            )
            best = model(**pieces).logits.argmax(-1).tolist()
            for own, encoding, numbers in zip(words, pieces.encodings, best, strict=True):
                places = _first_pieces(own, encoding)
                found.append([model.config.id2label[numbers[place]] for place in places])
    # Dropping a span that begins with I- raises the score of a model without a CRF.
    gold = [sentence.tags for sentence in ordered]
    return float(f1_score(gold, found, mode="strict", scheme=IOB2, zero_division=0))
