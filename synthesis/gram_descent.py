"""Gradient descent on the Gram matrices of VGG-16 (Gatys, Ecker and Bethge, 2015 and 2016).

This is the program that `gram.py` starts, and the only module that imports PyTorch. It must not
import FAISS, even indirectly: on macOS their two OpenMP libraries crash one process.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from scipy.optimize import Bounds, minimize
from torch.nn import functional

from graindex.core.arrays import Floats
from graindex.core.threads import one_blas_thread
from graindex.indexer.networks import vgg

Tensor: TypeAlias = Any

_DEPTH = 4
"""The blocks that are used. Coarser scales of the image stand in for the fifth."""
_CONTENT_WEIGHT = 0.12
_FINE_NOISE = 0.1
"""The share of the noise that a finer scale adds. The network hardly sees it, so it would stay."""
_LEAST_SIDE = 48
"""An image is halved for as long as it keeps this side."""
_COARSE_STEPS = 2
"""How many times as many steps a coarser scale gets. Each costs a quarter."""


class Features:
    """The first activations of each block, relu1_1 to relu4_1, with average pooling."""

    def __init__(self) -> None:
        tensors = vgg.VGG16.load()
        self._blocks = [
            [
                [torch.tensor(tensors[f"features.{number}.{part}"]) for part in ("weight", "bias")]
                for number in block
            ]
            for block in (*vgg.BLOCKS[: _DEPTH - 1], vgg.BLOCKS[_DEPTH - 1][:1])
        ]

    def __call__(self, image: Tensor, padding: str | None) -> list[Tensor]:
        """The (channels, positions) of each layer, for a (1, 1 or 3, height, width) image.

        Args:
            padding: one of PyTorch's modes; None for the zeros that the network was trained with.
        """
        mean, deviation = torch.tensor([vgg.MEAN, vgg.DEVIATION])[..., None, None]
        values = ((image - mean) / deviation).contiguous(memory_format=torch.channels_last)
        found: list[Tensor] = []
        for block in self._blocks:
            values = functional.avg_pool2d(values, 2, ceil_mode=True) if found else values
            for layer in block:
                if padding:
                    values = functional.conv2d(functional.pad(values, [1] * 4, padding), *layer)
                else:
                    values = functional.conv2d(values, *layer, padding=1)
                values = values.relu_()
                if layer is block[0]:
                    found.append(values[0].flatten(1))
        return found


class Loss:
    """The mean relative squared error of an image's Gram matrices, and of a picture's last layer.

    Args:
        strength: from 0 to 1, the picture's weight against the texture's.
    """

    def __init__(
        self,
        features: Features,
        texture: Tensor,
        picture: Tensor | None,
        strength: float,
        wraps: bool,
    ) -> None:
        self._features, self._strength = features, strength
        # Zeros draw a frame around the texture, which a tile must not try to match.
        self._padding, beyond = "circular" if wraps else None, "reflect" if wraps else None
        self._grams = [_gram(layer) for layer in features(texture, beyond)]
        self._content = None if picture is None else features(picture, None)[-1]

    def __call__(self, image: Tensor) -> Tensor:
        layers = self._features(image, self._padding)
        style = sum(map(_error, map(_gram, layers), self._grams)) / len(layers)
        if self._content is None:
            return style
        content = _CONTENT_WEIGHT * _error(layers[-1], self._content)
        return (1 - self._strength) * style + self._strength * content


def _gram(layer: Tensor) -> Tensor:
    return layer @ layer.T / layer.shape[1]


def _error(values: Tensor, target: Tensor) -> Tensor:
    return (values - target).square().sum() / target.square().sum()


def descend(
    texture: Floats,
    start: Floats,
    picture: Floats | None = None,
    *,
    steps: int,
    strength: float = 0,
    wraps: bool = False,
    report: Callable[[float], None],
) -> tuple[Floats, list[float]]:
    """Change `start` until it has the texture's statistics, from a coarse scale to its own.

    Images are (height, width, channels), from 0 to 1.

    Args:
        steps: of L-BFGS at the finest scale.
        report: is told the share of the work that is done, after each step.

    Returns:
        The image, and the loss at full size of `start` and of that.
    """
    features, least = Features(), min(*texture.shape[:2], *start.shape[:2])
    scales = range(max(0, int(np.log2(least / _LEAST_SIDE))), -1, -1)
    counts = [steps * (_COARSE_STEPS if scale else 1) for scale in scales]
    work, done = sum(count / 4**scale for count, scale in zip(counts, scales, strict=True)), 0.0

    def step(_: object) -> None:
        nonlocal done
        done += 4**-scale / work
        report(done)

    image = first = _halved(start, scales[0])
    if picture is None:  # Give the noise the contrast that two halvings would leave.
        image = first.mean((2, 3), keepdim=True).lerp(first, min(1, 2 ** scales[0] / 4))
    for scale, count in zip(scales, counts, strict=True):
        content = None if picture is None else _halved(picture, scale)
        loss = Loss(features, _halved(texture, scale), content, float(strength), bool(wraps))
        # Each scale starts from the coarser result, plus the finer detail of `start`.
        coarse, first = first, _halved(start, scale)
        image, coarse = (
            functional.interpolate(one, first.shape[2:], mode="bicubic") for one in (image, coarse)
        )
        detail = (first - coarse) * (_FINE_NOISE if picture is None else 1)
        image = _minimised(loss, (image + detail).clamp(0, 1), count, step)
    return image[0].permute(1, 2, 0).numpy(), [float(loss(one)) for one in (first, image)]


def _halved(image: Floats, times: int) -> Tensor:
    """An array as a tensor, with its sides halved so many times."""
    shape = [round(side / 2**times) for side in image.shape[:2]]
    return functional.adaptive_avg_pool2d(torch.tensor(image).permute(2, 0, 1)[None], shape)


def _minimised(loss: Loss, start: Tensor, steps: int, step: Callable[[object], None]) -> Tensor:
    """Take steps of L-BFGS-B, which keeps each value from 0 to 1."""

    def shaped(values: Floats) -> Tensor:
        return torch.tensor(values, dtype=torch.float32).reshape(start.shape)

    def value_and_gradient(values: Floats) -> tuple[float, Floats]:
        image = shaped(values).requires_grad_()
        # The solver's first step is the gradient itself, which a mean would make tiny.
        value = loss(image) * image.numel() / 100
        value.backward()
        return value.item(), image.grad.double().numpy().ravel()

    found = minimize(
        value_and_gradient,
        start.numpy().ravel(),
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds(0, 1),
        callback=step,
        options={"maxiter": steps, "ftol": 0, "gtol": 0},
    )
    return shaped(found.x)


def main(file: Path) -> None:
    """Replace a file of the arguments of `descend` with its results, and print its reports."""
    with np.load(file) as stored:
        arguments = dict(stored)
    with one_blas_thread():  # The solver's idle threads would compete with PyTorch's.
        image, losses = descend(**arguments, report=lambda done: print(done, flush=True))  # noqa: T201
    np.savez(file, image=image, losses=losses)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
