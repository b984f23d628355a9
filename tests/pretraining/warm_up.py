"""The server that forks the workers imports this, so that they do not each spend seconds on it."""

import torch._dynamo  # noqa: F401  (DistributedDataParallel imports it.)

from spacy_ctxemb.pretraining import elmo, flair, nlm, tokens  # noqa: F401

tokens.tokenizer_for("en")
