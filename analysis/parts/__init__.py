"""Pictorial structures (Felzenszwalb and Huttenlocher, 2005): the parts of one object in an image.

rectangles    `Part`, the rectangle that stands for a region
matching      the cost of every pose of one part, from its class's probabilities
inference     the layout of least energy, by distance transforms
links         the Gaussian and von Mises links between parts, and the tree of them
structure     `PictorialStructure`, which finds a layout and turns it into a prior
poses         reads the parts' poses from label maps
learning      `learn_structure`

Points and directions are complex numbers, x + iy, with y pointing down.
"""
