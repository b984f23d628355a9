"""Token vectors from character language models, by the rule in `predict/flair.py`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...predict.flair import GROUP_BYTES, ReadingRule, shapes_of
from ...predict.gpu_memory import batch_scale
from ...predict.packing import Packing, Sentence
from .char_lm import CharLM

__all__ = ["CharLMs", "ReadingRule", "build_char_lms"]


class CharLMs(nn.Module):
    """The character language models of one embedder, by direction.

    This is no `ModuleDict`, which cannot have the key "forward".
    """

    def __init__(self, by_direction: Mapping[str, CharLM]) -> None:
        super().__init__()
        self.by_direction = dict(by_direction)
        for direction, lm in by_direction.items():
            self.add_module(f"{direction}_lm", lm)

    def embed(self, sentences: Sequence[Sentence], rule: ReadingRule) -> Tensor:
        """Returns (tokens, width), on the models' device, with gradients if they are on."""
        columns = []
        for direction, lm in self.by_direction.items():
            device, parts = lm.initial_state.device, []
            for group in lm.shape.groups(sentences, GROUP_BYTES * batch_scale(device)):
                text, lengths, positions = rule.spell(group, direction, lm.shape.delimiter)
                packing = Packing(lengths)
                ids = torch.as_tensor(lm.encode(text)[packing.pack[0]], device=device).long()
                wanted = torch.as_tensor(packing.unpack[0, positions], device=device)
                hiddens, _ = lm(ids, packing.sizes, lm.start(len(group)))
                parts.append(lm.project(hiddens.index_select(0, wanted)))
            columns.append(torch.cat(parts))
        return torch.cat(columns, dim=1)


def build_char_lms(**config: Any) -> CharLMs:
    """The models that a checkpoint's config describes, with fresh weights."""
    shapes = shapes_of(config).items()
    return CharLMs({name: CharLM(config["vocabulary"][name], shape) for name, shape in shapes})
