"""Finds what moves unlike the scene, from dense optical flow (DIS; Kroeger et al., 2016)."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar, cast

import cv2
import numpy as np

from graindex.analysis.motion.masks import channel_mean, halved
from graindex.core.arrays import Floats, Pixels
from graindex.indexer.decoding.picture import resize

Image = TypeVar("Image", Pixels, Floats)

_TERMS = (3,) * 4 + (6,) * 6
"""The polynomial's terms in each round of the fit. Starting affine keeps it off a large object."""
_FITTED_STEP = 5
"""The camera's flow is fitted to cells this far apart."""
_NOISE = 16.0
"""In grey levels: a smaller mismatch between frames proves little."""
_UNEXPLAINED = 18.0
"""In grey levels: a pixel this far from all those near the camera's match is surely moving."""


class Motion(NamedTuple):
    """How the cells of a frame move against the scene.

    Attributes:
        flow: (rows, columns, 2), with the camera's flow taken away, and scaled to about one.
        possible: (rows, columns), from 0 to 1: how much that flow stands out.
        proven: The same, but only where the pixels bear it out. Flow is a guess in flat areas.
        shifts: (neighbours, rows, columns, 2), the whole flow to each of the neighbours, in cells.
    """

    flow: Floats
    possible: Floats
    proven: Floats
    shifts: Floats


class _Step(NamedTuple):
    """The motion from a frame to one neighbour, by cell.

    Attributes:
        flow: (rows, columns, 2), in pixels.
        camera: The part of that flow which the camera causes.
        scatter: The median distance between the two.
        gain: From 0 to 1: how much better the cell's own flow matches than the camera's.
        unexplained: In grey levels: how unlike anything near the camera's match it is.
    """

    flow: Floats
    camera: Floats
    scatter: float
    gain: Floats
    unexplained: Floats


def own_motion(frame: Pixels, neighbours: Sequence[Pixels]) -> Motion:
    """Measure what moves in a frame. Taking the least over its neighbours rules out occlusions."""
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY).astype(np.float32)
    corners = halved(np.sqrt(cv2.cornerMinEigenVal(grey, 7).clip(0)))
    steps = (_step(frame, other, corners) for other in neighbours)
    whole, cameras, scatters, gains, unexplained = map(np.array, zip(*steps, strict=True))
    flows = whole - cameras
    speed, gain = np.hypot(flows[..., 0], flows[..., 1]).min(axis=0), gains.min(axis=0)
    usual = max(4 * np.mean(scatters) + 0.2, 0.45 * np.quantile(speed * gain, 0.99))
    excess = (speed / np.float32(usual)) ** 4
    possible = excess / (1 + excess)
    # Flow loses a fast limb, which still differs from the scene in both directions.
    lost = np.minimum(np.min(unexplained, axis=0) / _UNEXPLAINED, 1)
    flow = flows[0] / np.float32(np.quantile(np.abs(flows[0]), 0.99) + 0.5)
    return Motion(flow, np.maximum(possible, lost), np.maximum(possible * gain, lost), whole / 2)


def warped(image: Image, flow: Floats, border: int = cv2.BORDER_REPLICATE) -> Image:
    """Read an image at each pixel's own position plus its (height, width, 2) flow, an (x, y)."""
    y, x = (np.arange(side, dtype=np.float32) for side in flow.shape[:2])
    across, down = x + flow[..., 0], y[:, None] + flow[..., 1]
    return cast(Image, cv2.remap(image, across, down, cv2.INTER_LINEAR, borderMode=border))


def _step(frame: Pixels, other: Pixels, corners: Floats) -> _Step:
    """Warp a neighbour onto a frame by its flow and by the camera's, and compare the errors."""
    height, width = frame.shape[:2]
    greys = [cv2.cvtColor(one, cv2.COLOR_BGR2GRAY) for one in (frame, other)]
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow = np.asarray(finder.calc(greys[0], greys[1], np.empty(0, np.float32)), np.float32)
    cells = halved(flow)
    camera, scatter = _camera_flow(cells, corners)

    shifts = resize(camera, width, height)
    is_seen = warped(np.ones((height, width), np.uint8), shifts, cv2.BORDER_CONSTANT)
    by_camera, by_flow = warped(other, shifts), warped(other, flow)
    camera_error, flow_error = (
        cv2.blur(halved(channel_mean(cv2.absdiff(frame, one)) * is_seen), (3, 3))
        for one in (by_camera, by_flow)
    )
    gain = np.clip((camera_error - flow_error) / (camera_error + _NOISE) / 0.6, 0, 1)
    square = np.ones((3, 3), np.uint8)
    above = cv2.subtract(frame, cv2.dilate(by_camera, square))
    below = cv2.subtract(cv2.erode(by_camera, square), frame)
    unexplained = np.maximum.reduce(cv2.split(cv2.max(above, below))) * is_seen
    return _Step(cells, camera, scatter, gain, halved(unexplained))


def _camera_flow(flow: Floats, corners: Floats) -> tuple[Floats, float]:
    """The quadratic flow of a plane that fits best, by reweighted least squares, and its scatter.

    Cells count by their `corners`, where flow is reliable, and by being near the frame's border.
    """
    rows, columns = corners.shape
    y, x = np.linspace(-1, 1, rows, dtype="f4")[:, None], np.linspace(-1, 1, columns, dtype="f4")
    sparse = np.s_[::_FITTED_STEP, ::_FITTED_STEP]
    terms = np.dstack(np.broadcast_arrays(*_monomials(y[::_FITTED_STEP], x[::_FITTED_STEP])))
    trust = 0.05 + corners[sparse] / (corners[sparse] + 1)
    weights = prior = ((np.maximum(terms[..., 3], terms[..., 5]) + 0.1) * trust).ravel()
    terms, some_flow = terms.reshape(-1, 6).astype(np.float64), flow[sparse].reshape(-1, 2)
    for count in _TERMS:
        weighted = terms[:, :count].T * weights
        normal = weighted @ terms[:, :count] + 1e-4 * np.eye(count)
        coefficients = np.linalg.solve(normal, weighted @ some_flow)
        errors = np.hypot(*(some_flow - terms[:, :count] @ coefficients).T)
        order = errors.argsort()
        scatter = errors[order[np.searchsorted(prior[order].cumsum(), prior.sum() / 2)]] + 0.02
        weights = prior / (1 + (errors / (2 * scatter)) ** 2) ** 2
    planes = [sum(map(np.multiply, _monomials(y, x), one)) for one in coefficients.T.astype("f4")]
    return np.dstack(planes), float(scatter)


def _monomials(y: Floats, x: Floats) -> tuple[Floats, ...]:
    """The six terms of a quadratic, the three affine ones first."""
    return np.ones_like(x), x, y, x * x, x * y, y * y
