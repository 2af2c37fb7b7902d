"""What the tests and the benchmarks share: a scripted provider, and real servers."""
