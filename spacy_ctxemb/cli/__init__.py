"""The `ctxemb` command. Its modules hold only arguments, and import their work when it is run."""

import sys
import warnings

import typer

from ..errors import CtxembError, CtxembWarning
from ..io.terminal import printable
from . import corpora, distill, errors, init_config, interop, labels, pretrain, train, vectors

app = typer.Typer(
    help="Flair's character language models and ELMo as spaCy components.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(cls=train.TrainCommand)(train.train)
app.command()(corpora.convert)
app.command()(init_config.init_config)
app.command()(corpora.annotate)
app.command()(errors.errors)
app.command()(labels.review)
app.command()(labels.suggest)
app.command()(distill.distill)
app.add_typer(pretrain.app, name="pretrain")
app.add_typer(interop.imports, name="import")
app.add_typer(interop.exports, name="export")
app.add_typer(vectors.app, name="vectors")


def main() -> None:
    """Run the command, and show our errors and warnings as plain messages."""
    format_other = warnings.formatwarning

    def format_warning(message: Warning | str, category: type[Warning], *place: object) -> str:
        if issubclass(category, CtxembWarning):
            return printable(f"Warning: {message}\n", keep="\n")
        return format_other(message, category, *place)  # type: ignore[arg-type]

    warnings.formatwarning = format_warning  # type: ignore[assignment]
    try:
        app(prog_name="ctxemb")
    except (CtxembError, OSError) as error:
        sys.exit(printable(f"Error: {error}", keep="\n"))
