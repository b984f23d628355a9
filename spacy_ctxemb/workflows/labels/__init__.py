"""The parts of `review` (`suspicion.py`, `findings.py`) and of `suggest` (the other files)."""
