"""The server that forks the workers imports this, so that they do not each spend seconds on it."""

import torch._dynamo  # noqa: F401  (DistributedDataParallel imports it.)

from spacy_ctxemb.pretraining import corpus, elmo, flair, nlm  # noqa: F401

corpus.tokenize("", "en")
