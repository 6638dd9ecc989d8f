"""A user's facets, tiles, dense features and drawing are used, and mistakes in them are named."""

import copy

import numpy as np
import pytest
from PIL import Image

from graindex import Collection, Explanation, GraindexError, load
from graindex.indexer.descriptors.base.registry import find_descriptor
from graindex.indexer.descriptors.base.tiles import tile_descriptors

HEADER = """
import cv2
import numpy as np
from graindex import *

def colours(picture, grid=(14, 14)):
    return cv2.resize(picture.rgb, grid[::-1], interpolation=cv2.INTER_AREA)

def mean_colour(picture):
    return picture.rgb.mean(axis=(0, 1))

def unit(embeddings, sizes):
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)

def channel(index):
    return lambda embeddings, sizes: embeddings[:, [index]]

TILES = Descriptor("mine-tiles", colours, Vector(3))
"""
TILED = "facets=[Facet('hue', unit, 50)], tiles=TILES"
RED, GREEN, GREY = (200, 40, 40), (40, 200, 40), (120, 120, 120)


@pytest.fixture
def declare(tmp_path):
    """Writes `mine.py`, a descriptor of the mean colour with these further arguments."""

    def write(arguments):
        file = tmp_path / "mine.py"
        file.write_text(
            f"{HEADER}\nDESCRIPTOR = Descriptor('mine', mean_colour, Vector(3), {arguments})"
        )
        return str(file)

    return write


@pytest.fixture
def collection(tmp_path):
    with Collection(tmp_path / "collection") as opened:
        yield opened


def painted(colour, side=64, seed=0):
    """One colour under grey noise, which tells no other descriptor anything."""
    noise = np.random.default_rng(seed).integers(-20, 21, (side, side, 1))
    return (colour + noise).clip(0, 255).astype(np.uint8)


def saved(folder, images):
    folder.mkdir(exist_ok=True)
    for name, pixels in images.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    return folder


def with_red_corner(side):
    """Green, but for the ninth at the top right, which is red. Some small images are redder."""
    host = painted(GREEN, side)
    host[: side // 3, -side // 3 :] = painted(RED, side // 3)
    others = [GREY, (170, 90, 60), (160, 60, 110), (40, 40, 200), (40, 160, 160), (150, 150, 40)]
    return {"host": host} | {str(n): painted(one, seed=n) for n, one in enumerate(others, 1)}


def is_top_right(box, side):
    return box.x + box.width / 2 > side * 2 / 3 and box.y + box.height / 2 < side / 3


@pytest.mark.parametrize("beside", [[], ["texton"], ["texton", "learned"]], ids=str)
def test_tiles_lead_a_detail_to_its_source(declare, collection, tmp_path, beside, request):
    if "learned" in beside:
        request.getfixturevalue("learned")
    folder = saved(tmp_path / "images", with_red_corner(600))
    report = collection.index(folder, [*beside, declare(TILED)], workers=1)
    assert not report.left_out
    best = collection.search(painted(RED, 200, seed=9), colour=0)[0]
    assert best.path.stem == "host"
    assert is_top_right(best.box, 600)


@pytest.mark.parametrize(
    ("weight", "beside", "kept"),
    [
        (0.3, ["texton"], ["texton-tiles"]),
        (50, ["texton"], []),
        (0.3, ["texton", "learned"], ["learned-tiles"]),
        (50, ["texton", "learned"], ["learned-tiles"]),
    ],
)
def test_only_fallback_tiles_give_way(declare, weight, beside, kept):
    sources = [*beside, declare(TILED.replace("50", str(weight)))]
    tiled = tile_descriptors([find_descriptor(source) for source in sources])
    assert [one.name for one in tiled] == [*kept, "mine-tiles"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("facets=[Facet('texton')]", "both have a facet named 'texton'"),
        ("tiles=Descriptor('texton-tiles', colours, Vector(3))", "call their tiles 'texton-tiles'"),
    ],
)
def test_a_clash_of_names_is_cured_by_an_edit(declare, collection, tmp_path, arguments, complaint):
    folder = saved(tmp_path / "images", {"red": painted(RED)})
    with pytest.raises(GraindexError, match=complaint):
        collection.index(folder, ["texton", declare(arguments)], workers=1)
    collection.index(folder, ["texton", declare("")], workers=1)
    assert collection.search(painted(RED))[0].contributions.keys() == {"texton", "mine"}


def test_without_tiles_the_detail_is_lost(declare, collection, tmp_path):
    folder = saved(tmp_path / "images", with_red_corner(600))
    collection.index(folder, [declare("facets=[Facet('hue', unit, 50)]")], workers=1)
    assert collection.search(painted(RED, 200, seed=9))[0].path.stem != "host"


def test_an_edit_to_the_file_voids_its_tiles(declare, collection, tmp_path):
    folder = saved(tmp_path / "images", with_red_corner(600))
    swapped = "Descriptor('mine-tiles', lambda cell: colours(cell)[..., [1, 0, 2]], Vector(3))"
    for arguments in TILED.replace("TILES", swapped), TILED:
        collection.index(folder, [declare(arguments)], workers=1)
    assert is_top_right(collection.search(painted(RED, 200, seed=9))[0].box, 600)


@pytest.mark.parametrize(("red", "blue", "first"), [(9, 0.1, "same red"), (0.1, 9, "same blue")])
def test_the_weights_of_facets_decide_the_ranking(declare, collection, tmp_path, red, blue, first):
    colours = {"same red": (200, 90, 40), "same blue": (40, 90, 200), "neither": (40, 90, 40)}
    folder = saved(tmp_path / "images", {name: painted(one) for name, one in colours.items()})
    facets = f"facets=[Facet('red', channel(0), {red}), Facet('blue', channel(2), {blue})]"
    collection.index(folder, [declare(facets)], workers=1)
    assert collection.search(painted((200, 90, 200)))[0].path.stem == first


@pytest.mark.parametrize("beside", [[], ["texton"]], ids=str)
def test_find_uses_dense_features(declare, collection, tmp_path, beside):
    folder = saved(tmp_path / "images", with_red_corner(240))
    dense = "facets=[Facet('hue', unit, 50)], dense=DenseFeatures(colours, 'hue')"
    collection.index(folder, [*beside, declare(dense)], workers=1)
    best = collection.find(painted(RED, seed=9))[0]
    assert best.path.stem == "host"
    assert is_top_right(best.box, 240)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("facets=Facet('a')", "facets must be a list"),
        ("facets=['a']", "facets must be a list"),
        ("facets=[Facet('a'), Facet('a')]", "the same name"),
        ("facets=[Facet('a', 0.5)]", "read must be a function"),
        ("facets=[Facet('a', weight=-1)]", "not negative"),
        ("facets=[Facet('a', aspect='color')]", "one of pattern, colour"),
        ("facets=[Facet('a', aspect='colour')], tiles=TILES", "tiles need a pattern facet"),
        ("tiles=colours", "tiles must be a graindex.Descriptor"),
        ("tiles=Descriptor('mine', colours, Vector(3))", "a name of their own"),
        ("tiles=Descriptor('t', colours, Vector(4))", "the same form"),
        ("tiles=Descriptor('t', colours, Signatures((3,)))", "signatures"),
        ("dense=colours", "dense must be a graindex.DenseFeatures"),
        ("dense=DenseFeatures(colours, 'other')", "no pattern facet named 'other'"),
        ("explainer=colours", "explainer must be a graindex.Explainer"),
    ],
)
def test_a_bad_declaration_is_refused(declare, collection, tmp_path, arguments, complaint):
    with pytest.raises(GraindexError, match=rf"mine\.py: .*{complaint}"):
        collection.index(saved(tmp_path / "images", {}), [declare(arguments)], workers=1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("facets=[Facet('a', lambda e: e)]", "facet 'a': TypeError"),
        ("facets=[Facet('a', lambda e, _: e[:, 0])]", "facet 'a': read gave shape (2,)"),
        ("facets=[Facet('a', lambda e, _: e * np.nan)]", "not finite"),
        ("tiles=Descriptor('t', mean_colour, Vector(3))", "tiles of mine: compute gave shape (3,)"),
        ("tiles=Descriptor('t', lambda p: colours(p, (5, 5)), Vector(3))", "with an even side"),
        (
            "facets=[Facet('a', channel(0))], "
            "tiles=Descriptor('t', colours, Vector(3), facets=[Facet('a')])",
            "facet 'a' has length 3, but 1 for an image",
        ),
        (
            "facets=[Facet('a')], dense=DenseFeatures(lambda p, grid: colours(p), 'a')",
            "dense features of mine: compute gave shape (14, 14, 3)",
        ),
        (
            "facets=[Facet('a', channel(0))], dense=DenseFeatures(colours, 'a')",
            "normalise gave shape (3,), not (1,)",
        ),
    ],
)
def test_a_function_that_breaks_its_declaration_is_left_out(
    declare, collection, tmp_path, arguments, complaint
):
    folder, file = saved(tmp_path / "images", {"red": painted(RED)}), declare(arguments)
    assert complaint in collection.index(folder, ["colour", file], workers=1).left_out[file]
    assert list(collection.metrics) == ["colour"]


def test_a_collection_gives_its_descriptors_titles_and_drawings(declare, collection, tmp_path):
    draw = "lambda a, b: Drawing('RGB', [[Bars(mean_colour(a), mean_colour(b))]])"
    file = declare(f"title='Mine', explainer=Explainer({draw}, {{'mean': mean_colour}})")
    collection.index(saved(tmp_path / "images", {"red": painted(RED)}), [file], workers=1)
    [mine] = collection.descriptors.values()
    explanation = copy.copy(Explanation.of(load(painted(RED)), load(painted(GREEN)), [mine]))
    [[bars]] = explanation.drawing("mine").rows
    assert (mine.title, bars.query.argmax(), bars.result.argmax()) == ("Mine", 0, 1)
    np.testing.assert_array_equal(explanation.result.mean, bars.result)
    assert not hasattr(explanation.result, "texton_map")


@pytest.mark.parametrize(
    ("result", "complaint"),
    [("1 / 0", "ZeroDivision"), ("None", "not a graindex"), ("Drawing('', [[a]])", "of panels")],
)
def test_a_drawing_that_fails_is_named(declare, result, complaint):
    mine = find_descriptor(declare(f"explainer=Explainer(lambda a, b: {result})"))
    with pytest.raises(GraindexError, match=f"the drawing of mine: .*{complaint}"):
        Explanation.of(load(painted(RED)), load(painted(RED)), [mine]).drawing("mine")


def test_a_facet_whose_name_is_taken_is_refused_before_it_is_recorded(own_library, tmp_path):
    (mine := tmp_path / "mine.py").write_text(
        "from graindex import Descriptor, Facet, Vector\n"
        "DESCRIPTOR = Descriptor('mine', lambda p: p.size[0], Vector(1), facets=[Facet('spin')])"
    )
    with pytest.raises(GraindexError, match="both have a facet named 'spin'"):
        own_library.index(descriptors=str(mine))
    assert own_library.index().described == 0
    assert "mine" not in own_library.descriptors
