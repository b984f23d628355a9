"""Importing the models of Flair, Stanza and AllenNLP, and exporting ours for Flair."""
