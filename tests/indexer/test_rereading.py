"""Files that have not changed, but are read again: at another bit depth, or by a newer loader."""

import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from sqlalchemy import update

from graindex import Collection, TextureTransformer
from graindex.data.demo import material_view
from graindex.indexer.catalogue.schema import images, thumbnails
from graindex.indexer.descriptors.base.registry import find_descriptor


def flat(shelf, name, *counts):
    """A TIFF file with one page for each count."""
    (path := shelf.root / name).parent.mkdir(exist_ok=True)
    for count in counts:
        tifffile.imwrite(path, np.full((16, 16), count, np.uint16), append=True, metadata=None)
    return path


def brightness(shelf, path):
    return find_descriptor(shelf.cheap).form.decode(shelf.values()[path, 0])[0]


def test_the_depth_is_that_of_the_brightest_file_or_page_in_any_folder(shelf):
    dim = flat(shelf, "dim/a.tif", 900)
    shelf.add("photo.png")
    shelf.index()
    assert brightness(shelf, dim) == pytest.approx(900 / 1023, rel=0.01)
    flat(shelf, "stacks/a.tif", 100, 3800)
    assert shelf.index().described == 3
    assert brightness(shelf, dim) == pytest.approx(900 / 4095, rel=0.01)
    assert shelf.values() == shelf.fresh().values()

    flat(shelf, "bright/a.tif", 3000)
    assert shelf.index().described == 1
    shelf.move("stacks/a.tif", "moved/a.tif")
    assert shelf.index().described == 0
    for folder in ("bright", "moved"):
        shutil.rmtree(shelf.root / folder)
    shelf.index()
    assert (shelf.catalogue.bit_depth(), shelf.values()) == (10, shelf.fresh().values())


def test_an_offline_root_counts_and_catches_up(shelf):
    usb, away = shelf.base / "usb", shelf.base / "away"
    flat(shelf, "on usb/a.tif", 3800).parent.rename(usb)
    dim = flat(shelf, "a.tif", 900)
    shelf.index(shelf.root, usb)
    usb.rename(away)
    shelf.index(shelf.root, usb)
    assert brightness(shelf, dim) == pytest.approx(900 / 4095, rel=0.01)
    flat(shelf, "b.tif", 60000)
    shelf.index(shelf.root, usb)
    away.rename(usb)
    shelf.index(shelf.root, usb)
    assert brightness(shelf, usb / "a.tif") == pytest.approx(3800 / 65535, rel=0.01)


def test_a_retouch_keeps_its_label_and_counts_once_if_the_depth_changes_twice_in_a_run(shelf):
    counts = np.random.default_rng(0).integers(0, 900, (2048, 64), np.uint16)
    tifffile.imwrite(mine := shelf.root / "mine.tif", counts[:64])
    flat(shelf, "other.tif", 900)
    shelf.index()
    Collection(shelf.catalogue.folder).set_label(mine, "oak")

    tifffile.imwrite(mine, counts[:64] + 1)
    # Its first rows raise the depth to 16 bits, until it proves to be truncated.
    Image.fromarray(np.tile(counts * 70, 16)).save(cut := shelf.root / "cut.png")
    cut.write_bytes(cut.read_bytes()[:-2000])
    report = shelf.index()
    assert (shelf.labels()["mine.tif"], shelf.catalogue.bit_depth()) == ("oak", 10)
    assert (report.added, report.unchanged, len(report.skipped)) == (1, 1, 1)


def test_exposures_in_class_folders_are_told_apart(tmp_path):
    def expose(name, seed, peak, *, bar=False):
        counts = (material_view("cork", seed=seed, side=96)[..., 0] / 255 * peak).astype(np.uint16)
        if bar:
            counts[-4:-2, 5:25] = 65535
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, counts)
        return path

    peaks = {"dim": 950, "bright": 3800}
    known = [expose(f"ex/{k}/{n}.tif", 4 * n, peaks[k]) for k in peaks for n in range(4)]
    queries = [expose(f"new/{k}{n}.tif", 20 + 4 * n, peaks[k]) for k in peaks for n in range(3)]
    expose("new/barred.tif", 40, 3800, bar=True)
    library = Collection(tmp_path / "lab")
    library.index(tmp_path / "ex", "texton,colour", workers=1)
    assert [library.classify(one).best_guess for one in queries] == 3 * ["dim"] + 3 * ["bright"]
    assert library.entry(known[0]).load().pixels.max() <= 950 / 4095

    transformer = TextureTransformer("colour", balance=False).fit(known)
    as_file, as_array = transformer.transform([known[0], tifffile.imread(known[0])])
    assert (transformer.bit_depth_, as_file.tolist()) == (12, as_array.tolist())


def test_a_newer_loader_describes_again_only_what_it_reads_differently(shelf):
    shelf.add("same.png")
    turned = shelf.add("turned.png")
    (usb := shelf.base / "usb").mkdir()
    shutil.copy(turned, usb)
    shelf.index(shelf.root, usb)
    misread = shelf.catalogue.entry_at(turned).image_id
    with shelf.catalogue.writing() as transaction:
        transaction.execute(update(images).values(loader=1))
        transaction.execute(update(thumbnails).filter_by(image_id=misread).values(data=b"old"))
    before = shelf.values()

    usb.rename(shelf.base / "away")
    report = shelf.index(shelf.root, usb)
    assert (report.described, report.unchanged, shelf.values()) == (1, 3, before)
    assert shelf.catalogue.entry_at(usb / "turned.png").image_id == misread
    assert shelf.catalogue.entry_at(turned).image_id != misread

    (shelf.base / "away").rename(usb)
    assert shelf.index(shelf.root, usb).described == 0
    assert misread not in shelf.catalogue.image_ids()
    revision = shelf.catalogue.revision()
    shelf.index(shelf.root, usb)
    assert shelf.catalogue.revision() == revision
