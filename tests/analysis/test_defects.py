"""Learning from good samples, and inspecting images for defects."""

import json
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance
from sklearn.metrics import roc_auc_score

import graindex
from graindex import GraindexError, learn_defects, load_model
from graindex.analysis.defects import bank, learning, own_texture, samples, surface
from graindex.analysis.defects.scoring import threshold_for
from graindex.analysis.defects.views import filter_responses
from graindex.analysis.grid import Cutting
from graindex.core.text import read_csv
from graindex.data.demo import material_view
from graindex.ui.cli import main

FLAW = (170, 90)


def cloth(seed, width=280, height=168):
    """A twill with uneven threads."""
    random, (y, x) = np.random.default_rng(seed), np.mgrid[:height, :width]
    weave = np.sin((x + 0.6 * y) * 1.1 + random.uniform(0, 6))
    noise = random.standard_normal((height + 8, width + 8))
    unevenness = cv2.GaussianBlur(noise, (0, 0), 1)[4:-4, 4:-4]  # A blur's own rim is rougher.
    return (120 + 22 * weave + 25 * unevenness).astype(np.uint8)


def stained(pixels, centre=FLAW, radius=6):
    spot = cv2.circle(np.zeros(pixels.shape), centre, radius, 1, -1)
    return (pixels * (1 - 0.5 * spot)).astype(np.uint8)


def is_at(found, centre=FLAW, within=14):
    return found.defective and np.hypot(*np.subtract(found.peak, centre)) <= within


@pytest.fixture(scope="module")
def by_filters():
    return learn_defects(map(cloth, range(6)), features="filters")


@pytest.fixture(scope="module")
def by_network(learned):
    return learn_defects(map(cloth, range(6)))


@pytest.fixture(params=["by_network", "by_filters", "own texture"])
def inspect(request):
    if request.param == "own texture":
        return graindex.inspect
    return request.getfixturevalue(request.param).inspect


def test_a_stain_is_found_and_good_cloth_passes(inspect):
    good, found = inspect(cloth(10)), inspect(stained(cloth(10)))
    assert (good.defective, good.regions) == (False, [])
    assert is_at(found)
    [(box, area, score)] = found.regions
    assert box.x < FLAW[0] < box.x + box.width < box.x + 90
    assert box.y < FLAW[1] < box.y + box.height < box.y + 90
    assert (100 < area <= box.width * box.height, score) == (True, found.score)
    assert found.heat.shape == (168, 280)
    assert found.heat[found.peak[::-1]] == pytest.approx(found.score, rel=0.05)
    assert found.overlay()[box.y, box.x].tolist() == [255, 32, 32]


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels: 0.5 * pixels,
        lambda pixels: pixels * np.linspace(0.8, 1.2, 280),
        lambda pixels: np.pad(pixels, ((0, 20), (0, 20)), constant_values=5),
        lambda pixels: np.hstack([pixels, np.tile(np.arange(45) % 9 * 25, (168, 1))]),
    ],
    ids=["dim", "uneven", "border", "selvedge"],
)
def test_light_and_margins_are_no_defects_and_hide_none(inspect, change):
    changed = inspect(change(cloth(13)).astype(np.uint8))
    assert not changed.defective
    assert np.median(changed.cells) < np.median(inspect(cloth(13)).cells) + 0.2
    assert is_at(inspect(change(stained(cloth(13))).astype(np.uint8)))


def test_positions_count_from_the_image_and_not_from_its_margin(inspect):
    found = inspect(np.pad(stained(cloth(11)), ((33, 0), (60, 0)), constant_values=255))
    assert is_at(found, (FLAW[0] + 60, FLAW[1] + 33))
    assert not found.heat[:, :60].any()


def banded(pixels, share, level=0):
    """The image with a plain band in place of a share of it, on the left."""
    return np.where(np.arange(pixels.shape[1]) < share * pixels.shape[1], np.uint8(level), pixels)


@pytest.mark.parametrize("level", [0, 255])
def test_a_band_over_much_of_an_image_is_a_defect(inspect, level):
    for pixels in (banded(cloth(10), 0.42, level), banded(cloth(10).T, 0.42, level).T[::-1]):
        found = inspect(pixels)
        assert (found.defective, found.box) == (True, (0, 0, 280, 168))
        assert found.regions[0].area > 0.3 * pixels.size


def test_the_good_samples_say_how_much_margin_is_normal(by_filters, tmp_path):
    assert by_filters.inspect(banded(cloth(10), 0.2)).defective
    good = [banded(cloth(seed), 0.4) for seed in range(6)]
    learn_defects(good, features="filters").save(tmp_path / "m.npz")
    model = load_model(tmp_path / "m.npz")
    assert not model.inspect(banded(cloth(10), 0.42)).defective
    assert model.inspect(banded(cloth(10).T, 0.42).T).defective


def test_a_straight_border_hides_no_defect_beside_it():
    found = graindex.inspect(np.pad(stained(cloth(11), (140, 12)), 20, constant_values=8))
    assert found.box == (22, 22, 276, 164)
    assert is_at(found, (160, 32))


def test_without_a_model_an_uneven_texture_passes_and_a_blot_on_it_does_not():
    noise = np.random.default_rng(0).standard_normal((2, 280, 280))
    grain, roughness = (cv2.GaussianBlur(noise[n], (0, 0), sigma) for n, sigma in enumerate((1, 8)))
    uneven = (140 + 8 * grain * np.exp(0.4 * roughness / roughness.std())).astype(np.uint8)
    assert not graindex.inspect(uneven).defective
    assert is_at(graindex.inspect(stained(uneven)))


def test_without_a_model_several_stains_do_not_hide_each_other():
    pixels = cloth(10)
    for centre in (FLAW, (50, 40), (60, 130), (240, 30)):
        pixels = stained(pixels, centre)
    assert len(graindex.inspect(pixels).regions) == 4


@pytest.mark.parametrize(
    ("size", "radii", "depths"),
    [((280, 168), (6, 7), (0.5, 0.5)), ((420, 280), (3, 9), (0.2, 0.6))],
    ids=["alike", "unequal"],
)
def test_without_a_model_stains_all_over_are_defects(size, radii, depths):
    random, shade = np.random.default_rng(0), np.zeros(size[::-1])
    for centre in random.integers(size, size=(25, 2)).tolist():
        cv2.circle(shade, centre, int(random.integers(*radii)), random.uniform(*depths), -1)
    found = graindex.inspect((cloth(10, *size) * (1 - shade)).astype(np.uint8))
    assert len(found.regions) >= 8


def test_the_wrong_material_is_a_defect_only_to_a_model(by_network, by_filters):
    other = np.random.default_rng(0).integers(60, 180, (168, 280), np.uint8)
    assert by_network.inspect(other).defective
    assert by_filters.inspect(other).defective
    assert not graindex.inspect(other).defective


def test_a_stain_of_equal_brightness_is_found_by_its_colour(inspect):
    pixels = np.dstack([cloth(12)] * 3).astype(float)
    pixels[80:100, 160:180] *= (1.3, 0.88, 0.85)
    assert is_at(inspect(pixels.clip(0, 255).astype(np.uint8)), within=20)


def test_transparent_parts_are_not_inspected(by_filters):
    pixels = np.dstack([*[stained(cloth(13))] * 3, np.full((168, 280), 255, np.uint8)])
    pixels[55:125, 135:205, 3] = 0
    assert by_filters.inspect(pixels).heat[FLAW[::-1]] == 0


def test_one_image_is_enough_and_its_copies_count_once():
    model = learn_defects([cloth(0), cloth(0)], features="filters")
    assert list(model.good_scores) == ["image 1"]
    assert not model.inspect(cloth(1)).defective
    assert is_at(model.inspect(stained(cloth(1))))


def test_a_good_samples_score_is_that_of_a_model_without_it():
    images = [*map(cloth, range(5)), stained(cloth(5))]
    scores = list(learn_defects(images, features="filters").good_scores.values())
    assert scores[-1] > 2 * max(scores[:-1])


def test_features_that_are_not_kept_give_the_same_model(by_filters, monkeypatch):
    monkeypatch.setattr(learning, "_KEPT_CELLS", 500)
    again = learn_defects(map(cloth, range(6)), features="filters")
    assert again.good_scores == pytest.approx(by_filters.good_scores)


def test_many_samples_are_described_once_and_all_scored(monkeypatch):
    described = []
    monkeypatch.setattr(learning, "_ROUND_SAMPLES", 3)
    monkeypatch.setattr(
        samples, "spots", lambda *section: described.append(1) or own_texture.spots(*section)
    )
    images = [*map(cloth, range(6)), stained(cloth(6)), cloth(7)]
    scores = learn_defects(images, features="filters").good_scores
    assert (len(described), len(scores), max(scores, key=scores.get)) == (8, 8, "image 7")


def test_a_large_image_is_inspected_at_its_own_resolution_in_bounded_memory(
    by_filters, monkeypatch, tmp_path
):
    monkeypatch.setattr(surface, "_SECTIONS", Cutting(20, 2))
    monkeypatch.setattr(surface, "OVERVIEW_PIXELS", 280**2)
    peaks = []
    for height in (420, 1680):
        centre = (300, height - 100)
        Image.fromarray(stained(cloth(14, 420, height), centre)).save(tmp_path / "long.png")
        tracemalloc.start()
        found = by_filters.inspect_all(tmp_path)[tmp_path / "long.png"]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert is_at(found, centre)
    assert peaks[1] < 2 * peaks[0]


@pytest.mark.parametrize(("batch", "areas"), [(0, [6, 1]), (0.7, [6, 1]), (2, [2000])])
def test_the_grain_of_another_batch_is_not_counted_as_defects(batch, areas):
    cells = np.full((20, 100), float(batch))
    cells[::4, ::7] += 0.4
    cells[4:6, 10:13], cells[15, 80] = batch + 2, batch + 1.2
    found = graindex.Inspection("", (100, 20), graindex.Box(0, 0, 100, 20), cells, threshold=1)
    assert [one.area for one in found.regions] == areas


def test_good_samples_score_as_new_good_images_do(learned):
    """The principal axes must not have seen the sample that is scored under them."""
    pieces = [material_view("marble", seed=seed, side=112) for seed in range(16)]
    model = graindex.learn_defects(pieces[:8])
    new = np.median([model.inspect(piece).score for piece in pieces[8:]])
    assert new == pytest.approx(np.median([*model.good_scores.values()]), abs=0.15)


@pytest.mark.parametrize("count", [1, 10, 19, 200])
def test_the_threshold_keeps_to_its_rate_of_false_alarms(count):
    scores = 1 + 0.1 * np.random.default_rng(0).gumbel(size=(1500, count + 50))
    rate = np.mean([row[count:] > threshold_for(row[:count], 0.05) for row in scores])
    assert 0.04 * (count >= 19) < rate < 0.06


def test_the_bank_stays_small_and_keeps_rare_cells(monkeypatch):
    monkeypatch.setattr(bank, "BANK_CELLS", 40)
    cells = np.random.default_rng(0).standard_normal((3000, 8)).astype(np.float32)
    cells[77] += 20
    growing = bank.GrowingBank(bank.Whitening(np.zeros(8), np.eye(8)))
    for owner, part in enumerate(np.split(cells, 30)):
        growing.add(bank.Bank(part, np.full(100, owner)))
        assert len(growing.held().cells) <= 400
    kept = growing.reduce().cells
    nearest = bank.nearest_distances(cells, kept)
    assert (len(kept), nearest[77] < 0.1) == (40, True)
    assert nearest == pytest.approx(cdist(cells, kept).min(axis=1), abs=0.05)


def test_histogram_distances_are_earth_movers_distances(monkeypatch):
    picture = graindex.load(stained(cloth(0, 70, 70), (35, 35)))
    response = filter_responses(picture, (20, 20))[5]
    monkeypatch.setattr(own_texture, "filter_responses", lambda *_: [response])
    padded = np.pad(response, 2, "reflect")
    local = [padded[y : y + 8, x : x + 8].ravel() for y in range(0, 20, 4) for x in range(0, 20, 4)]
    usual = np.median(np.sort(local), axis=0)
    expected = np.array([wasserstein_distance(one, usual) for one in local])
    found = own_texture.histogram_distances(picture, (5, 5)).ravel()
    assert found / found.max() == pytest.approx(expected / expected.max(), abs=1e-5)


def test_a_saved_model_inspects_alike(by_network, tmp_path):
    by_network.with_false_alarms(0.01).save(tmp_path / "cloth.npz")
    loaded = load_model(tmp_path / "cloth.npz")
    assert (loaded.false_alarms, loaded.threshold > by_network.threshold) == (0.01, True)
    assert np.array_equal(loaded.inspect(cloth(9)).cells, by_network.inspect(cloth(9)).cells)


def test_a_model_of_format_1_still_gives_its_scores():
    """It was learnt on the filter banks from `cloth(seed, 112, 112)`, with seeds 0 to 3."""
    model = load_model(Path(__file__).with_name("defects-format-1.npz"))
    scores = [model.inspect(one).score for one in (cloth(9), stained(cloth(9)))]
    assert [model.threshold, *scores] == pytest.approx([1.181, 1.132, 6.408], rel=0.01)


def test_without_the_weights_the_filter_banks_are_used(monkeypatch, tmp_path):
    monkeypatch.setenv("GRAINDEX_CACHE", str(tmp_path / "empty"))
    monkeypatch.setenv("GRAINDEX_WEIGHTS", str(tmp_path))
    assert learn_defects(cloth(0)).features == "filters"
    with pytest.raises(GraindexError, match="dinov2-small"):
        learn_defects(cloth(0), features="network")


@pytest.mark.parametrize(
    ("good", "options", "cause"),
    [
        ([], {}, "at least one"),
        ("missing.png", {}, "missing.png: no such file"),
        (cloth(0, 20, 300), {}, "20×300 is too small"),
        (cloth(0, 28, 28), {}, "too small or too plain"),
        (cloth(0), {"false_alarms": 5}, "at most 0.5, not 5"),
        (cloth(0), {"features": "wavelets"}, "network or filters"),
    ],
)
def test_bad_input_is_refused(good, options, cause):
    with pytest.raises(GraindexError, match=cause):
        learn_defects(good, **{"features": "filters", **options})


@pytest.mark.parametrize("level", [0, 128])
def test_flat_images_are_good(level):
    flat = np.full((100, 100), level, np.uint8)
    assert not learn_defects(flat, features="filters").inspect(flat).defective
    assert not graindex.inspect(flat).defective


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder in MVTec's layout, and gives its status and output."""
    mask = np.zeros((168, 280), np.uint8)
    mask[84:97, 164:177] = 255
    files = {f"train/good/{seed}": cloth(seed) for seed in range(4)}
    files |= {f"test/good/{seed}": cloth(seed) for seed in (10, 11)}
    files |= {"test/stain/10": stained(cloth(12)), "ground_truth/stain/10_mask": mask}
    files |= {"test/unseen/1": cloth(13), "ground_truth/unseen/1_mask": mask[::-1, ::-1]}
    monkeypatch.chdir(tmp_path)
    for name, pixels in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"{name}.png")

    def run(command):
        with pytest.raises(SystemExit) as ending:
            main(command.split())
        return ending.value.code, *capsys.readouterr()

    return run


def test_the_commands_learn_and_inspect(run):
    status, out, _ = run("learn defects train -o m.npz --features filters --false-alarms 2%")
    assert (status, "4 good images" in out, load_model("m.npz").false_alarms) == (0, True, 0.02)
    Path("test/broken.png").write_text("no picture")
    status, out, err = run("inspect test --model m.npz --csv found.csv --overlays seen --json")
    assert (status, "broken.png" in err) == (1, True)
    assert [one["defective"] for one in json.loads(out)] == [False, False, True, False]
    header, *rows = (cells for _, cells in read_csv("found.csv", delimiter=","))
    broken, _, _, stain, _ = (dict(zip(header, row, strict=True)) for row in rows)
    assert broken["error"]
    assert (broken["rank"], stain["rank"]) == ("", "1")
    assert int(stain["area"]) == json.loads(out)[2]["regions"][0]["area"]
    assert len(list(Path("seen").iterdir())) == 4  # Two of the images have one name.
    assert run("inspect test/stain")[1].splitlines()[1].startswith("defective")
    assert run("inspect test/stain --false-alarms 0.1")[0] == 2


def save_pages(path, *pages):
    first, *later = map(Image.fromarray, pages)
    first.save(path, save_all=True, append_images=later)


def test_every_page_is_learnt_from_and_inspected(tmp_path):
    save_pages(tmp_path / "good.tif", *map(cloth, range(3)))
    save_pages(tmp_path / "new.tif", cloth(10), stained(cloth(11, 308)), cloth(12))
    model = learn_defects(tmp_path / "good.tif", features="filters")
    assert list(model.good_scores) == [f"{tmp_path / 'good.tif'} (page {n})" for n in range(3)]
    for found in (model.inspect(tmp_path / "new.tif"), graindex.inspect(tmp_path / "new.tif")):
        assert (is_at(found), found.page, found.overlay().shape) == (True, 1, (168, 308, 3))
        assert [one.defective for one in found.pages] == [False, True, False]


def test_the_command_gives_a_row_for_each_page_and_names_an_unreadable_one(run):
    save_pages("roll.tif", cloth(10), cloth(0, 20, 20), stained(cloth(11)))
    status, out, err = run("inspect roll.tif --csv found.csv --overlays seen")
    assert (status, "roll.tif (page 1): 20×20 is too small" in err) == (1, True)
    rows = [line.split() for line in out.splitlines()[1:]]
    assert [(row[0], row[-2]) for row in rows] == [("good", "0"), ("defective", "2")]
    _, *rows = (cells for _, cells in read_csv("found.csv", delimiter=","))
    assert [(row[1], bool(row[-1])) for row in rows] == [("0", False), ("2", False), ("", True)]
    assert Path("seen/roll-page-2-defects.jpg").exists()


def test_evaluate_reads_mvtecs_layout(run, learned):
    result = json.loads(run("evaluate . --json --report report.html")[1])
    assert (result["detected"], result["located"], result["false_alarms"]) == (0.5, 0.5, 0)
    assert [(one["what"], Path(one["path"]).name) for one in result["mistakes"]] == [
        ("missed", "1.png")
    ]
    assert "unseen/1.png" in Path("report.html").read_text()

    evaluation = graindex.evaluate_defects(".", features="filters")
    found = [trial.inspection for trial in evaluation.trials]
    assert evaluation.auroc() == roc_auc_score([0, 0, 1, 1], [one.score for one in found])
    masks = [np.asarray(Image.open(path)) > 0 for path in sorted(Path().glob("ground*/*/*"))]
    truth = np.ravel([masks[0] & False, masks[0] & False, *masks])
    expected = roc_auc_score(truth, np.ravel([one.heat for one in found]))
    assert evaluation.pixel_auroc == pytest.approx(expected, abs=0.005)
    assert run("evaluate train --false-alarms 1%")[0] == 1
