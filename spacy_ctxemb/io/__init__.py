"""Opening users' files, writing outputs safely, and the format of checkpoints."""
