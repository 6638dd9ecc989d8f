"""The optional descriptors `lbp` and `glcm`, and users' descriptors of the same names."""

import sys

import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from graindex import Collection, GraindexError, evaluate_folder, load
from graindex.data.demo import material_view
from graindex.indexer.descriptors import glcm, lbp
from graindex.indexer.descriptors.base.registry import find_descriptor

OWN = """
from graindex import Descriptor, Vector
DESCRIPTOR = Descriptor({name!r}, lambda picture: picture.rgb.mean(axis=(0, 1)), Vector(3))
"""

each_baseline = pytest.mark.parametrize("name", ["lbp", "glcm"])


def test_a_bright_and_a_dark_spot_have_the_extreme_codes():
    pixels = np.full((9, 20), 0.5)
    pixels[4, 4], pixels[4, 15] = 1, 0
    for radius in lbp.RADII:
        codes = lbp.lbp_codes(load(pixels), radius)
        assert (codes[4, 4], codes[4, 15]) == (0, 8 * radius)


def test_the_statistics_of_stripes_are_those_worked_out_by_hand():
    """At distance 1, three of four angles cross the stripes, whose grey levels are 0 and 8."""
    stripes = np.tile([0.2, 0.8], (16, 8))
    means, ranges = glcm.haralick_statistics(load(stripes))[..., 0]
    assert means[0] == pytest.approx(0.75 * 8**2 / 42.5)
    assert (means[4], ranges[4]) == pytest.approx((-0.5, 2))


def test_pixels_outside_the_mask_do_not_reach_the_statistics():
    pixels = np.random.default_rng(0).random((40, 60))
    masked = load(pixels, mask=np.broadcast_to(np.arange(60) < 30, (40, 60)))
    np.testing.assert_allclose(*map(glcm.haralick_statistics, (masked, load(pixels[:, :30]))))


@each_baseline
def test_it_searches_classifies_and_is_evaluated(name, textures, tmp_path):
    with Collection(tmp_path) as collection:
        assert not collection.index(textures, [name], workers=1).left_out
        query = material_view("denim", seed=30, side=160)
        assert collection.search(query, by=name)[0].label == "denim"
        assert collection.classify(query, by=name).label == "denim"
    [retrieval] = evaluate_folder(textures, by=name, workers=1).retrieval
    assert retrieval.mean_ap > 0.5  # Chance is about 0.2.


@pytest.mark.parametrize("shape", [(50, 70), (5, 3), (1, 1)])
def test_the_statistics_are_those_of_scikit_image(shape):
    picture = load(material_view("cork", side=96)[: shape[0], : shape[1]])
    levels, angles = glcm._levels(picture), np.arange(4) * np.pi / 4
    expected = graycomatrix(levels, glcm.DISTANCES, angles, glcm.LEVELS, symmetric=True)
    for name, values in glcm.matrix_statistics(glcm.cooccurrences(levels, levels)).items():
        np.testing.assert_allclose(values, graycoprops(expected, name), atol=1e-12)


def test_without_scikit_image_lbp_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.feature", None)
    with pytest.raises(GraindexError, match=r"^skimage.* `pip install 'graindex\[baselines\]'`$"):
        find_descriptor("lbp").prepare()


@each_baseline
def test_a_users_file_keeps_the_name(name, textures, tmp_path):
    (file := tmp_path / f"{name}.py").write_text(OWN.format(name=name))
    with Collection(tmp_path / "collection") as collection:
        collection.index(textures / "knit", [file], workers=1)
        collection.index(workers=1)
        assert collection.describe(textures / "brick/0.png")[name].shape == (3,)
        assert len(collection.search(textures / "brick/0.png", by=name)) == 8


@each_baseline
def test_a_users_entry_point_keeps_the_name(name, tmp_path, monkeypatch):
    (tmp_path / f"own_{name}.py").write_text(OWN.format(name=name))
    (package := tmp_path / "own-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: own\nVersion: 1\n")
    entry = f"[graindex.descriptors]\n{name} = own_{name}:DESCRIPTOR\n"
    (package / "entry_points.txt").write_text(entry)
    monkeypatch.syspath_prepend(tmp_path)
    assert find_descriptor(name).form.length == 3
