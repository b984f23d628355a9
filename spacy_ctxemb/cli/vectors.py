"""The arguments of `ctxemb vectors`, which makes, converts and looks into word vectors."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from ..io.files import DEFAULT_ENCODING
from ..io.terminal import printable
from .options import Encoding, Force, Json, Lang, PipelineOutput, Texts

app = Typer(help="Train, convert and look into word vectors.", no_args_is_help=True)

Vectors = Annotated[str, Argument(help="A pipeline with static vectors, by folder or name.")]
Model = Annotated[str, Argument(help="Static vectors; or, with --text, a language model.")]
Text = Annotated[list[Path] | None, Option(help="Text in which to find a word's uses.")]
Senses = Annotated[int, Option(help="With --text: the number of clusters.")]
Top = Annotated[int, Option(help="How many to list.", min=1)]
_METHOD_HELP = "skipgram, cbow, subword, tfidf-cbow, dependency, bilingual or window."
_VOCAB_HELP = "Text whose words a fastText .bin composes."
_BINARY_HELP = "Whether the file is binary. Default: if its suffix is .bin."
_QUERIES_HELP = "Words, 'king - man + woman' or 'a river \\[bank]'."


@app.command()
def train(
    ctx: Context,
    texts: Texts,
    output: PipelineOutput,
    method: Annotated[str, Option(help=_METHOD_HELP)] = "skipgram",
    lang: Lang = "en",
    pipeline: Annotated[str | None, Option(help="Whose tokenizer, or parser, to use.")] = None,
    tokenize: Annotated[bool, Option(help="Split the text into tokens.")] = True,
    lower: Annotated[bool, Option("--lower", help="Train and look up in lower case.")] = False,
    width: Annotated[int, Option(help="The size of a vector.")] = 100,
    window: Annotated[int, Option(help="The most context words on either side.")] = 5,
    min_count: Annotated[int, Option(help="Rarer words get no vector.")] = 5,
    negative: Annotated[int, Option(help="Noise words for each true one.")] = 5,
    epochs: Annotated[int, Option(help="Passes over the text.")] = 5,
    sample: Annotated[float, Option(help="Thin out words above this frequency.")] = 1e-4,
    buckets: Annotated[int, Option(help="The rows of a subword table.")] = 100_000,
    workers: Annotated[int | None, Option(help="Threads. With 1, runs repeat exactly.")] = None,
    seed: int = 0,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Train word vectors on your own text."""
    from ..vectors.training import train_vectors

    _report(output, train_vectors(**ctx.params).matrix.shape)


@app.command("import")
def import_(
    ctx: Context,
    source: Annotated[Path, Argument(help="A word2vec, GloVe or fastText file, or an nlm folder.")],
    output: PipelineOutput,
    lang: Lang = "en",
    vocab_from: Annotated[list[Path] | None, Option(help=_VOCAB_HELP)] = None,
    max_words: Annotated[int | None, Option(help="Keep only the first words.")] = None,
    binary: Annotated[bool | None, Option(help=_BINARY_HELP)] = None,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Convert vectors to a spaCy pipeline."""
    from ..vectors.exchange import import_vectors

    ctx.params["vocab_from"] = vocab_from or []
    _report(output, import_vectors(**ctx.params).matrix.shape)


def _report(output: Path, shape: tuple[int, ...]) -> None:
    print(f"Wrote {output}: {shape[0]:,} words of width {shape[1]}. Use --paths.vectors {output}")


@app.command()
def export(
    source: Vectors,
    output: Annotated[Path, Option("--output", "-o", help="The text file to write.")],
    underscores: Annotated[bool, Option("--underscores", help="Write _ for a space.")] = False,
    force: Force = False,
) -> None:
    """Write vectors in word2vec's text format."""
    from ..vectors.exchange import export_vectors

    count = export_vectors(source, output, underscores=underscores, force=force)
    print(f"Wrote {output}: {count:,} words")


@app.command("map")
def map_(
    vectors: Vectors,
    features: Annotated[Path, Argument(help="A table of numbers, with a column of class words.")],
    output: Annotated[Path, Option("--output", "-o", help="The .safetensors file to write.")],
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Learn to project feature vectors, such as those of images, into a word space."""
    from ..vectors.multimodal import write_map

    fitted = write_map(vectors, features, output, encoding, force)
    print(f"Wrote {output}, which knows {printable(', '.join(fitted.classes))}")


@app.command()
def name(
    vectors: Vectors,
    features: Annotated[Path, Argument(help="A table of numbers, perhaps with a column of ids.")],
    map_file: Annotated[Path, Option("--map", help="From `ctxemb vectors map`.")],
    words: Annotated[Path | None, Option(help="The names that a novel item may get.")] = None,
    encoding: Encoding = DEFAULT_ENCODING,
) -> None:
    """Name feature vectors by their nearest words, and flag those of no known class."""
    from ..vectors.multimodal import name_rows

    for item, naming in name_rows(vectors, features, map_file, words, encoding):
        fields = [item, "novel" if naming.is_novel else "known", f"{naming.novelty:.2f}"]
        print(*map(printable, [*fields, *naming.words]), sep="\t")


@app.command()
def evaluate(
    models: Annotated[list[str], Argument(help="Pipelines with vectors.")],
    similarity: Annotated[list[Path] | None, Option(help="Rows of two words and a score.")] = None,
    analogies: Annotated[list[Path] | None, Option(help="Rows of four words.")] = None,
    clusters: Annotated[list[Path] | None, Option(help="Rows of a word and its label.")] = None,
    max_words: Annotated[int, Option(help="Use only the commonest words.", min=1)] = 300_000,
    keep_case: Annotated[bool, Option("--keep-case", help="Tell Bush from bush.")] = False,
    as_json: Json = False,
    encoding: Encoding = DEFAULT_ENCODING,
) -> None:
    """Score vectors on similarity, analogies and clustering."""
    from ..analysis.evaluation import evaluate_vectors, format_scores

    results = evaluate_vectors(
        models,
        similarity=similarity or [],
        analogies=analogies or [],
        clusters=clusters or [],
        max_words=max_words,
        keep_case=keep_case,
        encoding=encoding,
    )
    print(json.dumps(results, indent=1) if as_json else format_scores(results))


@app.command()
def neighbors(
    model: Model,
    queries: Annotated[list[str], Argument(help=_QUERIES_HELP)],
    text: Text = None,
    top: Top = 10,
    senses: Senses = 2,
    encoding: Encoding = DEFAULT_ENCODING,
) -> None:
    """List the nearest words, or the nearest uses of a word."""
    from ..analysis.neighbors import find_neighbors

    for query, found in find_neighbors(model, queries, text or [], top, senses, encoding):
        print(query, *(f"  {cosine:6.3f}  {printable(item)}" for item, cosine in found), sep="\n")


@app.command()
def bias(
    vectors: Vectors,
    pairs: Annotated[Path | None, Option(help="Pairs that define it. Default: gender.")] = None,
    words: Annotated[Path | None, Option(help="Words that should be neutral.")] = None,
    specific: Annotated[Path | None, Option(help="Words that lean by definition.")] = None,
    equalize: Annotated[Path | None, Option(help="More pairs to make symmetric.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Write debiased vectors.")] = None,
    top: Top = 10,
    as_json: Json = False,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Measure how far words lean along a direction such as she-he, and take it out."""
    from ..analysis.bias import report_bias

    reports = report_bias(vectors, pairs, words, specific, equalize, output, top, encoding, force)
    if as_json:
        print(json.dumps({when: asdict(report) for when, report in reports.items()}, indent=1))
    else:
        print(*reports.values(), sep=f"\n\nWrote {output}. There:\n")


@app.command()
def plot(
    model: Model,
    output: Annotated[Path, Option("--output", "-o", help="A .png or .svg file.")],
    words: Annotated[list[str] | None, Argument(help="Words to show.")] = None,
    groups: Annotated[Path | None, Option(help="Rows of a word and its group.")] = None,
    pairs: Annotated[Path | None, Option(help="Rows of two words, for arrows.")] = None,
    method: Annotated[str, Option(help="pca or tsne.")] = "pca",
    text: Text = None,
    senses: Senses = 2,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Draw words, or one word's uses, in two dimensions."""
    from ..analysis.plots import plot_model

    words, text = words or [], text or []
    plot_model(model, output, words, groups, pairs, method, text, senses, encoding, force)
    print(f"Wrote {output}")
