"""Benchmarks against reference tools. `docs/benchmarks.md` has the method and the results."""
