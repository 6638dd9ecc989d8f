"""Short clips that cut from one demo material to the next."""

from functools import cache

import cv2
import numpy as np

from graindex.data.demo import material_view

RATE, FRAMES, SHARP, SIDE = 30000 / 1001, 15, 7, 96


@cache
def still(label):
    return material_view(label, side=SIDE)


def write_clip(path, labels, codec="FFV1"):
    """A shot of `FRAMES` for each material, blurred but for frame `SHARP`. FFV1 is lossless."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), RATE, (SIDE, SIDE))
    for label in labels:
        sharp = np.ascontiguousarray(still(label)[..., ::-1])
        for number in range(FRAMES):
            writer.write(sharp if number == SHARP else cv2.GaussianBlur(sharp, (0, 0), 1))
    writer.release()
    return path
