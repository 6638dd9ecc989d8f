"""From labelled images to predictions.

- `labeller` answers for a collection. It fits one of the `classifiers` to an `image_set`.
- `ridge` is the default. `kernel_classifiers` and `subspaces` hold the others.
- `calibration` turns their scores into `predictions`: probabilities and "unknown".
- `words` makes a label's text a prior for a small class. `zero_shot` needs no examples at all.
- `choosing` picks the labeller or `zero_shot` for a call.
- `concepts` describes an image by the words of a fixed list.
- `screening` spares the search for mislabels most images of a large collection.
- `transformer` offers the descriptors to scikit-learn, and `each_file` loops over many files.
"""
