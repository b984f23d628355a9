"""One process of a service: load a tagger, tag sentences, and report time and memory."""

import sys
import time
from pathlib import Path

from .measure import Supply, peak_megabytes


def main(system: str, model: str, text: str) -> None:
    """system: "Flair", or one of our precisions."""
    supply = Supply(Path(text))
    began = time.perf_counter()
    if system == "Flair":
        from . import flair_side

        tag = flair_side.tagging(flair_side.load_tagger(Path(model)), raw=True)
    else:
        import spacy

        from spacy_ctxemb import set_precision

        from . import our_side

        nlp = spacy.load(model)
        set_precision(nlp, system)
        tag = our_side.running(nlp, raw=True)
    tag(supply.take(1))
    ready = time.perf_counter() - began
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20
    tag(supply.take(256))
    print(
        f"  {system:14} first answer after {ready:4.1f} s, {resident:5,.0f} MB then, "
        f"peak {peak_megabytes():5,.0f} MB after 256 sentences"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
