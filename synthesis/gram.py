"""Synthesis and style transfer by Gram matrices: prepares the images, and runs `gram_descent.py`.

That runs in a process of its own, which keeps PyTorch apart from FAISS and from every start, gives
its memory back, and can be stopped at once.
"""

import math
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from graindex.core.arrays import Floats
from graindex.core.errors import ModelError, QueryError
from graindex.core.progress import OnProgress, Progress
from graindex.indexer.decoding.picture import Picture
from graindex.indexer.loader import Original
from graindex.indexer.networks.vgg import VGG16
from graindex.synthesis.collage import middle
from graindex.synthesis.lighting import evenly_lit
from graindex.synthesis.limits import Size, check_sides
from graindex.synthesis.sample import Sample
from graindex.synthesis.texture import Texture

STEPS, MAX_STEPS = 40, 2000
MIN_SIDE, MAX_SAMPLE_SIDE = 32, 1024
_GRAIN = 0.02
"""The deviation of the noise on a picture. Without it, flat areas have no gradient to follow."""


def check(steps: int | None, *, copy_only: bool) -> None:
    """Refuse what the method cannot do, before any image is read."""
    if copy_only:
        raise QueryError("the method gram makes new values, so cannot only copy")
    if steps is not None and not 1 <= steps <= MAX_STEPS:
        raise QueryError(f"steps must be from 1 to {MAX_STEPS}, not {steps}")
    if not find_spec("torch"):
        raise ModelError("the method gram needs PyTorch: pip install 'graindex[gram]'")


def synthesize(
    sample: Sample,
    size: Size,
    steps: int | None,
    seed: int,
    progress: OnProgress,
    *,
    tileable: bool,
    even: bool | None,
) -> Texture:
    """Give a (width, height) of white noise a sample's Gram matrices, perhaps in `even` light."""
    texture = _texture_of(sample, size)
    lit = Original(np.atleast_3d(texture.pixels))
    if even and (evened := evenly_lit(lit)) is not lit:
        texture = replace(texture, pixels=evened.samples.reshape(texture.pixels.shape))
        sample.remarks += ("evened out the light",)
    # Drawing whole pixels keeps the noise to the sample's own colours.
    colours = np.atleast_3d(texture.pixels).reshape(texture.grey.size, -1)
    noise = np.random.default_rng(seed).choice(colours, size[::-1])
    return _descended(sample, texture, steps, progress, start=noise, wraps=tileable)


def restyle(
    picture: Picture,
    sample: Sample,
    strength: float,
    steps: int | None,
    seed: int,
    progress: OnProgress,
) -> Texture:
    """Give a picture the Gram matrices of a sample, while it keeps its own deep features."""
    texture = _texture_of(sample, picture.size)
    content = _recoloured(picture.rgb if texture.pixels.ndim == 3 else picture.grey, texture.pixels)
    grain = np.random.default_rng(seed).normal(0, _GRAIN, (*content.shape[:2], 1))
    start = np.clip(content + grain, 0, 1, dtype=np.float32)
    return _descended(
        sample, texture, steps, progress, start=start, picture=content, strength=strength
    )


def _recoloured(picture: Floats, texture: Floats) -> Floats:
    """A picture with a texture's mean and covariance of colour, (height, width, channels).

    Otherwise the descent gives the texture's look to one part, and leaves the rest as it was.
    """

    def moments(image: Floats, power: float) -> tuple[Floats, Floats, Floats]:
        """The image's (pixels, channels), their mean, and a power of their covariance."""
        colours = image.reshape(math.prod(image.shape[:2]), -1)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(colours.T)))
        return colours, colours.mean(axis=0), axes * (variances + _GRAIN**2) ** power @ axes.T

    colours, ours, whitening = moments(picture, -0.5)
    _, theirs, colouring = moments(texture, 0.5)
    moved = (colours - ours) @ whitening @ colouring + theirs
    return np.clip(moved, 0, 1).astype(np.float32).reshape(*picture.shape[:2], -1)


def _texture_of(sample: Sample, size: Size) -> Picture:
    """The part of a sample that is used, once it and the result's size are checked."""
    check_sides("gram", MIN_SIDE, sample=sample.size, result=size)
    return sample.picture(middle(sample.size, MAX_SAMPLE_SIDE))


def _descended(
    sample: Sample,
    texture: Picture,
    steps: int | None,
    progress: OnProgress,
    **arguments: Floats | float,
) -> Texture:
    """Run `gram_descent.descend`, and give its image as integers of the sample's depth."""
    VGG16.fetch(progress)
    progress(Progress("descending", 0, 100))
    with TemporaryDirectory() as folder:
        file, log = Path(folder, "descent.npz"), Path(folder, "log")
        arguments |= {"texture": np.atleast_3d(texture.pixels), "steps": steps or STEPS}
        np.savez(file, allow_pickle=False, **arguments)
        # -P keeps the working folder, and whatever modules a user has there, off the path.
        command = [sys.executable, "-P", "-m", "graindex.synthesis.gram_descent", str(file)]
        with (
            log.open("wb") as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as child,
        ):
            try:
                for line in child.stdout or ():
                    progress(Progress("descending", int(100 * float(line)), 100))
            except BaseException:
                child.kill()
                raise
        if child.returncode:
            cause = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise ModelError(f"PyTorch ended early: {cause or 'perhaps for lack of memory'}")
        with np.load(file) as made:
            image, (first, last) = made["image"], made["losses"].tolist()
    progress(Progress("descending", 100, 100))
    kind = np.uint8 if texture.bit_depth <= 8 else np.uint16
    pixels = np.rint(np.iinfo(kind).max * image).astype(kind)
    remarks = [*sample.remarks, f"the loss fell from {first:.2g} to {last:.2g}"]
    if sample.is_material:
        remarks.append("made this map alone, since gram cannot make the others to match")
    return Texture(
        pixels[..., 0] if pixels.shape[2] == 1 else pixels,
        losses=(first, last),
        inputs=sample.inputs,
        remarks=tuple(remarks),
    )
