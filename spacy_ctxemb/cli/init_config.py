"""`ctxemb init-config`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..files import check_output, write_atomically
from .options import Force, Task


def init_config(
    output: Annotated[Path, Argument(help="The config file to write.")],
    task: Task = "ner",
    lang: Annotated[str | None, Option(help="Default: that of --base, or en.")] = None,
    embeddings: Annotated[
        str, Option(help="What to stack: some of flair, charcnn, vectors and lookup.")
    ] = "flair,charcnn,vectors",
    base: Annotated[str | None, Option(help="A pipeline to add the tagger to.")] = None,
    lm: Annotated[str, Option(help="A checkpoint folder or a bundled name.")] = "en-small",
    force: Force = False,
) -> None:
    """Write a config for `spacy train`."""
    from ..templates import make_config

    check_output(output, force=force)
    names = embeddings.lower().replace(",", " ").split()
    config = make_config(task, lang=lang, embeddings=names, base=base, lm=lm)
    write_atomically(output, config.encode())
    print(f"Wrote {output}. Train with")
    print(f"    python -m spacy train {output} -o out --paths.train TRAIN --paths.dev DEV")
