"""Each module that docs/benchmarks.md names is one command: `python -m benchmarks.NAME`."""
