"""The path of `spacy-ctxemb.FlairChars.v1` until `setup.cfg` names the new one."""

from .flair_words import build_flair_chars

__all__ = ["build_flair_chars"]
