"""Random abstract textures, which add variety to the demo's materials for `fit`."""

import cv2
import numpy as np

from graindex.core.arrays import Floats, Pixels


def abstract_texture(rng: np.random.Generator, side: int) -> Pixels:
    """A (side, side, 3) RGB texture: two random fields, mixed, tinted and shaded as a relief."""
    kinds = (_noise, _leaves, _waves)
    first, second = (_standardised(kinds[rng.integers(len(kinds))](rng, side)) for _ in range(2))
    field = first + rng.uniform(0, 0.8) * second
    field = (field, np.tanh(3 * field), np.abs(field), np.sin(3 * field))[rng.integers(4)]
    relief = _standardised(np.roll(field, 1, axis=0) - field)
    tone = _standardised(
        _standardised(field) + rng.uniform(0, 0.8) * relief + 0.3 * _noise(rng, side)
    )
    tint = rng.uniform(60, 190) + rng.normal(0, 18, 3)
    image = tint + tone[..., None] * rng.uniform(8, 50) + second[..., None] * rng.normal(0, 4, 3)
    return np.asarray(image.clip(0, 255), np.uint8)


def _noise(rng: np.random.Generator, side: int) -> Floats:
    """Band-pass Gaussian noise, (side, side), sometimes stretched so that it looks like fibres."""
    stretch = 2 ** rng.uniform(0, 4) if rng.random() < 0.4 else 1
    frequency = np.hypot(np.fft.fftfreq(side)[:, None] * stretch, np.fft.rfftfreq(side)) + 1e-4
    octaves = np.log2(frequency * 2 ** rng.uniform(2, 6))
    gain = np.exp(-np.square(octaves / rng.uniform(0.4, 3))) / frequency
    return _standardised(
        np.fft.irfft2(np.fft.rfft2(rng.normal(size=(side, side))) * gain, (side, side))
    )


def _leaves(rng: np.random.Generator, side: int) -> Floats:
    """A dead leaves image, (side, side): random polygons, each drawn over the earlier ones."""
    size, slenderness, corners = (
        2 ** rng.uniform(1.5, 5),
        2 ** rng.uniform(0, 3),
        rng.integers(3, 12),
    )
    variety, disorder = rng.uniform(0, 0.7), rng.choice([0.1, np.pi])
    count = min(4000, int(2 ** rng.uniform(-3, 1.5) * (side / size) ** 2))
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    outline = size * (np.cos(angles) * np.sqrt(slenderness) + 1j * np.sin(angles) / slenderness)
    canvas = np.zeros((side, side), np.uint8)
    for x, y in rng.uniform(0, side, (count, 2)):
        leaf = outline * np.exp(rng.normal(0, variety) + 1j * rng.normal(0, disorder)) + x + 1j * y
        points = np.rint(16 * np.column_stack([leaf.real, leaf.imag])).astype(np.int32)
        cv2.fillConvexPoly(canvas, points, int(rng.integers(40, 256)), cv2.LINE_AA, shift=4)
    return canvas.astype(np.float64)


def _waves(rng: np.random.Generator, side: int) -> Floats:
    """One to three slightly warped sine gratings, (side, side): stripes, a grid or a honeycomb."""
    y, x = np.mgrid[:side, :side] * 2 * np.pi / 2 ** rng.uniform(2.7, 6)
    angles = np.linspace(0, np.pi, rng.integers(1, 4), endpoint=False)
    wobble = rng.uniform(0, 0.6) * _noise(rng, side)
    waves = np.array([np.sin(x * np.cos(angle) + y * np.sin(angle) + wobble) for angle in angles])
    return np.asarray(waves.max(axis=0) if rng.random() < 0.5 else waves.sum(axis=0))


def _standardised(field: Floats) -> Floats:
    return np.asarray((field - field.mean()) / (field.std() + 1e-9))
