"""Reading a TIFF file's calibration, and luma at full resolution."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from graindex.indexer import loader
from graindex.indexer.decoding.pixel_size import recorded_pixel_size

PLANES = np.random.default_rng(0).integers(0, 256, (2, 16, 24), np.uint8)


def imagej(resolution, **metadata):
    return {"imagej": True, "resolution": resolution, "metadata": metadata}


def ome(**metadata):
    return {"ome": True, "resolution": (300, 300), "metadata": metadata}


@pytest.mark.parametrize(
    ("options", "micrometres"),
    [
        ({"resolution": (254, 508), "resolutionunit": "INCH"}, (100, 50)),
        ({"resolution": (4e4, 4e4), "resolutionunit": "CENTIMETER", "bigtiff": True}, (0.25, 0.25)),
        ({"resolution": (254, 508), "extratags": [(274, "H", 1, 6, False)]}, (50, 100)),
        (imagej((4, 2), unit="micron"), (0.25, 0.5)),
        (imagej((4, 4), unit="\\u00B5m", yunit="nm"), (0.25, 0.00025)),
        (imagej((72, 72), unit="mm"), (1000 / 72, 1000 / 72)),
        (ome(PhysicalSizeX=0.3, PhysicalSizeY=0.6), (0.3, 0.6)),
        (ome(PhysicalSizeX=5, PhysicalSizeXUnit="Å"), (0.0005, 0.0005)),
        (ome(PhysicalSizeX=5, PhysicalSizeXUnit="µm"), (5, 5)),
        ({}, None),
        ({"resolution": (72, 72)}, None),
        ({"resolution": (96, 96)}, None),
        ({"resolution": (37.8, 37.8), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (300, 300), "resolutionunit": "NONE"}, None),
        ({"resolution": (0, 0)}, None),
        ({"resolution": (300, 300), "extratags": [(41989, "H", 1, 26, False)]}, None),
        ({"resolution": (300, 300)}, None),
        ({"resolution": (118.11, 118.11), "resolutionunit": "CENTIMETER"}, None),
        ({"resolution": (240, 240), "software": "Adobe Photoshop Lightroom"}, None),
        ({"resolution": (300, 300), "extratags": [(271, "s", 0, "TESCAN", False)]}, None),
        ({"resolution": (300, 300), "software": "EPSON Scan"}, (25400 / 300,) * 2),
        (
            {"resolution": (300, 300), "extratags": [(272, "s", 0, "CanoScan 9000F", False)]},
            (25400 / 300,) * 2,
        ),
        ({"resolution": (600, 600)}, (25400 / 600,) * 2),
        (imagej((300, 300), unit="inch"), None),
        (imagej((4, 4), unit="pixel"), None),
        (imagej((72, 72), unit="inch"), None),
        (ome(), None),
        ({"description": "<OME><broken></OME>", "metadata": None}, None),
    ],
)
def test_every_page_has_the_stated_size(options, micrometres, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PLANES, **options)
    for page in (0, 1):
        size = recorded_pixel_size(tmp_path / "a.tif", page)
        assert (size and tuple(1e6 * side for side in size)) == pytest.approx(micrometres)


def test_each_image_of_an_ome_file_has_its_own_size(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as file:
        for side in (1, 3):
            file.write(PLANES, metadata={"PhysicalSizeX": side, "PhysicalSizeY": side})
    widths = [recorded_pixel_size(tmp_path / "a.tif", page).width for page in range(4)]
    assert widths == pytest.approx([1e-6, 1e-6, 3e-6, 3e-6])


@pytest.mark.parametrize(("source", "is_scan"), [(b"\2", True), (b"\3", False)])
def test_exif_can_show_that_a_file_is_a_scan(source, is_scan, tmp_path):
    tags = {34665: {41728: source}}
    Image.fromarray(PLANES[0]).save(tmp_path / "a.tif", dpi=(300, 300), tiffinfo=tags)
    assert (recorded_pixel_size(tmp_path / "a.tif") is not None) == is_scan


def test_other_files_have_none(tmp_path):
    Image.fromarray(PLANES[0]).save(tmp_path / "a.png", dpi=(300, 300))
    assert recorded_pixel_size(tmp_path / "a.png") is recorded_pixel_size(tmp_path / "no") is None


@pytest.mark.parametrize("kind", ["colour", "12 bits", "heights", "jpeg"])
def test_luma_is_that_of_the_loaded_picture(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "_LUMA_PIXELS_IN_MEMORY", 0)
    values = (
        np.random.default_rng(0).random((700, 900, 3)) * np.linspace(1, 0.1, 700)[:, None, None]
    )
    samples = {
        "12 bits": np.uint16(4095 * values),
        "heights": np.float32(900 * values - 300)[..., 0],
    }
    path = tmp_path / ("a.jpg" if kind == "jpeg" else "a.tif")
    if kind == "jpeg":
        Image.fromarray(np.uint8(255 * values)).save(path)
    else:
        turned = [(274, "H", 1, 6, False)]
        tifffile.imwrite(path, samples.get(kind, np.uint8(255 * values)), extratags=turned)
    expected = loader.load(path, max_pixels=700 * 900).grey
    np.testing.assert_allclose(loader.load_luma(path), expected, atol=1e-6)
