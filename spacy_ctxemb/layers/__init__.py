"""The registered architectures, one to a file."""
