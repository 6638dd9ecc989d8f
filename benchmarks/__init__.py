"""Measures Graindex beside its peers. See docs/benchmarks.md."""
