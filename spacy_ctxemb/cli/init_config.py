"""`ctxemb init-config`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..io.atomic import write_atomically
from ..io.outputs import check_file_output
from .options import Force, Task, Transformer

_EMBEDDINGS_HELP = (
    "What to stack: some of flair, elmo, charcnn, vectors, lookup and transformer. "
    "Default: the language model, charcnn and vectors."
)
_LM_HELP = (
    "A checkpoint folder or a bundled name, or 'stanza' to download Stanza's for --lang. "
    "Give it twice for Flair and ELMo. Default: en-small."
)


def init_config(
    output: Annotated[Path, Argument(help="The config file to write, or - to print it.")],
    task: Task = "ner",
    lang: Annotated[str | None, Option(help="Default: that of --base, or en.")] = None,
    embeddings: Annotated[str | None, Option(help=_EMBEDDINGS_HELP)] = None,
    base: Annotated[str | None, Option(help="A pipeline to add the component to.")] = None,
    lm: Annotated[list[str] | None, Option(help=_LM_HELP)] = None,
    encoder: Annotated[str, Option(help="bilstm, or the faster window.")] = "bilstm",
    multilabel: Annotated[bool, Option("--multilabel", help="Any number of labels.")] = False,
    continue_training: Annotated[
        bool, Option("--continue", help="Train the component in --base further.")
    ] = False,
    transfer: Annotated[
        str | None, Option(help="Start from another task's encoder: tuned or frozen.")
    ] = None,
    joint: Annotated[str | None, Option(help="A second task that shares the encoder.")] = None,
    force: Force = False,
    preset: Annotated[str | None, Option(help="small, balanced, accurate or fast.")] = None,
    words: Annotated[
        int | None, Option(help="Fit the number of steps to this many training words.")
    ] = None,
    gazetteer: Annotated[
        bool, Option("--gazetteer", help="Consult a word list, given as --paths.patterns.")
    ] = False,
    transformer: Transformer = None,
    gpu: Annotated[bool, Option("--gpu", help="Train more of the model, as suits a GPU.")] = False,
) -> None:
    """Write a config for `spacy train`."""
    options = dict(locals())  # The function takes the same ones, but for the file.
    del options["output"], options["force"]
    from thinc.api import Config

    from ..templates import make_config
    from ..text.languages import load_pipeline

    if not (is_printed := output == Path("-")):
        check_file_output(output, force=force, inputs=[base, *(lm or ())])
    options["lm"] = sources = list(lm or ())
    if "stanza" in sources:
        from ..interop.stanza_lm import fetch_published

        options["lang"] = lang = lang or (load_pipeline(base).lang if base else "en")
        sources[sources.index("stanza")] = str(fetch_published(lang or "en", output.parent))
    if embeddings is not None:
        options["embeddings"] = embeddings.lower().replace(",", " ").split()
    config = make_config(**options)
    if is_printed:
        print(config, end="")
        return
    write_atomically(output, config.encode())
    unset = [key for key, path in Config().from_str(config)["paths"].items() if path is None]
    needed = [key for key in unset if key != "vectors" or "optional = false" in config]
    values = {key: key.upper() for key in needed} | {"output": "out"}
    paths = " ".join(f"--paths.{key} {value}" for key, value in values.items())
    print(f"Wrote {output}. Train with\n    python -m spacy train {output} -o out {paths}")
