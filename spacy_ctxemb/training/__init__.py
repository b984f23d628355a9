"""What `spacy train` looks up by name: the optimiser, schedules, callbacks and scorers."""
