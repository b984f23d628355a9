"""Readers for labelled files and raw text."""
