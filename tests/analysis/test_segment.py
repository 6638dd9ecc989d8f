import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

from graindex import SEGMENTATION_METHODS, GraindexError, segment
from graindex.analysis.segmentation.homogeneity import is_one_material
from graindex.data.demo import LABELS, material_view
from graindex.data.planes import slanted_view

Y, X = np.indices((256, 320))
TRUTH = np.where(np.hypot(X - 90, Y - 128) < 70, 2, X + Y / 4 > 230)
SPOTS = [(15, 15), (128, 280), (128, 90)]


@pytest.fixture(scope="module")
def mosaic():
    views = [material_view(label, side=320)[:256] for label in ("denim", "terrazzo", "knit")]
    return np.choose(TRUTH[..., None], views)


def accuracy(labels, truth=TRUTH):
    overlaps = contingency_matrix(truth.ravel(), labels.ravel())
    return overlaps[linear_sum_assignment(-overlaps)].sum() / truth.size


def strokes(values, dtype=np.uint8):
    """Lines one pixel thin."""
    marks = np.zeros(TRUTH.shape + np.shape(values[0]), dtype)
    for (y, x), value in zip(SPOTS, values, strict=True):
        marks[y, x - 12 : x + 12] = value
    return marks


@pytest.mark.parametrize("method", SEGMENTATION_METHODS)
def test_every_method_finds_the_materials(mosaic, method):
    found = segment(mosaic, regions=3, method=method)
    assert accuracy(found.labels) > (0.85 if method == "kmeans" else 0.95)
    assert [region.label for region in found.regions] == [1, 2, 3]
    assert np.diff([region.share for region in found.regions]).max() < 0
    # Left to count, a method may split a material, but its few regions must not mix them.
    overlaps = contingency_matrix(TRUTH.ravel(), segment(mosaic, method=method).labels.ravel())
    assert overlaps.shape[1] <= 6
    assert overlaps.max(axis=0).sum() > 0.95 * TRUTH.size


def test_the_default_counts_regions_and_repeats_itself(mosaic):
    found = segment(mosaic)
    assert len(found.regions) == 3
    assert accuracy(found.labels) > 0.95
    assert found.regions[2].box == pytest.approx((20, 58, 140, 140), abs=6)
    assert (segment(Image.fromarray(mosaic)).labels == found.labels).all()


@pytest.mark.parametrize("label", ["linen", "terrazzo"])
def test_one_material_is_one_region_under_uneven_light_and_perspective(label):
    floor = slanted_view(material_view(label, side=320) / np.float32(255), 30, 90, side=384)
    assert len(segment(floor * np.linspace(0.6, 1, 384)[:, None]).regions) == 1


def test_at_most_one_material_in_twenty_is_split():
    split = [name for name in LABELS if len(segment(material_view(name, side=384)).regions) > 1]
    assert len(split) <= 0.05 * len(LABELS), split


@pytest.mark.parametrize("method", SEGMENTATION_METHODS)
def test_the_margin_of_a_scan_is_no_region(method):
    scan = material_view("linen", side=512).copy()
    scan[:, :12] = 255
    assert len(segment(scan, method=method).regions) == 1


@pytest.mark.parametrize(
    ("ground", "inlay", "side"),
    [("smooth-brick", "brick", 192), ("tartan", "herringbone", 192), ("cork", "denim", 64)],
)
def test_a_second_material_is_still_found(ground, inlay, side):
    truth = np.pad(np.ones((side, side), int), (384 - side) // 2)
    views = [material_view(label, side=384) for label in (ground, inlay)]
    labels = segment(np.choose(truth[..., None], views)).labels
    found = labels == labels[192, 192]
    assert (found & truth).sum() > 0.8 * (found | truth).sum()


@pytest.mark.parametrize(("contrast", "is_split"), [(5, False), (20, True)])
def test_a_doubtful_border_counts_only_between_regions_that_differ_much(contrast, is_split):
    profile = np.repeat([0, 5], 32) + np.tile([0.6, 0.6, -0.6, -0.6], 16)  # A step among ripples.
    vectors = np.tile(contrast * profile[:, None] / 10, (64, 1, 1))
    labels = np.tile(np.arange(64) // 32, (64, 1))
    assert is_one_material(vectors, labels) != is_split


def test_texture_alone_tells_regions_apart():
    noise = np.random.default_rng(0).normal(size=TRUTH.shape)
    grains = [
        cv2.GaussianBlur(noise, (0, 0), *sigmas)
        for sigmas in ((1, None, 1), (3, None, 0.5), (0.5, None, 3))
    ]
    image = np.choose(TRUTH, [0.5 + 0.1 * grain / grain.std() for grain in grains]).clip(0, 1)
    assert accuracy(segment(image).labels) > 0.95


def test_borders_lie_on_edges_not_on_cells():
    image = np.array([60, 200, 130], np.uint8)[TRUTH]
    assert accuracy(segment(image, regions=3).labels) > 0.993


@pytest.mark.parametrize("method", SEGMENTATION_METHODS)
@pytest.mark.parametrize(("shape", "regions"), [((1, 2), None), ((3, 900), 2), ((170, 160), 100)])
def test_odd_sizes_give_the_number_asked_for(method, shape, regions):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    found = segment(image, regions=regions, method=method)
    assert found.labels.shape == shape
    assert found.labels.min() == 1
    assert regions in (None, len(found.regions))


def test_a_large_turned_photograph_gives_upright_labels_of_its_size(mosaic, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(mosaic)).resize((1536, 1920)).save(tmp_path / "a.jpg", exif=exif)
    found = segment(tmp_path / "a.jpg", regions=3)
    assert found.overlay().shape == (1536, 1920, 3)
    assert accuracy(found.labels[3::6, 3::6]) > 0.95


def test_transparent_pixels_belong_to_no_region(mosaic):
    found = segment(np.dstack([mosaic, np.where(Y < 200, 255, 0).astype(np.uint8)]), regions=3)
    assert not found.labels[200:].any()
    assert accuracy(found.labels[:200], TRUTH[:200]) > 0.95


@pytest.mark.parametrize(
    ("marks", "labels"),
    [
        (strokes([7, 255, 1]), [7, 255, 1]),
        (strokes([7, 900, 1], np.int64), [7, 900, 1]),
        (strokes([(255, 0, 0), (0, 0, 255), (0, 255, 0)]), [3, 1, 2]),
        (strokes([(5, 5, 5, 255), (6, 6, 6, 255), (5, 5, 5, 255)]), [5, 6, 5]),
    ],
)
def test_marks_name_their_regions(mosaic, marks, labels):
    assert (segment(mosaic, marks=marks).labels == np.array(labels)[TRUTH]).mean() > 0.95


def test_a_marked_pixel_keeps_its_label_against_the_evidence(mosaic):
    marks = strokes([1, 2, 3])
    marks[128, 281], marks[40, 300] = 4, 1
    assert (segment(mosaic, marks=marks).labels == marks)[marks > 0].all()


def test_a_flat_image_is_one_region():
    flat = np.full((256, 320, 3), (10, 90, 200), np.uint8)
    assert (segment(flat).labels == 1).all()
    for options in ({"regions": 2}, {"marks": strokes([1, 2, 3])}):
        with pytest.raises(GraindexError, match="one flat colour"):
            segment(flat, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regions": 0}, "from 1 to 100"),
        ({"regions": 101}, "from 1 to 100"),
        ({"regions": 2.5}, "whole number"),
        ({"method": "watershed"}, "choose from merge"),
        ({"marks": strokes([1, 2, 3]), "regions": 3}, "give neither"),
        ({"marks": strokes([1, 2, 3]).T}, "marks are 256×320 but the image is 320×256"),
        ({"marks": strokes([1, 1, 0])}, "at least two regions"),
        ({"marks": strokes([0, 0, 0])}, "at least two regions"),
        ({"marks": strokes([1, 2, 3]) + 1}, "every pixel is marked"),
        ({"marks": X}, "319 values are marked"),
        ({"marks": "strokes.jpg"}, "save them as PNG"),
    ],
)
def test_impossible_requests_are_explained(mosaic, options, message):
    with pytest.raises(GraindexError, match=message):
        segment(mosaic, **options)


def test_a_small_image_holds_few_regions(mosaic):
    with pytest.raises(GraindexError, match="32×32 is too small for 5 regions"):
        segment(mosaic[:32, :32], regions=5)
