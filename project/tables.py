"""Fill the manual's tables from `project/results/`: python -m project.tables

In a table row, a comment such as `<!--wnut17 test.score-->` is followed by that figure.
With several runs, such as `a,b,c`, it is their mean and range.
"""

import json
import re
from functools import reduce
from operator import getitem
from pathlib import Path
from statistics import mean

from . import RESULTS

ROOT = Path(__file__).parents[1]
_FIGURE = re.compile(r"(<!--(\S+) (\S+)-->)[^|\n]*")


def _figure(match: re.Match[str]) -> str:
    paths = [RESULTS / f"{name}.json" for name in match[2].split(",")]
    values = [reduce(getitem, match[3].split("."), json.loads(path.read_bytes())) for path in paths]
    if isinstance(values[0], int):
        return f"{match[1]}{round(mean(values), -2 if values[0] >= 1000 else -1):,.0f} "
    if match[3].endswith("ratio"):
        return f"{match[1]}{mean(values):.2f} "
    spread = f" ({min(values):.1f} to {max(values):.1f})" if len(values) > 1 else ""
    return f"{match[1]}{mean(values):.1f}{spread} "


def filled(page: Path) -> str:
    """The text of a page, with today's figures."""
    return _FIGURE.sub(_figure, page.read_text("utf-8"))


if __name__ == "__main__":
    for page in (ROOT / "docs").glob("*.md"):
        page.write_text(filled(page), "utf-8")
