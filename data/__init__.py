"""Sample images and data sets.

- The demo: `demo_collection` indexes the images of `demo`. Those are `camera` views of the
  procedural `materials`, which `fabrics`, `minerals` and `timber` build on a `swatch`.
- Labelled data sets: `datasets` reads the public ones, and `isolated` evaluates any folder.
- Synthetic images for tests, benchmarks and fitting: `abstract`, `planes`, `product_shots`,
  `rooms` and `views`.
- `fit` computes the fitted arrays that ship with the descriptors.
"""
