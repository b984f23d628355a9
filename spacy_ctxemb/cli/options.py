"""Options that several commands share."""

from typing import Annotated

from typer import Option

Force = Annotated[bool, Option("--force", help="Replace the output if it exists.")]
Lang = Annotated[str, Option(help="spaCy's code for the language.")]
Encoding = Annotated[str, Option(help="The encoding of the input.")]
Task = Annotated[str, Option(help="ner, chunk or pos.")]
