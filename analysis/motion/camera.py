"""Registers the frames of a camera that is still, or held in the hand, to one view."""

from collections.abc import Sequence

import cv2
import numpy as np

from graindex.core.arrays import Floats, Pixels
from graindex.indexer.decoding.transitions import even_detail

UNMOVED = np.eye(3)
_CORNERS = 200
_LEAST_SHARE = 0.3
"""The share of corners that must agree on how the view has moved."""
_MOST_SHAKE = 0.08
"""How far a still camera's view may stray, as a share of its longer side."""
_STEADY = 0.4  # Pixels. Less is not worth the blur of resampling.
_LEAST_CORRELATION = 0.25
_PAN, _PAN_A_SECOND = 0.015, 0.007
"""A steady drift of more than both these shares of the longer side is a pan."""


class View:
    """A picture to which frames are registered by tracking its corners."""

    def __init__(self, picture: Pixels) -> None:
        self.picture, self._grey = picture, _grey(picture)
        # Spread evenly, so that a busy foreground or a burnt-in clock cannot outvote the scene.
        spacing = 0.7 * np.sqrt(self._grey.size / _CORNERS)
        self._corners = cv2.goodFeaturesToTrack(self._grey, _CORNERS, 0.002, spacing)

    def homography(self, frame: Pixels) -> Floats:
        """(3, 3) from the view's pixels to a frame's. `UNMOVED` unless a small shake is evident."""
        corners, grey = self._corners, _grey(frame)
        if corners is None or len(corners) < 20:
            return UNMOVED
        # On a pyramid, the foreground drags along corners far from it. So first try without one.
        for levels in (0, 3):
            moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
                self._grey, grey, corners, corners.copy(), winSize=(13, 13), maxLevel=levels
            )
            steps = np.linalg.norm((moved - corners).reshape(-1, 2), axis=1)
            if np.mean((steps < _STEADY) & (is_found.ravel() > 0)) > _LEAST_SHARE:
                return UNMOVED
        homography, fits = cv2.findHomography(corners, moved, cv2.RANSAC, 0.7, maxIters=200)
        if homography is None or np.mean(fits.ravel() * is_found.ravel()) < _LEAST_SHARE:
            return UNMOVED
        height, width = grey.shape
        outline = np.array([[(0, 0), (width, 0), (0, height), (width, height)]], np.float32)
        stray = np.abs(cv2.perspectiveTransform(outline, homography) - outline).max()
        return np.asarray(homography) if stray < _MOST_SHAKE * max(width, height) else UNMOVED

    def registered(self, frame: Pixels, homography: Floats) -> Pixels:
        """A frame of any size, resampled to the view. The view fills in what the frame lacks."""
        if homography is UNMOVED:
            return frame
        size = frame.shape[1::-1]
        zoom = np.diag([*np.divide(size, self.picture.shape[1::-1]), 1])
        warped = cv2.warpPerspective(
            frame,
            zoom @ homography @ np.linalg.inv(zoom),
            size,
            cv2.resize(self.picture, size),
            cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
            cv2.BORDER_TRANSPARENT,
        )
        return np.asarray(warped, np.uint8)


def still_view(samples: Sequence[Pixels]) -> View | None:
    """The view that the samples share, as their registered median; None if the camera moves.

    The camera is still if the detail of most samples, once registered, matches that median, or if
    hardly a pixel changes, as before a bare wall.
    """
    few = samples[:: max(len(samples) // 16, 1)]
    view = View(few[len(few) // 2])
    for _ in range(2):
        registered = [view.registered(sample, view.homography(sample)) for sample in few]
        view = View(np.median(registered, axis=0).astype(np.uint8))
    own, *others = (
        even_detail(cv2.GaussianBlur(_grey(one), (0, 0), 0.8), 7)
        for one in (view.picture, *registered)
    )
    is_matched = np.quantile([np.vdot(own, one) for one in others], 0.2) > _LEAST_CORRELATION
    is_unchanged = np.mean([cv2.absdiff(view.picture, one) < 4 for one in few]) > 0.9
    return view if is_matched or is_unchanged else None


def is_panning(view: View, samples: Sequence[Pixels], seconds: float) -> bool:
    """Whether samples that share a view drift steadily across it, in so many seconds in all.

    The camera then follows something, which hides the same part of the view for most of the time.
    """
    few, size = samples[:: max(len(samples) // 12, 1)], view.picture.shape[1::-1]
    centre = np.divide([[size]], 2)
    path = [cv2.perspectiveTransform(centre, view.homography(one))[0, 0] for one in few]
    line = np.column_stack([np.ones(len(path)), np.linspace(0, 1, len(path))])
    fit = np.linalg.lstsq(line, np.array(path))[0]
    drift, shake = np.linalg.norm(fit[1]), np.median(np.linalg.norm(path - line @ fit, axis=1))
    return bool(drift > max(4 * shake, max(size) * max(_PAN, _PAN_A_SECOND * seconds)))


def _grey(picture: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), np.uint8)
