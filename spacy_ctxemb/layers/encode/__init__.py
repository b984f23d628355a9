"""Encoders: the layers that read an embedder's vectors in their context."""
