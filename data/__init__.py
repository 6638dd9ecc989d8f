"""The demo collection, and readers for the benchmark sets."""
