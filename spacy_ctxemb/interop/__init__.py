"""Importing the models of Flair, Stanza and AllenNLP, and exporting ours for Flair."""

from ..io.extras import import_extra

import_extra("torch", "train")
