"""From labelled images to predictions.

- `labeller` answers for a collection. It fits one of the `classifiers` to an `image_set`.
- `ridge` is the default. `kernel_classifiers` and `subspaces` hold the others.
- `calibration` turns their scores into probabilities and "unknown".
"""
