"""Product shots: whether a ground around a real tile decides what it matches."""

import io
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import Bench, table
from benchmarks.inputs import collection_of, made
from benchmarks.retrieval_sets import Question, shop
from graindex import Collection
from graindex.core.threads import in_threads
from graindex.data.product_shots import SHOTS, Shot
from graindex.indexer.loader import probe

_NEIGHBOURS = 4


def quality(bench: Bench, every: int = 2) -> str:
    protocol = shop(bench)
    questions = protocol.questions[::every]

    def first_is_right(shot: Shot | None, *, boxed: bool) -> float:
        def ask(question: Question) -> bool:
            image = _shot_of(question.path, shot) if shot else question.path.read_bytes()
            side = round(min(probe(question.path)[:2]) / shot.share) if shot else 0
            [best] = protocol.library.search(image, 1, box=(0, 0, side, side) if boxed else None)
            return bool(question.is_right[protocol.places([best.entry.image_id])[0]])

        return 100 * float(np.mean(in_threads(ask, questions)))

    rows: list[tuple[object, ...]] = [("as it is", "", first_is_right(None, boxed=False))]
    for name, shot in SHOTS.items():
        rows.append((name, first_is_right(shot, boxed=True), first_is_right(shot, boxed=False)))
    header = ("First is right, %", "With the ground in view", "**Graindex**")
    mixed = _mixed_catalogue(bench, [entry.path for entry in protocol.entries])
    return (
        f"{table(header, rows)}\n\nIn a catalogue of the faces on these {len(SHOTS)} grounds in "
        f"turn, {_same_ground(mixed):.0%} of a product's {_NEIGHBOURS} nearest others share its "
        f"ground. By chance {_by_chance(mixed):.0%} would."
    )


def _shot_of(path: Path, shot: Shot) -> bytes:
    pixels = shot.of(np.asarray(Image.open(path).convert("RGB")))
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG" if shot.ground is None else "JPEG", quality=80)
    return file.getvalue()


def _mixed_catalogue(bench: Bench, faces: list[Path]) -> Collection:
    """Each face on one of the grounds, which is its label."""

    def make(folder: Path) -> None:
        for face, (name, shot) in zip(faces, cycle(SHOTS.items())):
            (folder / name).mkdir(exist_ok=True)
            suffix = ".png" if shot.ground is None else ".jpg"
            (folder / name / face.name).with_suffix(suffix).write_bytes(_shot_of(face, shot))

    return collection_of(made(bench.work / "shop-shots", make), bench.work / "shots")


def _same_ground(library: Collection) -> float:
    shared = [
        match.label == entry.label
        for entry in library.entries()
        for match in library.search(entry, _NEIGHBOURS + 1)[1:]
    ]
    return float(np.mean(shared))


def _by_chance(library: Collection) -> float:
    counts = np.unique([entry.label for entry in library.entries()], return_counts=True)[1]
    return float((counts * (counts - 1)).sum() / (counts.sum() * (counts.sum() - 1)))
