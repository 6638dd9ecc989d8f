"""The public functions: what they keep, what they write and what they refuse."""

import io
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from graindex import GraindexError, blend, fill, load, synthesize, transfer
from graindex.data.demo import material_view
from graindex.indexer.decoding.saving import save_image
from graindex.indexer.loader import load_original
from graindex.synthesis.maps import roles_beside

SAMPLE = material_view("terrazzo", side=64)
HOLE = np.zeros((64, 64), bool)
HOLE[24:40, 20:44] = HOLE[:3, :5] = True
NORMALS = SAMPLE // 4 + np.uint8([96, 96, 0])
NORMALS[..., 2] = 255
KINDS = {
    "grey": SAMPLE[..., 0],
    "16 bits with alpha": np.dstack([SAMPLE, SAMPLE[::-1, :, 0]]).astype(np.uint16) * 251 + 7,
    "floats past one": SAMPLE.astype(np.float32) / 7 - 3,
    "bits": SAMPLE[..., 0] > 128,
    "flat": np.full((64, 64, 3), 9, np.uint8),
}


def colours(image):
    return set(map(tuple, np.atleast_3d(image).reshape(-1, np.atleast_3d(image).shape[2])))


@pytest.mark.parametrize("method", ["quilt", "pixels"])
@pytest.mark.parametrize("kind", KINDS)
def test_type_channels_and_known_pixels_are_kept(kind, method):
    sample = KINDS[kind]
    larger = synthesize(sample, (70, 33), method=method, copy_only=True).pixels
    assert (larger.shape, larger.dtype) == ((33, 70, *sample.shape[2:]), sample.dtype)
    assert colours(larger) <= colours(sample)
    mended = fill(sample, HOLE, extend=(5, 2, 0, 9), method=method).pixels
    assert mended.shape[:2] == (75, 69)
    np.testing.assert_array_equal(mended[2:66, 5:][~HOLE], sample[~HOLE], strict=True)


@pytest.mark.parametrize("kind", KINDS)
def test_the_pyramid_keeps_type_and_channels(kind):
    sample = KINDS[kind]
    larger = synthesize(sample, (70, 33), method="pyramid", copy_only=True).pixels
    assert (larger.shape, larger.dtype) == ((33, 70, *sample.shape[2:]), sample.dtype)
    assert colours(larger) <= colours(sample)
    blended = blend(sample, SAMPLE[:20, :20], (40, 40)).pixels
    np.testing.assert_array_equal(blended[:36], sample[:36], strict=True)


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: synthesize(SAMPLE, **options),
        lambda **options: synthesize(Image.fromarray(SAMPLE), 40, method="pixels", **options),
        lambda **options: synthesize(SAMPLE, (43, 35), method="gibbs", sweeps=1, **options),
        lambda **options: synthesize(SAMPLE, method="pyramid", **options),
        lambda **options: blend(SAMPLE, NORMALS[:30, :30], (9, 9), **options),
        lambda **options: fill(SAMPLE, extend=20, **options),
        lambda **options: transfer(HOLE, SAMPLE, **options),
    ],
)
def test_the_seed_decides_the_result_and_progress_reaches_the_end(make, short_descent):
    steps = []
    first = make(seed=1, progress=steps.append).pixels
    assert steps[-1][1] == steps[-1][2]
    assert (first == make(seed=1).pixels).all()
    assert (first != make(seed=2).pixels).any()


@pytest.mark.parametrize("method", ["quilt", "pixels"])
def test_a_lattice_is_mended_exactly_whatever_lay_in_the_hole(method):
    whole = np.tile(np.random.default_rng(0).random((8, 8), np.float32), (10, 10))
    holed = np.where(HOLE, np.float32("nan"), whole[8:-8, 8:-8])
    np.testing.assert_array_equal(fill(holed, HOLE, extend=8, method=method).pixels, whole)


@pytest.mark.parametrize("seed", range(3))
def test_scratches_and_dust_leave_no_trace_on_a_lattice(seed):
    rng = np.random.default_rng(seed)
    whole = np.tile(rng.integers(256, size=(7, 7), dtype=np.uint8), (25, 25))
    marks = np.eye(175, dtype=bool) | (rng.random(whole.shape) < 0.001)
    np.testing.assert_array_equal(fill(whole * ~marks, marks).pixels, whole)


def test_a_fill_meets_the_tone_of_its_rim():
    y, x = np.mgrid[:128, :128]
    glow = np.exp(-((x - 64) ** 2 + (y - 64) ** 2) / 600).astype(np.float32) / 4
    image = glow + np.random.default_rng(0).random((128, 128), np.float32) / 2
    hole = np.maximum(abs(x - 64), abs(y - 64)) < 12
    inner_rim = hole & ~ndimage.binary_erosion(hole, iterations=2)
    assert abs((fill(image, hole).pixels - image)[inner_rim].mean()) < glow[inner_rim].mean() / 2


def test_transfer_follows_the_picture_as_strongly_as_asked():
    picture = np.kron([[0.0, 1], [1, 0]], np.ones((48, 60)))

    def correlation(strength):
        painted = transfer(picture, material_view("terrazzo", side=96), strength=strength).pixels
        return np.corrcoef(load(painted).grey.ravel(), picture.ravel())[0, 1]

    assert correlation(0.9) > 0.4 > 0.2 > correlation(0)


def test_a_match_and_a_box_are_samples(library):
    match = library.search(library.entries()[0], 1)[0]
    part = np.asarray(Image.open(match.path))[10:70, 30:80]
    assert (synthesize(match, box=(30, 10, 50, 60)).pixels == synthesize(part).pixels).all()


@pytest.fixture
def material(tmp_path):
    save_image(tmp_path / "Oak_Color.png", SAMPLE)
    save_image(tmp_path / "Oak_NormalGL.png", NORMALS)
    save_image(
        tmp_path / "Oak_Height.exr", SAMPLE[..., 0].repeat(2, 0).repeat(2, 1) * np.float32(3)
    )
    save_image(tmp_path / "Elm_NormalGL.png", SAMPLE)
    return tmp_path / "Oak_Color.png"


@pytest.mark.parametrize("method", ["quilt", "pyramid"])
def test_every_map_of_a_material_is_cut_alike(material, method):
    paths = synthesize(material, 100, method=method, tileable=True, copy_only=True).save(
        material.with_name("big.png")
    )
    assert [path.name for path in paths] == ["big.png", "big_Height.exr", "big_NormalGL.png"]
    colour, height, normal = (load_original(path).samples for path in paths)
    assert (normal[..., :2] == colour[..., :2] // 4 + 96).all()
    assert (height[::2, 1::2] == 3.0 * colour[..., :1]).all()
    assert not synthesize(material, maps=False).maps
    kept = ~HOLE.repeat(2, 0).repeat(2, 1)
    before = load_original(material.with_name("Oak_Height.exr")).samples[..., 0]
    assert (fill(material, HOLE).maps["Height"].pixels[kept] == before[kept]).all()


@pytest.mark.parametrize(
    "name", ["Oak_Color.png", "Oak_NormalGL.png", "Oak.png", "Elm.png", "Elm_Color.png"]
)
def test_no_input_and_no_other_material_is_overwritten(material, name):
    save_image(material.with_name("Elm.png"), SAMPLE)
    before = {path: path.read_bytes() for path in material.parent.iterdir()}
    with pytest.raises(GraindexError, match="choose another name"):
        synthesize(material).save(material.with_name(name))
    assert {path: path.read_bytes() for path in material.parent.iterdir()} == before


def test_maps_are_named_as_a_set_and_replaced_only_on_request(material):
    made, target = synthesize(material), material.with_name("Big_Color.png")
    names = ["Big_Color.png", "Big_Height.exr", "Big_NormalGL.png"]
    assert [path.name for path in made.save(target)] == names
    assert len(made.save(target, overwrite=True)) == 3
    assert ZipFile(io.BytesIO(made.archive("Big"))).namelist() == names
    with pytest.raises(GraindexError, match="is one of the inputs"):
        made.save(material.with_name("Oak.png"), overwrite=True)


def test_of_several_resolutions_and_formats_each_map_is_made_once(tmp_path):
    for size, step in {"1K": 2, "2K": 1}.items():
        for name in ("diff.png", "nor_gl.jpg", "nor_gl.png", "nor_dx.png"):
            pixels = Image.fromarray(NORMALS if "nor" in name else SAMPLE).reduce(step)
            pixels.save(tmp_path / f"oak_{name.replace('.', f'_{size}.')}")
    made = synthesize(tmp_path / "oak_diff_2K.png", 80, copy_only=True)
    assert sorted(made.maps) == ["nor_dx", "nor_gl"]
    for one in made.maps.values():
        assert (one.pixels[..., :2] == made.pixels[..., :2] // 4 + 96).all()


@pytest.mark.parametrize(
    ("sources", "saved"),
    [
        ("a_diff_1k a_nor_gl_1k", "Castle_Color Castle_nor_gl"),
        ("a_diff_1k a_nor_gl_1k", "Castle_diff_4k Castle_nor_gl_4k"),
        ("a_diff_1k a_nor_gl_1k", "Castle_4K_Base_Color Castle_4K_nor_gl"),
        ("a_diff_1k a_nor_gl_1k", "rusty_metal rusty_metal_nor_gl"),
        ("a_diff_1k a_nor_gl_1k", "wall_a wall_a_nor_gl"),
        ("a_diff_1k a_nor_gl_1k", "albedo nor_gl"),
        ("a_col_2_1k a_nor_gl_1k a_col_1_1k", "Castle_col_2 Castle_nor_gl"),
        ("A_COL_VAR2_3K_METALNESS A_NRM_3K_METALNESS", "Castle_Color Castle_NRM"),
        ("OldWoodAlbedo OldWoodNormal", "CastleColor Castle_Normal"),
        ("T_Rock_D T_Rock_N", "T_Big_D T_Big_N"),
        ("a_BaseColor_ACEScg.1001 a_Normal_Raw.1001", "B_BaseColor_ACEScg.1002 B_Normal.1002"),
    ],
)
def test_saved_maps_index_again_as_one_material(tmp_path, sources, saved):
    paths = [tmp_path / f"{name}.png" for name in sources.split()]
    for path in paths:
        save_image(path, NORMALS if path == paths[1] else SAMPLE)
    expected = [tmp_path / f"new/{name}.jpg" for name in saved.split()]
    assert synthesize(paths[0]).save(expected[0]) == expected
    assert roles_beside(expected[0]) == dict(zip(expected, ["colour", "normal"], strict=True))


def test_a_photograph_that_is_named_like_a_map_is_not_cut_along(tmp_path):
    save_image(tmp_path / "weld01.png", SAMPLE)
    save_image(tmp_path / "weld01_normal.png", material_view("cork", side=64))
    assert not synthesize(tmp_path / "weld01.png").maps
    with pytest.raises(GraindexError, match="not that of one material"):
        synthesize(tmp_path)


def test_relief_guides_the_cuts_and_does_not_crack(tmp_path):
    rng = np.random.default_rng(0)
    swell = ndimage.gaussian_filter(rng.standard_normal((96, 96)), 10) * 20
    ribs = np.sin(np.arange(96) * np.pi / 6)
    height = (swell + ribs).astype(np.float32)
    save_image(tmp_path / "Wall_Color.png", np.full((96, 96, 3), 200, np.uint8))
    save_image(tmp_path / "Wall_Height.exr", height)
    made = synthesize(tmp_path / "Wall_Color.png", 192, tileable=True).maps["Height"].pixels
    assert np.abs(made - np.roll(made, 1, 0)).max() < 0.3
    assert np.abs(np.fft.rfft(made)[:, 16].mean()) > 0.7 * 96


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: synthesize(SAMPLE, block=65), "64×64, is smaller than a block of 65"),
        (lambda: synthesize(SAMPLE[:5]), "smaller than a block of 8"),
        (lambda: synthesize(SAMPLE[:9], method="pixels", window=11), "smaller than a window"),
        (lambda: synthesize(SAMPLE[:9], method="gibbs"), "sample, 64×9, is smaller"),
        (lambda: synthesize(SAMPLE, method="pixels", window=8), "must be odd"),
        (lambda: synthesize(SAMPLE, window=9), "takes block, not window"),
        (lambda: synthesize(SAMPLE, method="weave"), "unknown method"),
        (lambda: synthesize(SAMPLE, aspect=2), "is for flattening"),
        (lambda: synthesize(SAMPLE, even_light=True, copy_only=True), "cannot only copy"),
        (lambda: synthesize(SAMPLE, (0, 9)), "has no pixels"),
        (lambda: synthesize(SAMPLE, 10, tileable=True), "at least two blocks"),
        (lambda: synthesize(SAMPLE, box=(60, 0, 9, 9)), "outside 64×64"),
        (lambda: synthesize("unread.png", 8193), "past the limit"),
        (lambda: synthesize("unread.png", 1025, method="pixels"), "past the limit"),
        (lambda: synthesize("unread.png", 513, method="gibbs"), "past the limit"),
        (lambda: fill(SAMPLE), "nothing to fill"),
        (lambda: fill(SAMPLE, HOLE & False), "mask is empty"),
        (lambda: fill(SAMPLE, HOLE | True), "covers the whole image"),
        (lambda: fill(SAMPLE, HOLE[:50]), "the mask is 64×50 but the image is 64×64"),
        (lambda: fill(SAMPLE, np.indices((64, 64))[0] % 4 == 0), "no whole block"),
        (lambda: fill(SAMPLE, extend=5000), "past the limit"),
        (lambda: fill(SAMPLE, extend=-1), "none negative"),
        (lambda: transfer(SAMPLE, SAMPLE, strength=2), "from 0 to 1"),
    ],
)
def test_a_refusal_names_its_cause(call, cause):
    with pytest.raises(GraindexError, match=cause):
        call()


def test_levelling_leaves_no_stains_of_colour(tmp_path):
    def stains(pixels):
        hues = pixels[..., 0].astype(np.float32) - pixels[..., 2]
        return np.median(hues.reshape(6, 128, 6, 128), axis=(1, 3)).std()

    Image.fromarray(material_view("terrazzo", side=320)).save(path := tmp_path / "a_1K_Color.png")
    copied, levelled = (
        synthesize(path, 768, tileable=True, copy_only=only).pixels for only in (True, False)
    )
    assert (copied != levelled).any()
    assert stains(levelled) < 1.5 * stains(copied)
