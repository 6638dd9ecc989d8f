"""A collection that is indexed by one learnt region: of generated figures, a patch of cloth."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from graindex import Collection, GraindexError, learn_regions
from graindex.analysis.indexed_region import region_outline
from graindex.core.files import stamp_of
from graindex.indexer.decoding.outlines import Outline
from graindex.indexer.decoding.picture import Box, Picture
from graindex.indexer.pipeline import extraction
from graindex.ui.cli import main

GROUND, TOP, BOTTOM = 1, 2, 3
REDS = (0.6, 0.75, 0.9)
MEAN = """
from graindex import Descriptor, Vector

def mean(picture):
    return picture.rgb.mean(axis=(0, 1))

DESCRIPTOR = Descriptor("{name}", mean, Vector(3))
"""


def cloth(red):
    return np.uint8(255 * np.random.default_rng(0).normal((red, 0.1, 0.1), 0.01, (96, 96, 3)))


def figure(red, green, x=24):
    """A red top, with one corner missing, and a blue bottom on a green ground; and its labels."""
    labels = np.full((96, 96), GROUND, np.uint8)
    labels[16:56, x : x + 40], labels[56:88, x : x + 40] = TOP, BOTTOM
    labels[16:32, x : x + 16] = GROUND
    ground, bottom = np.uint8([25, 255 * green, 25]), np.uint8([25, 25, 200])
    return np.choose(labels[..., None] - 1, [ground, cloth(red), bottom]), labels


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    examples = map(figure, REDS * 2, (0.4, 0.6, 0.8, 0.8, 0.4, 0.6), range(8, 56, 8))
    learnt = learn_regions(*zip(*examples, strict=True), names={TOP: "top"}, scale=8, network=False)
    learnt.save(path := tmp_path_factory.mktemp("model") / "figures.npz")
    return path


@pytest.fixture
def library(shelf, model):
    """Three figures, whose grounds run against their tops, and a picture of the ground alone."""
    for number, red in enumerate(REDS):
        Image.fromarray(figure(red, 0.8 - 0.2 * number)[0]).save(shelf.root / f"{number}.png")
    Image.new("RGB", (96, 96), (25, 150, 25)).save(shelf.root / "none.png")
    own = shutil.copy(model, shelf.base / "model.npz")
    library = Collection(shelf.catalogue.folder)
    report = library.index(shelf.root, descriptor(shelf, "mean"), 2, model=own, region="Top")
    assert (report.without_region, report.skipped) == ([shelf.root / "none.png"], [])
    Path(own).unlink()
    return library


def descriptor(shelf, name):
    (path := shelf.base / f"{name}.py").write_text(MEAN.format(name=name))
    return str(path)


def means(library, name="mean"):
    return np.array([library.describe(entry)[name] for entry in library.entries()])


def test_only_the_region_is_described_also_by_later_runs_and_passes(library, shelf):
    Image.fromarray(figure(0.7, 0.5, x=40)[0]).save(shelf.root / "3.png")
    assert library.index(workers=2, add=descriptor(shelf, "again")).described == 5
    tops = [(red, 0.1, 0.1) for red in (*REDS, 0.7)]
    for name in ("mean", "again"):
        assert means(library, name) == pytest.approx(np.array([*tops, (0.1, 0.59, 0.1)]), abs=0.01)
    *_, moved, none = library.entries()
    assert moved.region_box == pytest.approx((40, 16, 40, 40), abs=2)
    assert (moved.width, moved.height, none.region_box) == (96, 96, None)
    assert library.picture(moved).rgb.mean(axis=(0, 1)) == pytest.approx(tops[-1], abs=0.01)


def test_a_new_figure_is_cut_to_its_region_and_a_swatch_or_box_is_not(library):
    photograph, labels = figure(REDS[0], 0.4, x=40)  # On the ground of the last one.
    matches = library.search(photograph)
    assert (matches[0].path.name, matches[0].box) == ("0.png", matches[0].entry.region_box)
    assert "cut to its top" in matches.remark
    swatch = library.example(cloth(REDS[1]))
    assert (swatch.region_box, swatch.size) == (None, (96, 96))
    assert library.search(swatch)[0].path.name == "1.png"
    for part in ({"box": (0, 0, 30, 30)}, {"mask": labels == GROUND}):
        assert library.search(photograph, **part)[0].path.name == "none.png"


def test_a_change_describes_all_again_and_keeps_labels_and_fields(library, shelf, model):
    library.set_label(shelf.root / "0.png", "kept")
    (shelf.base / "sheet.csv").write_text("image,price\n1.png,20\n")
    library.import_fields(shelf.base / "sheet.csv")
    assert library.index(workers=2, model=model, region=str(TOP)).described == 0

    def stop(progress):
        if progress.stage == "describing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.index(workers=2, region=BOTTOM, progress=stop)
    assert (len(library), library.waiting) == (0, 4)
    library.index(workers=2)
    assert means(library)[:3] == pytest.approx(np.tile([0.1, 0.1, 0.78], (3, 1)), abs=0.01)

    report = library.index(workers=2, region=False)
    assert (report.described, report.region, report.without_region) == (4, None, [])
    first, second, *_ = library.entries()
    assert means(library)[0] == pytest.approx(first.load().rgb.mean(axis=(0, 1)), abs=0.002)
    assert (first.label, first.region_box, second.fields) == ("kept", None, {"price": 20})
    assert library.search(first)[0].entry == first


def test_a_change_scans_every_root_once(library, shelf):
    steps, other = [], shelf.add("../other/a.png").parent
    report = library.index(other, workers=2, region=False, progress=steps.append)
    assert [step.done for step in steps if step.stage == "scanning"] == [1, 5]
    assert report.described == 5


def test_a_file_that_comes_back_has_its_outline(library, shelf):
    before, values = library.entries()[0], means(library)
    before.path.rename(shelf.base / "away.png")
    library.index(workers=2)
    (shelf.base / "away.png").rename(before.path)
    assert library.index(workers=2).described == 0
    assert library.entries()[0].region_box == before.region_box
    assert np.array_equal(means(library), values)


def test_a_change_that_cannot_be_made_loses_nothing(library, shelf, model, capsys):
    def refusal(*options):
        with pytest.raises(SystemExit):
            main(["index", "-c", str(library.folder), *map(str, options)])
        return capsys.readouterr().err

    assert "no region 'hat'; choose one of 1, 2 top, 3" in refusal("--region", "hat")
    assert "is not a model" in refusal("--model", shelf.root / "0.png")
    assert "takes no --model" in refusal("--no-region", "--model", model)
    shelf.root.rename(shelf.base / "unplugged")
    assert "textures: is offline" in refusal("--no-region")
    assert (len(library), library.region.label) == (4, TOP)
    with pytest.raises(GraindexError, match="needs the model"):
        Collection(shelf.base / "new").index(shelf.base / "unplugged", region=TOP)


def test_a_close_up_that_is_partly_mislabelled_stays_whole(model):
    pixels = cloth(REDS[1])
    pixels[:, 64:] = 25, 25, 200
    assert (
        region_outline(model.read_bytes(), TOP, Picture(pixels / np.float32(255), (96, 96))) is None
    )


def test_the_tiles_of_a_large_region_lie_inside_it(shelf):
    path = shelf.add("large.png", size=(800, 700))
    outline = Outline(Box(200, 100, 540, 540), np.ones((54, 54), bool))
    page, recipe = extraction.FilePage(path, stamp_of(path), 0, 0), extraction.Recipe.of(["texton"])
    boxes = np.array(list(extraction.describe_tiles(page, recipe, region=outline).values))
    assert (len(boxes), *boxes[:, :2].min(0), *(boxes[:, :2] + boxes[:, 2:]).max(0)) == (
        25,
        200,
        100,
        740,
        640,
    )
