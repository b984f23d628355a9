"""`ctxemb train`. Its steps are in `run.py`: read, split, fit, score and save."""
