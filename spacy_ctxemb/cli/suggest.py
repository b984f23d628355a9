"""The arguments of `ctxemb suggest`, which picks the texts to label next."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..io.files import DEFAULT_ENCODING, printable
from .options import Encoding, Force, GpuId, Texts


def suggest(
    pipeline: Annotated[
        str, Argument(help="A spaCy pipeline, a Hugging Face tagger or classifier, or a word list.")
    ],
    texts: Texts,
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")],
    top: Annotated[int, Option(help="How many texts to pick.", min=1)] = 100,
    format: Annotated[str, Option(help="prodigy, label-studio or doccano.")] = "prodigy",
    component: Annotated[
        str | None, Option(help="The component to ask. Default: the last that labels.")
    ] = None,
    exclude: Annotated[
        list[Path] | None, Option(help="Labelled data whose texts to skip. May be repeated.")
    ] = None,
    lang: Annotated[
        str | None,
        Option(help="The language, for a word list or a Hugging Face model. Default: en."),
    ] = None,
    gpu_id: GpuId = -1,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Pick the raw texts that are most worth labelling, with the predictions filled in."""
    arguments = dict(locals())  # The function takes the same ones.
    from ..workflows import suggest as workflow
    from ..workflows.labels.labelling_tools import label_studio_config

    arguments["exclude"] = exclude or ()
    found = workflow.suggest(**arguments)
    said = f"Wrote {output}: {len(found.items):,} of {found.read:,} texts, for {found.component}."
    print(printable(said))
    if format == "label-studio":
        interface = printable(label_studio_config(found), keep="\n")
        print(f"Give the project this labelling interface:\n\n{interface}")
