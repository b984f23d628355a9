"""Speed beside real Flair. Run `python -m project.benchmark --help` in the checkout."""
