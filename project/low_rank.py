"""Speed against dev F1 of a trained tagger, with its LM's recurrent matrix at other ranks.

    python -m project.low_rank out/conll2000/model-best out/corpus/conll2000/dev.spacy

Nothing is retrained. The matrix is multiplied out, or cut down by its singular values.
"""

from pathlib import Path
from typing import Any

import spacy
import torch
import typer

from spacy_ctxemb import set_precision
from spacy_ctxemb.layers.embed.flair import FlairOptions
from spacy_ctxemb.layers.options import layers_with
from spacy_ctxemb.layers.shim import module_of, shim_of
from spacy_ctxemb.nn.embed.flair import CharLMs

from .run import score

RANKS = (None, 128, 96, 64)


def main(pipeline: str, dev: Path) -> None:
    """Print a tagger's dev F1 and speed at each rank."""
    nlp = spacy.load(pipeline)
    tagger: Any = nlp.get_pipe("ctxemb_tagger")
    flair = next(layers_with(tagger.model, FlairOptions))[0]
    lms = module_of(flair, CharLMs)
    layers: list[Any] = [lm.layers[0] for lm in lms.by_direction.values()]
    matrices = [layer.recurrent_matrix().detach() for layer in layers]
    for rank in RANKS:
        for layer, matrix in zip(layers, matrices, strict=True):
            basis = torch.linalg.svd(matrix, full_matrices=False).Vh[:rank].contiguous()
            layer.bottleneck = torch.nn.Parameter(basis) if rank else None
            layer.weight_hh = torch.nn.Parameter(matrix @ basis.t() if rank else matrix)
        shim_of(flair).adopt(lms, shim_of(flair).spec)
        for precision in ("float32", "int8"):
            set_precision(nlp, precision)
            print(f"rank {rank or 'full'}, {precision}: {score(nlp, dev, 'ner')}")


if __name__ == "__main__":
    typer.run(main)
