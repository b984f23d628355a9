"""What measures the library: `python -m benchmarks --help`."""
