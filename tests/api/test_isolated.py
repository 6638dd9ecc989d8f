import shutil
import tempfile
from contextlib import nullcontext
from itertools import permutations

import numpy as np
import psutil
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score, pairwise_distances

from graindex import Collection, GraindexError, evaluate_folder, load, prepare_folder
from graindex.data.demo import material_view

QUICK = {"descriptors": "spectral", "workers": 1, "splits": 1, "curve": False}
MINE = """
import numpy as np
from graindex import Descriptor, Vector

DESCRIPTOR = Descriptor(
    name="mine",
    compute=lambda picture: np.float32([picture.grey.mean(), picture.grey.std()]),
    form=Vector(2),
)
"""


@pytest.fixture
def flat(textures, tmp_path):
    """Three classes, laid out as UIUC's makers do."""
    (tmp_path / "flat").mkdir()
    for number, label in enumerate(["brick", "marble", "planks"], 1):
        for view in range(5):
            shutil.copy(textures / f"{label}/{view}.png", tmp_path / f"flat/T0{number}_0{view}.png")
    return tmp_path / "flat"


def expected_mean_ap(folder, describe):
    """Leave-one-out mAP over `flat`, by Euclidean distance between descriptions of grey pixels."""
    paths = sorted(folder.iterdir())
    distances = pairwise_distances(np.array([describe(load(path).grey) for path in paths], float))
    classes, others = np.array([path.name[:3] for path in paths]), ~np.eye(len(paths), dtype=bool)
    return np.mean(
        [
            average_precision_score(classes[rest] == own, -row[rest])
            for own, row, rest in zip(classes, distances, others, strict=True)
        ]
    )


def mean_and_deviation(grey):
    return grey.mean(), grey.std()


def test_nothing_is_left_behind(flat, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = set(tmp_path.rglob("*"))
    evaluation = evaluate_folder(flat, protocol="uiuc", train=2, **QUICK)
    assert set(tmp_path.rglob("*")) == before
    assert evaluation.class_counts == {"T01": 5, "T02": 5, "T03": 5}
    assert evaluation.roots == [flat.resolve()]
    assert "has 25 classes" in evaluation.html()


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_is_open_when_the_temporary_folder_is_deleted(flat, monkeypatch, fails):
    """Windows cannot delete an open file."""
    rmtree, still_open = shutil.rmtree, {}

    def spy(folder, **options):
        paths = [one.path for one in psutil.Process().open_files()]
        still_open[folder] = [path for path in paths if path.startswith(str(folder))]
        rmtree(folder, **options)

    monkeypatch.setattr(shutil, "rmtree", spy)
    with pytest.raises(GraindexError) if fails else nullcontext():
        evaluate_folder(flat, protocol="uiuc", train=50 if fails else 2, **QUICK)
    assert list(still_open.values()) == [[]]


def test_a_work_folder_serves_one_set_and_describes_it_once(flat, textures, tmp_path):
    work, steps = tmp_path / "work", []
    prepared = prepare_folder(flat, work, protocol="uiuc", descriptors="spectral", workers=1)
    assert prepared.info().labels == {"T01": 5, "T02": 5, "T03": 5}
    evaluate_folder(flat, work=work, progress=steps.append, **QUICK)
    assert steps
    assert "describing" not in {step.stage for step in steps}
    with pytest.raises(GraindexError, match="is in use for"):
        prepare_folder(textures, work)
    with pytest.raises(GraindexError, match="among the images"):
        prepare_folder(flat, flat / "work")


def test_a_descriptor_on_trial_is_compared_with_ours_and_no_part_of_them(flat, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    options = {"protocol": "uiuc", "classifier": [], **QUICK, "descriptors": "spectral,colour"}
    mine, default = evaluate_folder(flat, by=str(tmp_path / "mine.py"), **options).retrieval
    [alone] = evaluate_folder(flat, **options).retrieval
    assert (mine.name, default.name) == ("mine", "default")
    assert default.precision == pytest.approx(alone.precision)
    assert mine.mean_ap == pytest.approx(expected_mean_ap(flat, mean_and_deviation))


def test_the_default_keeps_its_tiles_beside_a_descriptor_on_trial(tmp_path):
    """Each large image holds its class in one corner, which only a tile finds."""
    (mine := tmp_path / "mine.py").write_text(MINE)
    for seed, (name, other) in enumerate(permutations(["brick", "knit", "marble"], 2)):
        (folder := tmp_path / "set" / name).mkdir(parents=True, exist_ok=True)
        swatch, scene = (
            material_view(name, seed=seed, side=176),
            material_view(other, seed=seed, side=528),
        )
        scene[:176, :176] = material_view(name, seed=seed + 9, side=176)
        Image.fromarray(swatch).save(folder / f"swatch-{other}.png")
        Image.fromarray(scene).save(folder / f"scene-{other}.png")
    options = {**QUICK, "classifier": [], "descriptors": "texton,colour", "work": tmp_path / "work"}
    alone, named = evaluate_folder(
        tmp_path / "set", by=["default", "texton,colour"], **options
    ).retrieval
    by = ["default", f"default,{mine}"]
    beside, joined = evaluate_folder(tmp_path / "set", by=by, **options).retrieval
    assert beside.mean_ap == pytest.approx(alone.mean_ap)
    assert beside.mean_ap != pytest.approx(named.mean_ap)
    assert joined.name == "default,mine"
    assert joined.mean_ap != pytest.approx(alone.mean_ap)


def test_an_edited_descriptor_is_computed_again(flat, tmp_path):
    mine = tmp_path / "mine.py"
    options = {"protocol": "uiuc", "classifier": [], "work": tmp_path / "work", **QUICK}
    mine.write_text(MINE)
    before = evaluate_folder(flat, by=str(mine), **options)
    mine.write_text(MINE.replace("picture.grey.mean(), picture.grey.std()", "*picture.grey[0, :2]"))
    after = evaluate_folder(flat, by=str(mine), **options)
    expected = [expected_mean_ap(flat, one) for one in (mean_and_deviation, lambda g: g[0, :2])]
    assert abs(expected[0] - expected[1]) > 0.05  # Or stale values would pass.
    assert [one.retrieval[0].mean_ap for one in (before, after)] == pytest.approx(expected)
    assert set(after.descriptors) == {"spectral", "mine"}


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [("Vector(2)", "Vector(3)", "its form"), (".std", ".sdt", "AttributeError in line 7: .*sdt")],
)
def test_a_descriptor_that_always_fails_is_refused_with_its_fault(
    flat, tmp_path, right, wrong, cause
):
    (tmp_path / "mine.py").write_text(MINE.replace(right, wrong))
    with pytest.raises(GraindexError, match=f"no image has a value of mine.*{cause}"):
        evaluate_folder(flat, by=str(tmp_path / "mine.py"), protocol="uiuc", **QUICK)


def test_someone_elses_collection_runs_no_code(flat, tmp_path, monkeypatch):
    mine, ran = tmp_path / "mine.py", tmp_path / "ran"
    mine.write_text(MINE)
    library = Collection(tmp_path / "theirs")
    library.index(flat, ["colour", str(mine)], workers=1)
    assert list(library.metrics) == ["colour", "mine"]

    monkeypatch.setattr(
        "graindex.indexer.descriptors.base.registry.user_data_path", tmp_path.joinpath
    )
    mine.write_text(f"{MINE}\nopen({str(ran)!r}, 'w').close()")
    library = Collection(tmp_path / "theirs")
    assert library.search(flat / "T01_00.png")
    assert "name it once" in library.index().left_out[str(mine)]
    assert not ran.exists()
    library.index(descriptors=[str(mine)], workers=1)
    assert "mine" in library.metrics


def test_bad_options_are_refused_before_the_folder_is_indexed(flat, tmp_path):
    with pytest.raises(GraindexError, match="splits must be"):
        evaluate_folder(flat, work=tmp_path / "work", splits=0)
    assert not (tmp_path / "work").exists()
