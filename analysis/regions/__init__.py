"""Regions learnt from example images with label maps or strokes.

examples          pairs images with label maps, and numbers their classes
tiles             reads an image as the windows of a feature grid
features          the features of a cell: deep tokens, or filter banks without the network
fragments         ridge regression from a cell's features to the labels inside it
cues              what the pixel classifier sees: those labels, filter responses and colour
perceptron        the pixel classifier
energy            joins its evidence with the image's edges by minimum cut
layouts           finds the layout of an object's parts from that evidence
model             `RegionModel`, which segments images and is saved
training_tiles    chooses the tiles to learn from
folds             divides them for cross-validation
training_pixels   samples their pixels, and fits the pixel classifier
learning          `learn_regions`
"""
