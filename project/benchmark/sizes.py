"""The sizes of Flair's published English tagger, which both sides use."""

CHARACTER_WIDTH = 100
WORD_WIDTH = 100
TAGGER_HIDDEN = 256
LABELS = ("LOC", "MISC", "ORG", "PER")
BATCH = 32
