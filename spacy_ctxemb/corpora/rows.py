"""The rows of a table file, which `io.tables` reads."""

from ..io.tables import Row, plain_name, read_rows

__all__ = ["Row", "plain_name", "read_rows"]
