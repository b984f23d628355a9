"""The networks that turn vectors into tags, classes or roles."""
