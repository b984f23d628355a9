"""Draw the README's picture of accuracy against speed, from the files in `results/`.

python -m project.picture
"""

import json
from pathlib import Path
from statistics import mean

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from . import RESULTS

PICTURE = Path(__file__).parents[1] / "docs" / "pictures" / "accuracy-and-speed.svg"
_PUBLISHED_FLAIR = 49.49
_OURS, _PEERS = "#1a73b5", "#666666"
# Each point's caption, with the name of its speed and that of its runs.
_PRESETS = {
    "accurate": ("wnut17-accurate", "wnut17-accurate"),
    "balanced": ("wnut17-balanced", "wnut17-balanced"),
    "small": ("wnut17-small", "wnut17"),
    "fast, distilled": ("wnut17-fast", "wnut17-fast"),
}


def _score(name: str) -> float:
    """The mean test score over the seeds of a run."""
    paths = [RESULTS / f"{name}.json", *RESULTS.glob(f"{name}-seed*.json")]
    return float(mean(json.loads(path.read_bytes())["test"]["score"] for path in paths))


def main() -> None:
    """Write the picture."""
    timed = json.loads((RESULTS / "speed.json").read_bytes())
    points = [
        (caption, timed[speed], _score(runs), _OURS) for caption, (speed, runs) in _PRESETS.items()
    ]
    points.append(("Flair, published", timed["flair"], _PUBLISHED_FLAIR, _PEERS))
    fastest = max(timed["spacy"], timed["spacy-numpy"], key=lambda each: each["ratio"])
    points.append(("spaCy", fastest, _score("wnut17-spacy"), _PEERS))

    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for caption, speed, score, colour in points:
        place = speed["words_per_second"], score
        axes.scatter(*place, color=colour)
        axes.annotate(caption, place, (0, 7), textcoords="offset points", ha="center", color=colour)
    axes.set(xscale="log", xlabel="Words per second on one core", ylabel="F1 on WNUT-17")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "ctxemb"}):
        figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
