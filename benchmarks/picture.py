"""The README's picture: accuracy against speed, beside other libraries."""

from pathlib import Path

from .results import ROOT, Results, mean

PICTURE = ROOT / "docs" / "pictures" / "accuracy-and-speed.svg"
_OURS, _PEERS = "#1a73b5", "#666666"
_PRESETS = ("small", "balanced", "accurate")
_PEER_CAPTIONS = {
    "spacy": "spaCy",
    "huggingface": "Hugging Face",
    "flair": "Flair",
    "regression": "Regression",
}
_PANELS = {
    "crossner-ai": ("Entities, from 100 sentences", "F1 on CrossNER's AI"),
    "banking77-10": ("Classes, from ten texts each", "Accuracy on Banking77"),
}


def draw_picture(results: Results, path: Path = PICTURE) -> None:
    """Draw each model that has both a score and a speed. Without any, the file stays as it is."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter, StrMethodFormatter

    points = {corpus: _points(results, corpus) for corpus in _PANELS}
    if not all(points.values()):
        print(f"{path.name} is not drawn, since the speeds have not been measured.")
        return
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, (corpus, (title, measure)) in zip(
        figure.subplots(1, 2), _PANELS.items(), strict=True
    ):
        by_speed = sorted(points[corpus].items(), key=lambda point: point[1])
        for number, (model, place) in enumerate(by_speed):
            colour = _OURS if model in _PRESETS else _PEERS
            axes.scatter(*place, color=colour)
            # Neighbours are captioned on opposite sides, so that they do not overlap.
            offset = (0, 7) if number % 2 else (0, -14)
            caption = _PEER_CAPTIONS.get(model, model)
            axes.annotate(
                caption, place, offset, textcoords="offset points", ha="center", color=colour
            )
        axes.set(title=title, xscale="log", xlabel="Words per second on one core", ylabel=measure)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.margins(0.18)
        axes.grid(alpha=0.3, which="both")
        axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ctxemb"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _points(results: Results, corpus: str) -> dict[str, tuple[float, float]]:
    points = {}
    for model in (*_PRESETS, *_PEER_CAPTIONS):
        scored, timed = results.get(f"{corpus}-{model}"), results.get(f"speed-{corpus}-{model}")
        if scored and timed:
            points[model] = mean(timed, "words_per_second"), mean(scored, "score")
    return points
