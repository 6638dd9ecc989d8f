"""Pictorial structures: exact inference, learnt links, and generated figures with known parts."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.stats import vonmises

from graindex import GraindexError, learn_regions, load_model
from graindex.analysis.parts.inference import Spring, best_layout
from graindex.analysis.parts.learning import learn_structure
from graindex.analysis.parts.links import fit_von_mises
from graindex.ui.cli import main

GROUND, HAT, TOP, LEG, SHOES = NUMBERS = [1, 2, 3, 4, 5]
COLOURS = np.array(
    [(0,) * 3, (130,) * 3, (220, 40, 40), (40, 180, 60), (40, 60, 220), (240, 220, 30)]
)
SAVED = Path(__file__).with_name("regions-parts-2.npz")


def figure(swing=0.0, *, at=(64, 48), size=1.0, turn=0.0, shape=(144, 128), without=()):
    """The label map of a hat, a top, a leg that swings from the hip, and two shoes at its end."""
    labels, down = np.ones(shape, np.uint8), 1j * np.exp(-1j * np.radians(turn))
    top, leg = complex(*at), down * np.exp(-1j * np.radians(swing))
    hip = top + 16 * size * down
    for label, centre, axis, length, width in [
        (HAT, top - 25 * size * down, down, 12, 14),
        (TOP, top, down, 32, 28),
        (LEG, hip + 22 * size * leg, leg, 44, 12),
        *((SHOES, hip + size * (52 * leg + side * down), down, 10, 10) for side in (8j, -8j)),
    ]:
        corners = (
            centre
            + size
            * axis
            * (np.array([-1, 1, 1, -1]) * length + np.array([-1j, -1j, 1j, 1j]) * width)
            / 2
        )
        if label not in without:
            cv2.fillConvexPoly(labels, np.rint([corners.real, corners.imag]).T.astype("i4"), label)
    return labels


def photograph(labels):
    noise = np.random.default_rng(0).normal(0, 12, (*labels.shape, 3))
    return (COLOURS[labels] + noise).clip(0, 255).astype(np.uint8)


MAPS = [
    figure(-40, at=(72, 44)),
    figure(-20, size=0.9, without=[HAT]),
    figure(0, at=(120, 100), size=2, shape=(288, 256)),
    figure(20, size=1.1, turn=-8),
    figure(40, at=(50, 50), without=[SHOES]),
    figure(10, turn=8),
]


@pytest.fixture(scope="module")
def structure():
    return learn_structure(MAPS, NUMBERS)


@pytest.fixture(scope="module")
def model():
    return learn_regions(list(map(photograph, MAPS)), MAPS, method="parts", network=False)


def found_in(structure, labels):
    planes = np.float32([labels == label for label in structure.labels])
    return {part.label: part for part in structure.find(planes, labels.shape[::-1]).parts}


def centred(parts, truth):
    """The labels of the parts, all of which must have their centres in their true regions."""
    assert [truth[int(one.y), int(one.x)] for one in parts] == [one.label for one in parts]
    return [one.label for one in parts]


@pytest.mark.parametrize("seed", range(24))
def test_the_layout_is_the_best_that_brute_force_finds(seed):
    rng, shape = np.random.default_rng(seed), (2, 2, 2, 4) if seed % 3 else (1, 1, 5, 6)
    costs = np.minimum(rng.normal(seed % 4 - 1, 2, (4, *shape)), 0).astype(np.float32)
    springs = [
        Spring(
            int(rng.integers(child)),
            child,
            rng.normal(0, 2, (*shape[:2], 2)),
            rng.integers(-2, 3, (*shape[:2], 2)),
            rng.uniform(0.05, 2, 2),
            *(rng.random((side, side)) for side in shape[:2]),
        )
        for child in (1, 2, 3)
    ]
    angle, stretch, *cell = np.indices(shape).reshape(4, -1)
    tables = []
    for one in springs:
        ends = (np.transpose(cell) + j[angle, stretch] for j in (one.parent_joint, one.child_joint))
        gaps = next(ends)[:, None] - next(ends)
        bending = one.turning[np.ix_(angle, angle)] + one.stretching[np.ix_(stretch, stretch)]
        tables.append(gaps**2 @ one.stiffness + bending)

    def energies(poses):
        """For the flat poses of some parts; infinite unless those are connected."""
        pairs = [
            table[poses[one.parent], poses[one.child]]
            for one, table in zip(springs, tables, strict=True)
            if {one.parent, one.child} <= set(poses)
        ]
        total = sum(costs[part].ravel()[pose] for part, pose in poses.items()) + sum(pairs)
        return total + (0 if len(pairs) == len(poses) - 1 else np.inf)

    least = min(
        energies(dict(zip(parts, np.ix_(*[range(len(angle))] * count), strict=True))).min()
        for count in range(1, 5)
        for parts in itertools.combinations(range(4), count)
    )
    energy, poses = best_layout(list(costs), springs)
    flat = {part: np.ravel_multi_index(pose, shape) for part, pose in poses.items()}
    assert [energy, energies(flat)] == pytest.approx([least, least], abs=1e-4)


@pytest.mark.parametrize("concentration", [0.7, 4, 30])
def test_von_mises_agrees_with_scipy(concentration):
    angles = np.random.default_rng(0).vonmises(3, concentration, 2000)
    kappa, mean, _ = vonmises.fit(angles, fscale=1)
    assert fit_von_mises(angles) == pytest.approx((mean, kappa), rel=0.07)


def test_the_tree_and_its_joint_are_those_of_the_figure(structure, model):
    assert model.links == {HAT: TOP, TOP: None, LEG: TOP, SHOES: LEG}
    [hip] = (one for one in structure.links if structure.labels[one.child] == LEG)
    assert abs(hip.child_joint) == pytest.approx(structure.sides[hip.child, 0] / 2, rel=0.3)


@pytest.mark.parametrize(("swing", "size", "at"), [(30, 1, (50, 48)), (-30, 0.6, (95, 80))])
def test_rectangles_have_the_place_angle_and_sides_of_their_parts(structure, swing, size, at):
    truth = figure(swing, at=at, size=size)
    parts = found_in(structure, truth)
    assert centred(parts.values(), truth) == [HAT, TOP, LEG, SHOES]
    leg = parts[LEG]
    assert leg.angle % 180 == pytest.approx(90 + swing, abs=10)
    assert (leg.length, leg.width) == pytest.approx((44 * size, 12 * size), rel=0.25)
    drawn = cv2.fillConvexPoly(np.zeros_like(truth), leg.corners.astype("i4"), 1) > 0
    assert (drawn & (truth == LEG)).sum() > 0.7 * (drawn | (truth == LEG)).sum()


@pytest.mark.parametrize(
    ("truth", "shown"),
    [
        (figure(without=[LEG]), [HAT, TOP, SHOES]),
        (figure()[:62], [HAT, TOP]),
        (figure()[68:], [LEG, SHOES]),
        (figure(without=NUMBERS), []),
    ],
)
def test_hidden_and_cropped_parts_are_left_out(structure, truth, shown):
    assert centred(found_in(structure, truth).values(), truth) == shown


def test_the_layout_passes_over_a_stray_hat_and_keeps_both_shoes(model):
    truth = figure(15, at=(40, 48), shape=(144, 160))
    stray = figure(at=(135, 145), shape=truth.shape, without=[TOP, LEG]) == HAT
    image = photograph(np.where(stray, HAT, truth))
    assert (replace(model, structure=None).segment(image).labels[stray] == HAT).mean() > 0.6
    found = model.segment(image)
    assert centred(found.parts, truth) == [HAT, TOP, LEG, SHOES]
    assert (found.labels[stray] == HAT).mean() < 0.05
    assert (found.labels[truth == SHOES] == SHOES).mean() > 0.8


def test_parts_are_in_the_pixels_of_a_large_image_and_never_where_it_is_transparent(model):
    truth = figure(-10).repeat(9, axis=0).repeat(9, axis=1)
    alpha = np.where(np.arange(len(truth)) < 9 * 31, 0, np.full(truth.shape[::-1], 255)).T
    found = model.segment(np.dstack([COLOURS[truth], alpha]).astype(np.uint8))
    assert centred(found.parts, truth) == [TOP, LEG, SHOES]


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (40, 2)])
def test_any_shape_of_image_is_segmented(model, shape):
    found = model.segment(photograph(np.full(shape, TOP)))
    assert found.overlay().shape[:2] == found.labels.shape == shape


def test_parts_are_learnt_from_strokes_in_one_image():
    strokes = MAPS[5] * (np.arange(144) % 6 < 2)[:, None]
    model = learn_regions(photograph(MAPS[5]), strokes, method="parts", network=False)
    truth = figure(at=(50, 52))
    assert centred(model.segment(photograph(truth)).parts, truth) == [HAT, TOP, LEG, SHOES]


def test_parts_that_no_example_shows_together_are_still_found():
    maps = [figure(without=[TOP, LEG, one]) for one in (HAT, SHOES)]
    structure = learn_structure([np.searchsorted([1, 2, 5], one) + 1 for one in maps], [1, 2, 5])
    assert centred(found_in(structure, figure()).values(), figure()) == [HAT, SHOES]


def test_cut_outs_have_no_ground_and_ground_alone_is_refused():
    assert learn_structure([one - 1 for one in MAPS], NUMBERS[1:]).labels == NUMBERS[1:]
    with pytest.raises(GraindexError, match="only ground"):
        learn_structure([figure(without=NUMBERS)], NUMBERS)


def test_a_saved_model_finds_the_same_and_an_earlier_one_opens(model, tmp_path):
    image = photograph(figure(25))
    model.save(tmp_path / "parts.npz")
    assert load_model(tmp_path / "parts.npz").segment(image).parts == model.segment(image).parts
    assert centred(load_model(SAVED).segment(image).parts, figure(25)) == [TOP, LEG]
    arrays = dict(np.load(SAVED))
    np.savez(tmp_path / "bad.npz", **arrays | {"link_child": [9]})
    with pytest.raises(GraindexError, match="is damaged"):
        load_model(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"method": "limbs"}, "pixels or parts"), ({"method": "parts", "scale": 8}, "give no scale")],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(GraindexError, match=message):
        learn_regions(photograph(MAPS[0]), MAPS[0], **options)


def test_the_commands_learn_print_and_draw_parts(tmp_path, monkeypatch, capsys):
    def run(line):
        with pytest.raises(SystemExit, match="0"):
            main(line.split())
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    Image.fromarray(photograph(MAPS[5])).save("a.png")
    Image.fromarray(MAPS[5]).save("truth.png")
    tree = run("learn regions a.png truth.png -o m.npz --method parts --no-network")
    assert [tree.count(word) for word in ("ground", "root", "joined to")] == [1, 1, 3]
    command = "segment a.png --model m.npz -o found.png --overlay drawn.png"
    assert run(command).splitlines()[-5].split() == ["part", "x", "y", "length", "width", "angle"]
    top = json.loads(run(f"{command} --json"))["parts"][1]
    assert (top["label"], top["x"], top["y"]) == pytest.approx((TOP, 64, 48), rel=0.1)
    drawn = np.asarray(Image.open("drawn.png"))
    assert np.ptp(drawn[*np.int32(top["corners"][0][::-1])]) > 180  # Bolder than any tint.
