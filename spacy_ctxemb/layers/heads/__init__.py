"""Heads: the layers that turn token vectors into a task's answers."""
