"""`python -m spacy_ctxemb`, which is the same as the `ctxemb` command."""

from .cli import main

main()
