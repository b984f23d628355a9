"""A pipeline's mistakes on labelled data, as a report for the terminal or a browser."""
