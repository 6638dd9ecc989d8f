"""Helpers that know nothing of textures.

- Numbers: `arrays`, `kmeans`, `pca`, and `matrix_powers` with its `jacobi` method.
- Files: `files` (change detection, atomic writes), `walk` (listing images), `caches` (`.npz`
  caches), `locations` (default folders) and `text` (escaping and CSV).
- Running: `errors`, `progress` and `threads`.
"""
