"""Small corpora that a tiny model learns in a few steps, and a preset that is that tiny."""

import random
import re
from dataclasses import replace

from spacy_ctxemb.templates.plan import Plan
from spacy_ctxemb.workflows.train import updating

NAMES = {"PER": ["Ada", "Bob", "Eve"], "LOC": ["Oslo", "Rome"], "DAY": ["Monday", "Friday"]}
TOPICS = {"food": ["soup", "bread"], "sport": ["goal", "match"], "music": ["song", "drum"]}
_WRITE = Plan.text


def shrink_presets(monkeypatch, attr="LOWER"):
    """Narrow layers and a high learning rate, in the config that `train` really writes."""

    def tiny_config(plan):
        text = _WRITE(replace(plan, embeddings=["lookup"]))
        text = text.replace('WordLookup.v1"', f'WordLookup.v1"\nattr = "{attr}"')
        text = re.sub(r"(?m)^(reproject|hidden_size|filters) = \d+", r"\1 = 16", text)
        text = re.sub(r"(?m)^(\w*dropout) = [\d.]+", r"\1 = 0.0", text)
        return re.sub(r"initial_rate = [\d.e-]+", "initial_rate = 0.05", text)

    monkeypatch.setattr(updating, "_HEAD_RATE", 1.0)
    monkeypatch.setattr(Plan, "text", tiny_config)


def entity_records(count, labels=("PER", "LOC", "DAY"), seed=0):
    """Every text has all three kinds of names, and those of `labels` are annotated."""
    generator, records = random.Random(seed), []
    for number in range(count):
        names = {label: generator.choice(own) for label, own in NAMES.items()}
        text = "{PER} was in {LOC} on {DAY} at {0}".format(number, **names)
        starts = {label: text.index(names[label]) for label in labels}
        spans = [(start, start + len(names[label]), label) for label, start in starts.items()]
        records.append((text, {"entities": spans}))
    return records


def topic_records(count, labels=("food", "sport")):
    generator = random.Random(0)
    return [
        {"text": f"the {generator.choice(TOPICS[label])} of day {number}", "label": label}
        for number in range(count)
        for label in [labels[number % len(labels)]]
    ]
