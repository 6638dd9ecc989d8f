"""Texture descriptors, one to a module.

Each top-level module has its descriptor's name, sets `DESCRIPTOR`, and is imported only when it
is chosen. The sub-packages hold shared code: `base` (what a descriptor declares), `filters` (for
`texton` and `spectral`), `affine` (for `spin`), `concepts` (for `semantic`) and `measures` (what
every image gets for browsing). `frozen` holds the fitted files.
"""
