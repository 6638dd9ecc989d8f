"""Segmentation of the Prague mosaics and of colour mosaics, beside two peers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import graindex
from benchmarks import costs
from benchmarks.harness import Bench, table

Array = NDArray[Any]

COLOUR_MOSAICS, COLOUR_SIDE = 20, 256
MARK_SIDE = 32


class Case(NamedTuple):
    image: Array
    truth: Array

    @property
    def regions(self) -> int:
        return len(np.unique(self.truth))


def quality(bench: Bench) -> str:
    sets = list(prague(bench)), list(colour_mosaics(bench))

    def row(name: str, target: float | None, run: Callable[[Case], Array]) -> list[object]:
        scores = [[accuracy(run(case), case.truth) for case in cases] for cases in sets]
        means = [float(np.mean(part)) for one in scores for part in (one, one[len(one) // 2 :])]
        verdict = f"≥ {target}: {'met' if means[0] >= target else 'missed'}" if target else ""
        return [name, verdict, *means]

    rows = []
    for given, target in ((True, 83), (False, 85)):
        for method in graindex.SEGMENTATION_METHODS:
            is_default = method == graindex.SEGMENTATION_METHODS[0]
            name = f"`{method}`{' (default)' * is_default}, number {'not ' * (not given)}given"
            rows.append(row(name, target if is_default else None, partial(ours, method, given)))
        if given:
            rows.append(row("Peer: Gabor energy and k-means, number given", None, gabor_peer))
    rows += [
        row("From marks", 85, lambda case: graindex.segment(case.image, marks=marks(case)).labels),
        row("Peer: scikit-image's trainable segmentation", None, trainable_peer),
    ]
    header = [
        "Pixel accuracy, %",
        "Target on Prague",
        "Prague",
        "second half",
        "Colour",
        "second half",
    ]
    protocol = (
        "Constants were chosen on the first halves; Prague's is mosaics 10 to 19, by name."
        f" Colour is {COLOUR_MOSAICS} Voronoi mosaics of 3 to 6 ambientCG previews, mirrored to"
        f" {COLOUR_SIDE}×{COLOUR_SIDE}; its halves share no category. A mark is the part of a"
        f" {MARK_SIDE}×{MARK_SIDE} square, on its region's deepest point, that is in the region."
    )
    return "\n\n".join([table(header, rows), protocol, split_rates(bench)])


def split_rates(bench: Bench) -> str:
    """How often pictures of one material, and of several, are split when no number is given."""

    def row(name: str, images: Iterable[Path | Array]) -> tuple[object, ...]:
        split = [100.0 * (graindex.segment(image).labels.max() > 1) for image in images]
        return name, len(split), np.mean(split), np.mean(split[len(split) // 2 :])

    def files(pattern: str) -> list[Path]:
        return sorted(bench.datasets.glob(pattern))

    plates, views = files("brodatz/*.gif"), files("uiuc/*/*.jpg")
    one = [
        row("Brodatz plates", plates),
        row("ambientCG previews, every 8th", files("ambientcg/*/*")[::8]),
        row("UIUC views, every 20th", views[::20]),
        row("UIUC views, every 5th", views[::5]),
        row("KTH-TIPS images, every 9th", files("kth-tips/*/*")[::9]),
    ]
    several = [
        row("Halves of two Brodatz plates, ten apart by name", map(_halves, plates, plates[10:])),
        row("Photographs of rooms and houses", files("rooms/*.jpg")),
    ]
    columns = "Images", "Split, %", "second half"
    return "\n\n".join(
        table((f"{kind}, number not given", *columns), rows)
        for kind, rows in (
            ("One material (target: ≤ 5% split)", one),
            ("Several materials", several),
        )
    )


def speed(bench: Bench) -> str:
    cases = list(prague(bench))[::4]
    report, default = costs.Report(), graindex.SEGMENTATION_METHODS[0]
    peer = costs.apart(costs.each, gabor_peer, cases)
    for name, given in (("number given", True), ("number not given", False)):
        mosaic = costs.apart(costs.each, partial(ours, default, given), cases)
        report.within(f"Segment a 512×512 mosaic, {name}", mosaic, peer, 3)
    large = costs.apart(costs.each, _segment_file, [photograph(bench)])
    report.within("Segment a 12-megapixel JPEG; the peer is our mosaic", large, mosaic, 5)
    command = costs.graindex("segment", photograph(bench), "-o", bench.work / "labels.png")
    report.time("`graindex segment` on that JPEG, from start to both files", command)
    report.fact(
        "Its peak memory", costs.megabytes(command.memory), "≤ 2 GB", met=command.memory <= 2e9
    )
    return str(report)


def accuracy(labels: Array, truth: Array) -> float:
    """The percentage of pixels that are right under the best one-to-one matching of labels."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.metrics.cluster import contingency_matrix

    overlaps = contingency_matrix(truth.ravel(), labels.ravel())
    return float(100 * overlaps[linear_sum_assignment(overlaps, maximize=True)].sum() / truth.size)


def ours(method: str, given: bool, case: Case) -> Array:
    return graindex.segment(
        case.image, regions=case.regions if given else None, method=method
    ).labels


def gabor_peer(case: Case) -> Array:
    """For a colour image, each channel stands where the intensity does."""
    from skimage.filters import gabor_kernel
    from sklearn.cluster import KMeans

    pixels = case.image.astype(np.float32) / 255
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    planes = list(cv2.split(pixels))
    for frequency in (0.05, 0.1, 0.2, 0.35):
        for angle in np.arange(4) * np.pi / 4:
            kernel = gabor_kernel(frequency, angle, dtype=np.complex64)
            parts = (cv2.filter2D(grey, -1, part.copy()) for part in (kernel.real, kernel.imag))
            planes.append(np.sqrt(cv2.magnitude(*parts)))
    points = np.stack([cv2.GaussianBlur(plane, (0, 0), 10).ravel() for plane in planes])
    points = ((points - points.mean(1, keepdims=True)) / points.std(1, keepdims=True)).T
    model = KMeans(case.regions, n_init=3, random_state=0).fit(points[::37])
    return np.asarray(model.predict(points)).reshape(grey.shape)


def trainable_peer(case: Case) -> Array:
    from skimage.feature import multiscale_basic_features
    from skimage.future import fit_segmenter, predict_segmenter
    from sklearn.ensemble import RandomForestClassifier

    features = multiscale_basic_features(
        case.image, channel_axis=2 if case.image.ndim == 3 else None
    )
    forest = RandomForestClassifier(50, max_depth=10, random_state=0)
    return np.asarray(predict_segmenter(features, fit_segmenter(marks(case), features, forest)))


def marks(case: Case) -> Array:
    """The image's own edge counts as a border, so that a mark is not cut off by it."""
    marked, half = np.zeros(case.truth.shape, np.uint8), MARK_SIDE // 2
    for label, value in enumerate(np.unique(case.truth), 1):
        inside = case.truth == value
        padded = np.pad(inside, 1).view(np.uint8)
        depth = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        square = np.s_[max(0, y - half) : y + half, max(0, x - half) : x + half]
        marked[square][inside[square]] = label
    return marked


def prague(bench: Bench) -> Iterator[Case]:
    for path in sorted((bench.datasets / "prague").glob("tm*.png")):
        truth = path.with_name(f"gt{path.name[2:].partition('_')[0]}_1.png")
        yield Case(np.asarray(Image.open(path)), np.asarray(Image.open(truth)))


def colour_mosaics(bench: Bench) -> Iterator[Case]:
    categories = sorted(one for one in (bench.datasets / "ambientcg").iterdir() if one.is_dir())
    halves = categories[: len(categories) // 2], categories[len(categories) // 2 :]
    for seed in range(COLOUR_MOSAICS):
        yield _colour_mosaic(halves[2 * seed // COLOUR_MOSAICS], np.random.default_rng(seed))


def photograph(bench: Bench) -> Path:
    """4000×3000, put together from 64 of FMD's photographs so that it has detail throughout."""
    path = bench.work / "twelve-megapixels.jpg"
    if not path.exists():
        bench.work.mkdir(parents=True, exist_ok=True)
        sheet = Image.new("RGB", (4000, 3000))
        for place, part in enumerate(sorted(bench.datasets.glob("fmd/image/*/*.jpg"))[::15][:64]):
            sheet.paste(Image.open(part), (place % 8 * 500, place // 8 * 375))
        sheet.save(path, quality=90)
    return path


def _colour_mosaic(categories: Sequence[Path], rng: np.random.Generator) -> Case:
    sites = rng.random((rng.integers(3, 7), 2)) * COLOUR_SIDE
    places = np.indices((COLOUR_SIDE, COLOUR_SIDE)).transpose(1, 2, 0)
    truth = np.square(places[:, :, None] - sites).sum(axis=-1).argmin(axis=-1)
    layers = []
    for chosen in rng.choice(len(categories), len(sites), replace=False):
        files = sorted(categories[chosen].iterdir())
        preview = np.asarray(Image.open(files[rng.choice(len(files))]).convert("RGB"))
        missing = [(0, COLOUR_SIDE - side) for side in preview.shape[:2]]
        layers.append(np.pad(preview, [*missing, (0, 0)], "symmetric"))
    return Case(np.choose(truth[..., None], layers), truth)


def _halves(left: Path, right: Path) -> Array:
    """The left half of one grey image beside the right half of another of the same size."""
    first, second = (np.asarray(Image.open(path).convert("L")) for path in (left, right))
    middle = first.shape[1] // 2
    return np.hstack([first[:, :middle], second[:, middle:]])


def _segment_file(path: Path) -> None:
    graindex.segment(path)
