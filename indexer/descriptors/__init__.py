"""Texture descriptors, one to a module.

Each top-level module has its descriptor's name, sets `DESCRIPTOR`, and is imported only when it
is chosen. Shared code lies in the sub-packages.
"""
