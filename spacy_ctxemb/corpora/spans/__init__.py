"""From offsets, tags and brackets to the spans of a Doc, and votes among annotators."""
