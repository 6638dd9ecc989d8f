"""Finds which of a collection's images contain a texture, and where."""
