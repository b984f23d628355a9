"""A tiny text and tiny models for the tests of pretraining."""

import json

from spacy_ctxemb.pretraining.loop import Schedule

LINES = [
    f"The {a} saw {n} {b}s, didn't it?"
    for a in ("cat", "owl")
    for b in ("rat", "bee")
    for n in range(60)
]
KINDS = {
    "flair": "--hidden-size=12 --embedding-size=4 --batch-size=7 --sequence-length=16",
    "elmo": "--hidden-size=12 --width=6 --filters=8 --batch-words=60",
    "nlm": "--hidden-size=5 --width=4 --batch-words=60",
}


def command(kind, text, output, *options):
    return ["pretrain", kind, text, "-o", output, *KINDS[kind].split(), *options]


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def report(folder):
    return json.loads((folder / "training" / "scores.json").read_bytes())


def before_step(patch, number, action):
    """Call `action` as step `number` begins. patch: `monkeypatch.setattr`, or `setattr`."""
    rate = Schedule.rate

    def acting_rate(schedule, progress):
        if progress.steps + 1 == number:
            action()
        return rate(schedule, progress)

    patch(Schedule, "rate", acting_rate)
