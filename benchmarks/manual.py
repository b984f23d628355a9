"""Fill the manual's figures from the results file.

In a page, a comment such as `<!--wnut17-balanced score-->` is followed by that figure, as the mean
of its seeds. With `score range`, the lowest and the highest follow in brackets. The key `seeds`
counts them. Several names, as in `a,b,c`, give the mean of their means. A figure that is older than
the presets gets a dagger, and one that was never measured reads "n/a".
"""

import re
from pathlib import Path
from statistics import fmean

from .results import ROOT, Results, is_outdated, mean, read_results

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_NUMBER = r"\d+(?:[,.]\d+)*"
_FIGURE = re.compile(
    r"(?P<comment><!--(?P<names>[\w,-]+) (?P<key>\w+)(?P<range> range)?-->)"
    rf"(?:n/a|{_NUMBER}(?: \({_NUMBER} to {_NUMBER}\))?†?)?"
)


def filled(page: Path, results: Results | None = None) -> str:
    """The text of a page, with the recorded figures."""
    known = read_results() if results is None else results
    return _FIGURE.sub(lambda at: at["comment"] + _figure(at, known), page.read_text("utf-8"))


def fill_manual(results: Results) -> None:
    """Rewrite the pages, and say where they and the results do not cover each other."""
    shown: set[str] = set()
    for page in PAGES:
        page.write_text(text := filled(page, results), "utf-8")
        for place in _FIGURE.finditer(text):
            shown.update(place["names"].split(","))
            if place[0].endswith("n/a"):
                print(f"{page.name}: {place['names']} {place['key']} has not been measured.")
    if unused := sorted(set(results) - shown):
        print("No page shows", ", ".join(unused))


def _figure(place: re.Match[str], results: Results) -> str:
    key = place["key"]
    entries = [results.get(name, []) for name in place["names"].split(",")]
    if key == "seeds":
        return str(min(map(len, entries)))
    if not all(any(key in run for run in runs) for runs in entries):
        return "n/a"
    text = _rounded(fmean(mean(runs, key) for runs in entries), key)
    values = [run[key] for runs in entries for run in runs if key in run]
    if place["range"] and len(values) > 1:
        text += f" ({_rounded(min(values), key)} to {_rounded(max(values), key)})"
    return f"{text}†" if any(map(is_outdated, entries)) else text


def _rounded(value: float, key: str) -> str:
    """Speeds and sizes get no more digits than a second run would repeat."""
    if key.endswith("words_per_second"):
        return f"{float(f'{value:.2g}'):,.0f}"
    if key.endswith("megabytes"):
        return f"{round(value, -1 if value >= 100 else 0):,.0f}"
    if key.endswith(("size", "percent")):
        return f"{value:.0f}"
    return f"{value:.2f}" if key.endswith(("ratio", "_seconds")) else f"{value:.1f}"
