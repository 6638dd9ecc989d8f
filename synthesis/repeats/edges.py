"""The edge features on which repeats are found. They ignore light and the tones of single tiles."""

import math

import cv2
import numpy as np

from graindex.core.arrays import Floats

SCALES = (2.5, 0.9)
"""The Gaussian's sigma in pixels: the coarse one bears distortion, and the fine one is exact."""


def edge_features(planes: Floats) -> Floats:
    """Describe (channels, height, width) planes by their derivatives down and across.

    Returns:
        (axis, scale, 2, height, width) float32: the derivative of the first channel, which tells
        black squares from white, and the magnitude over all channels, which finds the joints
        between tiles of any tone. Both are compressed, and even in contrast over the image.
    """
    features = np.empty((2, len(SCALES), 2, *planes.shape[1:]), np.float32)
    wide = round(math.sqrt(planes[0].size) / 8) * 2 + 1
    for scale, sigma in enumerate(SCALES):
        smooth = np.array([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in planes])
        for axis in (0, 1):
            slopes = np.gradient(smooth, axis=1 + axis)
            slopes -= slopes.mean(axis=(1, 2), keepdims=True)
            strength = np.sqrt(np.square(slopes).sum(axis=0))
            # A root keeps a few strong edges from outweighing the rest, and the floor keeps noise
            # from growing.
            damping = 1 / np.sqrt(strength + 2 * strength.mean() + 1e-6)
            strength *= damping
            along = cv2.blur(strength, (wide, 1) if axis else (1, wide))
            features[axis, scale] = slopes[0] * damping, strength - along
        for kind in (0, 1):
            pair = features[:, scale, kind]
            power = cv2.blur(np.square(pair).sum(axis=0), (wide, wide))
            pair /= np.sqrt(np.maximum(power, 0) + power.mean() + 1e-8)
    return features
