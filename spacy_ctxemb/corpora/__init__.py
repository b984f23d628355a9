"""Readers for labelled data and raw text.

`reader.read_docs` wraps the data in a `Source` (`sources/`), and has the first row of `formats/`
that recognises it read it. Formats share the code that finds columns (`tables/`), and the code that
turns offsets and tags into spans (`spans/`). `annotations.py` lists what they can be asked for.
`corpus.py` makes examples of the Docs for a config, and `text.read_passages` streams raw text.
"""
