"""Score a pipeline on a test file, which is read as its dev data was in training.

python evaluate.py out/srl/model-best test.spacy scores.json

`spacy evaluate --gold-preproc` drops span groups, and gives a role labeller no predicates.
"""

from pathlib import Path

import spacy
import srsly
import typer
from thinc.api import require_gpu


def main(pipeline: Path, test: Path, output: Path, gpu_id: int = -1) -> None:
    """Print the scores that the config shows, and write all of them to `output`."""
    if gpu_id >= 0:
        require_gpu(gpu_id)
    nlp = spacy.load(pipeline, config={"paths.dev": str(test)})
    config = nlp.config.interpolate()
    corpus = spacy.util.registry.resolve({"test": config["corpora"]["dev"]})["test"]
    scores = nlp.evaluate(corpus(nlp))
    for name, weight in config["training"]["score_weights"].items():
        if weight is not None and isinstance(scores.get(name), float):
            print(f"{name}: {100 * scores[name]:.2f}")
    srsly.write_json(output, scores)


if __name__ == "__main__":
    typer.run(main)
