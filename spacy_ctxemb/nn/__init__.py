"""Networks in plain torch, with no knowledge of spaCy."""
