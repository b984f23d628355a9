"""Speed against dev F1 of a trained tagger, with its LM's recurrent matrix at other ranks.

    python project/low_rank.py out/wnut17/model-best emerging.dev.conll

Nothing is retrained. The matrix is multiplied out, or cut down by its singular values.
"""

import sys

import spacy
import torch

from spacy_ctxemb.corpora.reader import make_corpus
from spacy_ctxemb.layers.shim import module_of, shim_of

RANKS = (None, 128, 96, 64)


def main(pipeline: str, dev: str) -> None:
    nlp = spacy.load(pipeline)
    examples = list(make_corpus(dev)(nlp))
    model = getattr(nlp.get_pipe("ctxemb_tagger"), "model")  # noqa: B009
    flair = next(layer for layer in model.walk() if layer.name == "ctxemb_flair")
    lms = module_of(flair)
    layers = [lm.layers[0] for lm in lms.by_direction.values()]
    matrices = [layer.recurrent_matrix().detach() for layer in layers]
    for rank in RANKS:
        for layer, matrix in zip(layers, matrices, strict=True):
            basis = torch.linalg.svd(matrix, full_matrices=False).Vh[:rank].contiguous()
            layer.bottleneck = torch.nn.Parameter(basis) if rank else None
            layer.weight_hh = torch.nn.Parameter(matrix @ basis.t() if rank else matrix)
        shim_of(flair).adopt(lms, shim_of(flair).spec)
        nlp("Pack the weights before the clock starts.")
        scores = nlp.evaluate(examples)
        name, f1 = rank or "full", 100 * scores["ents_f"]
        print(f"rank {name}: F1 {f1:.1f}, {scores['speed']:,.0f} words/s")


if __name__ == "__main__":
    main(*sys.argv[1:])
