"""The arguments of the `ctxemb vectors` commands that make and convert vectors."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ..io.files import DEFAULT_ENCODING, printable
from ..io.outputs import check_file_output
from .options import Encoding, Force, Lang, PipelineOutput, Texts, Vectors

app = Typer(help="Train, convert and look into word vectors.", no_args_is_help=True)

_METHOD_HELP = "skipgram, cbow, subword, tfidf-cbow, dependency, bilingual or window."


@app.command()
def train(
    texts: Texts,
    output: PipelineOutput,
    method: Annotated[str, Option(help=_METHOD_HELP)] = "skipgram",
    lang: Lang = "en",
    pipeline: Annotated[str | None, Option(help="Whose tokenizer, or parser, to use.")] = None,
    tokenize: Annotated[bool, Option(help="Split the text into tokens.")] = True,
    lower: Annotated[bool, Option("--lower", help="Train and look up in lower case.")] = False,
    width: Annotated[int, Option("--width", "--dim", help="The size of a vector.")] = 100,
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

    space = train_vectors(
        texts,
        output,
        method=method,
        lang=lang,
        pipeline=pipeline,
        tokenize=tokenize,
        lower=lower,
        width=width,
        window=window,
        min_count=min_count,
        negative=negative,
        epochs=epochs,
        sample=sample,
        buckets=buckets,
        workers=workers,
        seed=seed,
        encoding=encoding,
        force=force,
    )
    _report(output, space.matrix.shape)


@app.command("import")
def import_(
    source: Annotated[Path, Argument(help="A word2vec, GloVe or fastText file, or an nlm folder.")],
    output: PipelineOutput,
    lang: Lang = "en",
    vocab_from: Annotated[
        list[Path] | None, Option(help="Text whose words a fastText .bin composes.")
    ] = None,
    max_words: Annotated[int | None, Option(help="Keep only the first words.")] = None,
    encoding: Encoding = DEFAULT_ENCODING,
    force: Force = False,
) -> None:
    """Convert vectors to a spaCy pipeline."""
    from ..vectors.exchange import import_vectors

    space = import_vectors(
        source,
        output,
        vocab_from=vocab_from or [],
        lang=lang,
        max_words=max_words,
        encoding=encoding,
        force=force,
    )
    _report(output, space.matrix.shape)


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
    from ..analysis.space.word_lists import read_features
    from ..analysis.space.word_space import load_space
    from ..vectors.multimodal import WordProjection

    check_file_output(output, force=force, inputs=[vectors, features])
    fitted = WordProjection.fit(
        *read_features(features, encoding, labelled=True), load_space(vectors)
    )
    fitted.save(output)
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
    from ..analysis.space.word_lists import read_features, read_words
    from ..analysis.space.word_space import load_space
    from ..vectors.multimodal import WordProjection

    table, items = read_features(features, encoding, labelled=False)
    candidates = read_words(words, encoding) if words else []
    namings = WordProjection.load(map_file).name(table, load_space(vectors), candidates)
    for item, naming in zip(items, namings, strict=True):
        fields = [item, "novel" if naming.is_novel else "known", f"{naming.novelty:.2f}"]
        print(*map(printable, [*fields, *naming.words]), sep="\t")
