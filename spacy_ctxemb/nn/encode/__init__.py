"""The networks that put each word's vector into its context."""
