"""The arguments of `ctxemb import` and `export`, which convert the models of other libraries."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING
from ..io.terminal import printable
from .options import CheckpointOutput, Encoding, Force, Lang, PipelineOutput

imports = Typer(
    help="Bring in another library's model, from a path, a URL or a Hugging Face id.",
    no_args_is_help=True,
)
exports = Typer(help="Write a model in another library's format.", no_args_is_help=True)


@imports.command()
def flair(
    files: Annotated[list[str], Argument(help="LMs such as news-forward, or a tagger.")],
    output: CheckpointOutput,
    lang: Lang = "en",
    force: Force = False,
) -> None:
    """Convert Flair language models, or lift them out of a tagger."""
    from ..interop.flair_lm import import_flair

    _report(output, import_flair(files, output, lang=lang, force=force))


@imports.command()
def stanza(
    output: CheckpointOutput,
    files: Annotated[list[str] | None, Argument(help="Default: the pair for --lang.")] = None,
    lang: Lang = "en",
    name: Annotated[str | None, Option(help="A published pair other than the default.")] = None,
    force: Force = False,
) -> None:
    """Convert Stanza's character language models, or download a published pair."""
    from ..interop.stanza_lm import import_stanza

    _report(output, import_stanza(files or [], output, lang=lang, name=name, force=force))


def _report(output: Path, models: dict[str, Any]) -> None:
    listed = ", ".join(f"{direction} (width {lm.width})" for direction, lm in models.items())
    print(f"Wrote {output}: {listed}. Train on it with --paths.lm {output}")


@imports.command()
def elmo(
    options: Annotated[str, Argument(help="options.json")],
    output: CheckpointOutput,
    weights: Annotated[str | None, Argument(help="The HDF5 file.")] = None,
    lang: Lang = "en",
    warm_up: Annotated[Path | None, Option(help="Text that sets the initial state.")] = None,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Convert an ELMo model."""
    from ..interop.elmo import import_elmo
    from ..io.checkpoint import refuse_elmo_for_many_langs

    if weights is None:
        refuse_elmo_for_many_langs(Path(options))
        raise CtxembError("Name two files: the model's options.json, and its HDF5 weights.")
    shape = import_elmo(
        options, weights, output, lang=lang, warm_up=warm_up, encoding=encoding, force=force
    ).shape
    print(f"Wrote {output}: {shape.layers} layers of {shape.hidden_size}/{shape.width}.")
    print(f"Use it with ctxemb init-config --embeddings elmo --lm {output}")


@imports.command()
def flair_tagger(
    model: Annotated[str, Argument(help="A saved SequenceTagger, or a name such as de-ner.")],
    output: PipelineOutput,
    lang: Lang = "en",
    check: Annotated[Path | None, Option(help="Text to compare int8 and float32 on.")] = None,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Convert a Flair sequence tagger to a spaCy pipeline."""
    from ..analysis.precision_check import check_precisions, read_sample
    from ..interop.flair_tagger import COMPONENT, import_flair_tagger

    sample = read_sample(check, encoding) if check else None
    nlp = import_flair_tagger(model, output, lang=lang, force=force)
    labels = printable(", ".join(nlp.pipe_labels[COMPONENT]))
    print(f"Wrote {output}, with the labels {labels}. Open it with spacy.load.")
    if sample:
        print(check_precisions(nlp, sample))


@exports.command("flair")
def to_flair(
    source: Annotated[str, Argument(help="A checkpoint folder or a bundled name.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the .pt files.")],
    force: Force = False,
) -> None:
    """Write character language models that Flair's FlairEmbeddings loads."""
    from ..interop.flair_export import export_flair

    print("Wrote", " and ".join(map(str, export_flair(source, output, force=force))))
