"""From labelled images to predictions.

- `labeller` answers for a collection. It fits one of the `classifiers` to an `image_set`.
- `ridge` is the default. `kernel_classifiers` and `subspaces` hold the others.
- `words` lets labels steady the classes with few examples. `zero_shot` needs no examples at all.
- `concepts` describes an image by the words of a fixed list.
- `screening` spares the search for mislabels most images of a large collection.
- `calibration` turns their scores into probabilities and "unknown".
"""
