"""The arguments of the `ctxemb vectors` commands that look into vectors."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ..errors import CtxembError
from ..io.files import DEFAULT_ENCODING, printable
from ..io.outputs import check_file_output, claim_folder
from .options import Encoding, Force, Json, Vectors

app = Typer()

Model = Annotated[str, Argument(help="Static vectors; or, with --text, a language model.")]
Text = Annotated[list[Path] | None, Option(help="Text in which to find a word's uses.")]
Senses = Annotated[int, Option(help="With --text: the number of clusters.")]
Top = Annotated[int, Option(help="How many to list.", min=1)]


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
    from ..analysis.space.evaluation import evaluate_vectors, format_scores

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
    queries: Annotated[
        list[str], Argument(help="Words, 'king - man + woman' or 'a river \\[bank]'.")
    ],
    text: Text = None,
    top: Top = 10,
    senses: Senses = 2,
    encoding: Encoding = DEFAULT_ENCODING,
) -> None:
    """List the nearest words, or the nearest uses of a word."""
    from ..analysis.space.neighbors import contextual_pipeline, nearest_uses, nearest_words
    from ..analysis.space.word_space import load_space

    if {"+", "-"} & {*queries[1:-1]}:  # The shell has split a sum that was given without quotes.
        queries = [" ".join(queries)]
    if text:
        nlp = contextual_pipeline(model)
        lists = [
            (query, found)
            for query in queries
            for found in nearest_uses(nlp, query, text, top=top, senses=senses, encoding=encoding)
        ]
    else:
        space = load_space(model)
        lists = [(query, nearest_words(space, query, top)) for query in queries]
    for query, found in lists:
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
    from ..analysis.space.bias import GENDER_PAIRS, debias, measure_bias
    from ..analysis.space.word_lists import read_pairs, read_words
    from ..analysis.space.word_space import VECTORS_OUTPUT, load_space, save_space
    from ..vectors.sentences import Tokenizing

    defining = read_pairs(pairs, encoding) if pairs else GENDER_PAIRS
    symmetric = read_pairs(equalize, encoding) if equalize else []
    neutral = read_words(words, encoding) if words else None
    exempt = read_words(specific, encoding) if specific else []
    exempt += [word for pair in symmetric for word in pair]
    space = load_space(vectors)
    reports = {"before": measure_bias(space, defining, neutral, exempt, top)}
    if output:
        inputs = [vectors, pairs, words, specific, equalize]
        with claim_folder(output, VECTORS_OUTPUT, force=force, inputs=inputs) as folder:
            space = debias(space, defining, exempt, symmetric)
            reports["after"] = measure_bias(space, defining, neutral, exempt, top)
            with folder.replace() as draft:
                save_space(space, Tokenizing(pipeline=vectors).blank(), draft)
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
    from ..analysis.space.neighbors import contextual_pipeline, find_uses
    from ..analysis.space.plots import plot_uses, plot_words
    from ..analysis.space.word_lists import read_pairs
    from ..analysis.space.word_space import load_space

    check_file_output(output, force=force, inputs=[model, groups, pairs, *(text or [])])
    if text:
        if not words or len(words) > 1:
            raise CtxembError("With --text, name the one word whose uses to draw.")
        uses = find_uses(contextual_pipeline(model), words[0], text, encoding)
        plot_uses(uses, output, senses=senses, method=method, force=force)
    else:
        coloured, joined = (read_pairs(path, encoding) if path else [] for path in (groups, pairs))
        space = load_space(model)
        plot_words(
            space, output, words or [], groups=coloured, pairs=joined, method=method, force=force
        )
    print(f"Wrote {output}")
