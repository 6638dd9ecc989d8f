"""Regions learnt from example images with label maps or strokes.

examples     pairs images with label maps, and numbers their classes
tiles        cuts an image into the windows of a feature grid, with their pixels
features     the features of a cell: deep tokens, or filter banks without the network
fragments    ridge regression from a cell's features to the labels inside it
cues         what the pixel classifier sees: those labels, filter responses and colour
perceptron   the pixel classifier
energy       joins its evidence with the image's edges by minimum cut
folds        divides the examples for cross-validation
learning     `learn_regions`
model        `RegionModel`, which segments images and is saved
"""
