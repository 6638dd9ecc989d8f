"""Lays a texture on a ground as shops do, for the tests and the benchmark of product shots."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from graindex.core.arrays import Pixels


@dataclass(frozen=True)
class Shot:
    """A way to show a product in a square picture.

    Attributes:
        share: Of the picture's side that the product's longer side takes.
        ground: Its grey level, or None for a transparent one.
        shadow: The blur of a drop shadow, as a share of the picture's side.
        falloff: The grey levels by which the light on the ground falls towards the lower corners.
        angle: In degrees.
    """

    share: float = 0.65
    ground: int | None = 255
    outline: Literal["square", "wide", "round"] = "square"
    shadow: float = 0
    falloff: float = 0
    angle: float = 0

    def of(self, texture: Pixels, seed: int = 0) -> Pixels:
        """The shot of the middle of an RGB texture, at its own scale: RGB, or RGBA."""
        width = min(texture.shape[:2])
        height = width * 2 // 3 if self.outline == "wide" else width
        top, left = (len(texture) - height) // 2, (texture.shape[1] - width) // 2
        product = np.dstack([texture[top:, left:][:height, :width], np.ones((height, width))])
        if self.outline == "round":
            product[np.hypot(*np.indices((width, width)) - (width - 1) / 2) > width / 2] = 0
        side = round(width / self.share)
        placing = cv2.getRotationMatrix2D((width / 2, height / 2), self.angle, 1)
        placing[:, 2] += (side - width) // 2, (side - height) // 2
        colour, alpha = np.dsplit(cv2.warpAffine(product, placing, (side, side)), [3])
        if self.ground is None:
            straight = np.dstack([colour / alpha.clip(1e-6), 255 * alpha])
            return np.asarray(np.rint(straight).clip(0, 255), np.uint8)
        down, across = np.indices((side, side, 1))[:2] / side
        ground = self.ground - self.falloff * (0.6 * down + 1.6 * (across - 0.5) ** 2)
        if self.falloff:
            ground += np.random.default_rng(seed).normal(0, 1.5, ground.shape)
        if self.shadow:
            shifted = np.roll(alpha, round(self.shadow * side), (0, 1))
            ground *= 1 - 0.4 * cv2.GaussianBlur(shifted, (0, 0), self.shadow * side)[..., None]
        return np.asarray(np.rint(colour + (1 - alpha) * ground).clip(0, 255), np.uint8)


SHOTS = {
    "on white": Shot(),
    "with a soft shadow": Shot(shadow=0.02),
    "on unevenly lit grey": Shot(ground=225, shadow=0.012, falloff=30),
    "between white bars": Shot(1, outline="wide"),
    "between black bars": Shot(1, 0, "wide"),
    "round": Shot(0.9, outline="round"),
    "turned": Shot(0.6, 245, shadow=0.015, angle=25),
    "on a transparent ground": Shot(0.55, None),
}
