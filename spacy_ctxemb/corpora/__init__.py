"""Readers for labelled data and raw text.

`reader.read_docs` wraps the data in a `source.Source`, finds its row in `formats.FORMATS`, and has
that format read it. `text.read_passages` streams raw text.
"""
