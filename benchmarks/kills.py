"""Kills indexing at random moments, and checks that nothing is lost.

    python benchmarks/kills.py [--kills 100] [--descriptors texton,colour] [--seed 0]

Half the runs start from nothing, and half bring a labelled collection up to date after files were
added, changed, moved and deleted. After each `kill -9` the collection must open and be sound, the
workers must end, and the next run must describe only what is missing and end as one that was never
interrupted.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.pipeline.run import index_folders

WORKERS = 2
# Frequent commits put many more kills inside or next to one.
VICTIM = f"""
import sys
from graindex.indexer.pipeline import run as pipeline
from graindex.indexer.catalogue.reader import Catalogue
pipeline._COMMIT_SECONDS = 0.02
collection, library, *descriptors = sys.argv[1:]
print("started", flush=True)
pipeline.index_folders(Catalogue(collection), [library], descriptors=descriptors, workers={WORKERS})
print("finished", flush=True)
"""
CONTENT = """
SELECT content_hash, page, x, y, regions.width, regions.height, fingerprint, value, data
FROM images JOIN regions ON regions.image_id = images.id
JOIN descriptor_values ON region_id = regions.id JOIN descriptors ON descriptors.id = descriptor_id
JOIN thumbnails ON thumbnails.image_id = images.id
"""


def write_noise(path: Path, seed: int, size: tuple[int, int] = (96, 96)) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    grain = np.random.default_rng(seed).integers(0, 256, (48, 48, 3), np.uint8)
    Image.fromarray(grain).resize(size).save(path)


def prepare(library: Path, collection: Path, descriptors: list[str]) -> None:
    """Index and label a small library, then change it in every way."""
    for n in range(20):
        write_noise(library / f"class{n % 4}/{n}.png", n)
    write_noise(library / "Wood/Wood_1K_Color.png", 50)
    Image.new("RGB", (96, 96), (128, 128, 255)).save(library / "Wood/Wood_1K_NormalGL.png")
    catalogue = Catalogue(collection)
    index_folders(catalogue, [library], descriptors=descriptors, workers=WORKERS)
    labelled = ["class0/0.png", "class1/1.png", "class3/3.png", "Wood/Wood_1K_Color.png"]
    set_labels(catalogue, [library / name for name in labelled], "edited")
    catalogue.close()

    (library / "class0").rename(library / "renamed")
    (library / "class2/2.png").unlink()
    write_noise(library / "class1/1.png", 60)
    write_noise(library / "Wood/Wood_2K_Color.png", 50, (192, 192))
    for n, name in enumerate(["weld.png", "weld_normal.png"]):  # A material only in name.
        write_noise(library / "class1" / name, 63 + n)
    write_noise(library / "class2/large.jpg", 62, (1024, 768))
    shutil.copy(library / "class3/3.png", library / "class3/copy.png")
    (library / "class3/broken.png").write_bytes(b"no image")
    for n in range(100, 180):
        write_noise(library / f"class{1 + n % 3}/{n}.png", n)


def stored(catalogue: Catalogue) -> set[tuple[object, ...]]:
    with catalogue.reading() as connection:
        return {tuple(row) for row in connection.exec_driver_sql(CONTENT)}


def outcome(catalogue: Catalogue) -> object:
    shown = [(entry.path, entry.label, entry.maps) for entry in catalogue.entries()]
    return shown, stored(catalogue), catalogue.skipped()


def run_victim(
    arguments: list[str], seconds: float | None, *, whole_group: bool = False
) -> float | None:
    """Index in another process and kill it after `seconds`. Gives its time if it finished first."""
    with subprocess.Popen(
        [sys.executable, "-c", VICTIM, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as victim:
        victim.stdout.readline()
        start = time.monotonic()
        if seconds is None:
            victim.stdout.readline()
            return time.monotonic() - start
        time.sleep(seconds)
        (os.killpg if whole_group else os.kill)(victim.pid, signal.SIGKILL)
        # The workers share the pipe, so it closes only when the last of them has ended.
        return seconds if victim.communicate(timeout=30)[0] else None


def check(
    collection: Path, library: Path, descriptors: list[str], expected: object
) -> tuple[int, list[str]]:
    """Resume a killed run. Gives the images that had survived, and what is wrong."""
    catalogue = Catalogue(collection)
    with catalogue.reading() as connection:
        integrity = connection.exec_driver_sql("PRAGMA integrity_check").scalar()
        dangling = connection.exec_driver_sql("PRAGMA foreign_key_check").all()
    kept = {row[:2] for row in stored(catalogue)}
    report = index_folders(catalogue, [library], descriptors=descriptors, workers=WORKERS)
    missing = {row[:2] for row in stored(catalogue)} - kept
    faults = {
        "the file is damaged": integrity != "ok" or dangling,
        "finished work was done again": report.described != len(missing),
        "the result differs": outcome(catalogue) != expected,
    }
    catalogue.close()
    return len(kept), [fault for fault, found in faults.items() if found]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--descriptors", default="texton,colour")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    descriptors, chance = options.descriptors.split(","), random.Random(options.seed)

    with tempfile.TemporaryDirectory() as scratch:
        library, empty, earlier, trial = (
            Path(scratch, name) for name in ("library", "empty", "earlier", "trial")
        )
        empty.mkdir()
        prepare(library, earlier, descriptors)
        arguments = [str(trial), str(library), *descriptors]

        def reset(start: Path) -> None:
            shutil.rmtree(trial, ignore_errors=True)
            shutil.copytree(start, trial)

        expected, duration = {}, {}
        for start in (empty, earlier):
            reset(start)
            duration[start] = run_victim(arguments, None)
            catalogue = Catalogue(trial)
            expected[start] = outcome(catalogue)
            catalogue.close()

        kills = failures = 0
        while kills < options.kills:
            start = (empty, earlier)[kills % 2]
            seconds = chance.uniform(0, duration[start])
            reset(start)
            if run_victim(arguments, seconds, whole_group=chance.random() < 0.5) is not None:
                continue  # too late to count
            kept, faults = check(trial, library, descriptors, expected[start])
            kills, failures = kills + 1, failures + bool(faults)
            verdict = "; ".join(faults) or "ok"
            print(f"{kills:3} from {start.name:7} at {seconds:5.2f} s, {kept:3} kept: {verdict}")
    print(f"{kills} kills, {failures} failures")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
