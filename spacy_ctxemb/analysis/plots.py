"""Drawing words, or one word's uses, in two dimensions. This is `ctxemb vectors plot`."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CtxembError, check_choice, warn
from ..io.atomic import write_atomically
from ..io.extras import import_extra
from ..io.outputs import check_file_output
from ..predict.packing import Floats
from ..word_space import WordSpace, load_space, unit
from .neighbors import Uses, contextual_pipeline, find_uses, k_means
from .word_files import read_pairs

# Text stays text in an SVG, and $ starts no formula.
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 10}
_STYLE["svg.hashsalt"] = "ctxemb"  # Its ids would otherwise differ in each run.
_LABEL_SIDES = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1), (1, -1), (-1, 1))
_LABELLED_USES = 16


def plot_model(
    model: str,
    output: Path,
    words: Sequence[str],
    groups: Path | None,
    pairs: Path | None,
    method: str,
    texts: Sequence[Path],
    senses: int,
    encoding: str,
    force: bool,
) -> None:
    """Draw the words, with those of the two files. If there are texts, draw one word's uses."""
    check_file_output(output, force=force, inputs=[model, groups, pairs, *texts])
    if texts:
        if len(words) != 1:
            raise CtxembError("With --text, name the one word whose uses to draw.")
        uses = find_uses(contextual_pipeline(model), words[0], texts, encoding)
        plot_uses(uses, output, senses=senses, method=method, force=force)
        return
    coloured, joined = (read_pairs(path, encoding) if path else [] for path in (groups, pairs))
    space = load_space(model)
    plot_words(space, output, words, groups=coloured, pairs=joined, method=method, force=force)


def plot_words(
    space: WordSpace,
    output: str | Path,
    words: Sequence[str] = (),
    *,
    groups: Sequence[tuple[str, str]] = (),
    pairs: Sequence[tuple[str, str]] = (),
    method: str = "pca",
    force: bool = False,
) -> None:
    """Draw words into a PNG or SVG file.

    groups: more words, each with the label that gives it its colour.
    pairs: more words, with an arrow from the first of each pair to the second.
    """
    colours = dict.fromkeys(words, "")
    for start, end in pairs:
        colours |= {start: "from", end: "to"}
    colours |= groups
    if unknown := [word for word in colours if not space.knows(word)]:
        warn(f"Left out, for want of a vector: {', '.join(unknown)}")
    known = {word: i for i, word in enumerate(filter(space.knows, colours))}
    arrows = [(known[a], known[b]) for a, b in pairs if a in known and b in known]
    vectors, names = unit(space.vectors(list(known))), [colours[word] for word in known]
    _plot(Path(output), method, force, vectors, list(known), names, arrows, legend=bool(groups))


def plot_uses(
    uses: Uses, output: str | Path, *, senses: int = 2, method: str = "pca", force: bool = False
) -> None:
    """Draw each use as a dot, coloured by its cluster. An even sample shows its context."""
    clusters = [f"cluster {number + 1}" for number in k_means(uses.vectors, senses)]
    step = math.ceil(len(uses.contexts) / _LABELLED_USES)
    labels = ["" if i % step else _shortened(text) for i, text in enumerate(uses.contexts)]
    _plot(Path(output), method, force, uses.vectors, labels, clusters, [], legend=True)


def _shortened(context: str) -> str:
    words = context.split()
    middle = next((i for i, word in enumerate(words) if "[" in word), 0)
    return " ".join(words[max(0, middle - 3) : middle + 4])


def _plot(
    output: Path,
    method: str,
    force: bool,
    vectors: Floats,
    labels: Sequence[str],
    groups: Sequence[str],
    arrows: Sequence[tuple[int, int]],
    legend: bool,
) -> None:
    check_choice("The picture's suffix", output.suffix.lower(), (".png", ".svg"))
    check_file_output(output, force=force)
    points, axis_names = _project(vectors, method)
    with import_extra("matplotlib", "plot").rc_context(_STYLE):
        figure = import_extra("matplotlib.figure", "plot").Figure(figsize=(9, 6.5), dpi=110)
        import_extra("matplotlib.backends.backend_agg", "plot").FigureCanvasAgg(figure)
        axes = figure.add_subplot(xticks=[], yticks=[], xlabel=axis_names[0], ylabel=axis_names[1])
        axes.margins(0.12, 0.08)
        names = list(dict.fromkeys(groups))
        dots = [axes.scatter(*points[np.array(groups) == name].T, s=22, zorder=3) for name in names]
        if legend:
            shown = [_printable(name) or "other" for name in names]
            axes.legend(dots, shown, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for start, end in arrows:
            style = {"arrowstyle": "->", "color": "0.65", "shrinkA": 3, "shrinkB": 3}
            axes.annotate("", points[end], points[start], arrowprops=style)
        _place_labels(axes, points, labels)
        stream, kind = io.BytesIO(), output.suffix[1:].lower()
        figure.savefig(stream, format=kind, bbox_inches="tight", metadata={"Date": None})
    write_atomically(output, stream.getvalue())


def _project(vectors: Floats, method: str) -> tuple[Floats, list[str]]:
    check_choice("--method", method := method.lower().replace("-", ""), ("pca", "tsne"))
    if min(vectors.shape) < 2 or len(vectors) < 3:
        raise CtxembError("A plot needs three words or more that have vectors.")
    if method == "pca":
        pca = import_extra("sklearn.decomposition", "plot").PCA(2, random_state=0)
        points, shares = pca.fit_transform(vectors), pca.explained_variance_ratio_
        return points, [f"PC{n}: {share:.0%} of the variance" for n, share in enumerate(shares, 1)]
    perplexity = min(30, (len(vectors) - 1) / 3)
    tsne = import_extra("sklearn.manifold", "plot").TSNE(perplexity=perplexity, random_state=0)
    return tsne.fit_transform(vectors), ["t-SNE: only near neighbours mean anything", ""]


def _place_labels(axes: Any, points: Floats, labels: Sequence[str]) -> None:
    """Put each label on the side of its dot where it covers least of the others."""
    axes.autoscale_view()
    pixels = axes.transData.transform(points)
    taken = np.hstack([pixels - 3, pixels + 3])
    for point, label in zip(points, labels, strict=True):
        if not label:
            continue
        text = axes.annotate(_printable(label), point, (0, 0), textcoords="offset points", zorder=4)
        options = []
        for side in _LABEL_SIDES:
            box = np.array(_put(text, *side).get_window_extent().extents)
            sizes = np.minimum(box[2:], taken[:, 2:]) - np.maximum(box[:2], taken[:, :2])
            options.append((sizes.clip(0).prod(axis=1).sum(), side, box))
        _, side, box = min(options, key=lambda option: option[0])
        _put(text, *side)
        taken = np.vstack([taken, box])


def _put(text: Any, x: int, y: int) -> Any:
    horizontal, vertical = ("center", "left", "right")[x], ("center", "bottom", "top")[y]
    text.set(position=(5 * x, 4 * y), ha=horizontal, va=vertical)
    return text


def _printable(text: str) -> str:
    """XML cannot hold control characters."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
