"""Choosing a language model's characters, and adding to those of a trained one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from ..nn.embed.char_lm import CharLM

UNKNOWN = "<unk>"
# Rarer characters stay unknown. That also teaches the model what to do with an unknown one.
_LEAST_SHARE = 1e-6
_MOST_CHARACTERS = 8000


def frequent_characters(counts: Mapping[str, int]) -> list[str]:
    """The characters that a model should know: newline, space, then the commonest first."""
    least = _LEAST_SHARE * sum(counts.values())
    ranked = sorted(counts, key=lambda character: (-counts[character], character))
    frequent = [character for character in ranked if counts[character] >= least]
    return list(dict.fromkeys(["\n", " ", *frequent[:_MOST_CHARACTERS]]))


def with_characters(lm: CharLM, characters: Sequence[str]) -> CharLM:
    """A trainable copy of `lm` that also knows `characters`. Each starts as the unknown one."""
    known = set(lm.characters)
    added = [character for character in characters if character not in known]
    extended = CharLM([*lm.characters, *added], replace(lm.shape, has_decoder=True))
    rows = torch.tensor([*range(len(lm.characters)), *[lm.shape.unknown_id] * len(added)])
    weights = {
        name: tensor[rows] if name.startswith(("encoder.", "decoder.")) else tensor
        for name, tensor in lm.state_dict().items()
    }
    extended.load_state_dict({**extended.state_dict(), **weights})
    return extended
