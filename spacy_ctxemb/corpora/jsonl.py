"""Moved to `sources/json_files.py`."""

from .sources.json_files import has_jsonl_suffix, parse_record, read_records

__all__ = ["has_jsonl_suffix", "parse_record", "read_records"]
