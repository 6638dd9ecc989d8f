"""Helpers that know nothing of textures.

- Numbers: `arrays`, `kmeans`, `pca`, and `matrix_powers` with its `jacobi` method.
- Files: `files` (change detection, atomic writes), `walk` (listing images), `paths` (one spelling
  for each), `caches` (`.npz` caches) and `locations` (default folders).
- Text: `text` (escaping and CSV) and `lettering` (drawing it on images).
- Running: `errors`, `progress` and `threads`.
"""
