"""The scripts behind the manual's figures, and the steps of the workflows in `project.yml`."""

from pathlib import Path

RESULTS = Path(__file__).with_name("results")
