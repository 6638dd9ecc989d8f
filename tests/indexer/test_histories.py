"""However a collection came about, it agrees with one indexed at once, and with `LabelModel`."""

import itertools
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from PIL import Image

from graindex.indexer.catalogue.labels.carrying import orphaned_labels
from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.reader import Catalogue
from graindex.indexer.pipeline.removal import forget_root

ROOTS = ["one", "two"]
FOLDERS = [*ROOTS, "one/oak", "one/pine", "two/oak"]
PLAIN = [f"{folder}/{name}.png" for folder in FOLDERS for name in "ab"]
MAPS = [
    f"one/oak/M_{size}/M_{size}_{role}.png" for size in ("1K", "2K") for role in ("Color", "Normal")
]


class Content(NamedTuple):
    """A version of a picture. Each picture has its own colour and grain, and a retouch is a dot."""

    picture: int
    version: int = 0

    def save(self, path):
        colour = 40 * np.array(np.unravel_index(self.picture, (6, 6, 6)))
        pixels = colour + np.random.default_rng(self.picture).integers(0, 50, (48, 48, 1))
        pixels[divmod(self.version, 48)] = 255
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(path)


@dataclass(eq=False)
class Label:
    text: str
    name: str
    content: Content
    former: frozenset = frozenset()
    is_copy: bool = False
    is_orphan: bool = False


def root_of(name):
    return name.partition("/")[0]


def shared_ending(name, other):
    pairs = zip(name.split("/")[::-1], other.split("/")[::-1], strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


class LabelModel:
    """The rule in docs/labels.md, by brute force, told the truth about every picture."""

    def __init__(self):
        self.indexed, self.known, self.labels = {}, set(), []

    def at(self, name):
        return next((one for one in self.labels if one.name == name and not one.is_orphan), None)

    def edit(self, name, text):
        if not (label := self.at(name)):
            self.labels.append(label := Label(text, name, self.indexed[name]))
        label.text, label.is_copy = text, False
        self.labels = [one for one in self.labels if one.text]

    def see(self, now):
        """Take in the files of a run, or those that `forget` leaves. Returns the new orphans."""
        arrivals = [name for name in now if now[name] != self.indexed.get(name)]
        self.indexed, departed = now, []
        for label in self.labels:
            if label.is_orphan or (content := now.get(label.name)) == label.content:
                continue
            is_version = content and content.picture == label.content.picture
            if content in label.former or (is_version and content not in self.known):
                label.former, label.content = label.former | {label.content}, content
            else:
                label.is_orphan = True
                departed.append(label)
        self.known |= set(now.values())

        def orphans(among):
            return [label for label in among if label.is_orphan]

        for label, name in self.pairs(orphans(self.labels), arrivals, self.accepts, departed):
            self.move(label, name)
        placed = [label for label in self.labels if not label.is_orphan]
        for label, name in self.pairs(placed, arrivals, self.is_twin):
            self.labels.append(replace(label, name=name, is_copy=True))
        for label, name in self.pairs(orphans(departed), now, self.accepts):
            self.move(label, name)
        return orphans(departed)

    def accepts(self, label, name):
        return not (own := self.at(name)) or own.is_copy or own.text == label.text

    def is_twin(self, label, name):
        is_elsewhere = root_of(name) != root_of(label.name)
        return is_elsewhere and shared_ending(name, label.name) and not self.at(name)

    def move(self, label, name):
        if own := self.at(name):
            self.labels.remove(own)
            label.is_copy &= own.is_copy
        label.name, label.is_orphan = name, False

    def pairs(self, labels, names, may_pair, first=()):
        def rank(pair):
            label, name = pair
            age = self.labels.index(label)
            return -shared_ending(label.name, name), label not in first, label.name, -age, name

        chosen = {}
        for label, name in sorted(itertools.product(labels, names), key=rank):
            is_free = label not in chosen and name not in chosen.values()
            if is_free and self.indexed[name] == label.content and may_pair(label, name):
                chosen[label] = name
        return chosen.items()


class Library(RuleBasedStateMachine):
    """Files in two roots change on disk, any number of times between runs."""

    def __init__(self, shelf):
        super().__init__()
        self.shelf, self.model, self.disk = shelf, LabelModel(), {}
        self.pictures, self.versions = itertools.count(), itertools.count(1)
        self.picture_of = {}  # By label: the picture on which it was set.
        shelf.add(*(f"{root}/keeps the root online.png" for root in ROOTS))
        shelf.add_maps(*MAPS[:2])
        for name in PLAIN[::2]:
            self.add_or_replace(name)
        self.index(ROOTS)
        for name in PLAIN[::2][:4]:
            self.edit(name)

    def put(self, changes):
        """Write contents by name. None deletes a file."""
        for name, content in changes.items():
            if content:
                content.save(self.shelf.root / name)
            else:
                (self.shelf.root / name).unlink(missing_ok=True)
        self.disk = {name: one for name, one in (self.disk | changes).items() if one}

    def edit(self, name):
        text = f"label {len(self.picture_of)}"
        self.picture_of[text] = self.model.indexed[name].picture
        set_labels(self.shelf.catalogue, self.shelf.root / name, text)
        self.model.edit(name, text)

    def any_file(self, data):
        return data.draw(st.sampled_from(sorted(self.disk)))

    @rule(name=st.sampled_from(PLAIN))
    def add_or_replace(self, name):
        self.put({name: Content(next(self.pictures))})

    @rule(name=st.sampled_from(MAPS), kind=st.sampled_from(["map", "photograph", "broken"]))
    def change_map(self, name, kind):
        path = self.shelf.add_maps(name) if kind == "map" else self.shelf.add(name)
        if kind == "broken":
            path.write_bytes(b"broken")

    @rule(name=st.sampled_from(PLAIN + MAPS))
    def delete(self, name):
        self.put({name: None})

    @precondition(lambda self: self.disk)
    @rule(data=st.data(), backup=st.none() | st.sampled_from(PLAIN))
    def retouch(self, data, backup):
        content = self.disk[name := self.any_file(data)]
        self.put({backup or name: content, name: content._replace(version=next(self.versions))})

    @precondition(lambda self: self.disk)
    @rule(data=st.data(), new=st.sampled_from(PLAIN), how=st.sampled_from(["copy", "move", "swap"]))
    def copy_move_or_swap(self, data, new, how):
        old = self.any_file(data)
        left = {"copy": self.disk[old], "move": None, "swap": self.disk.get(new)}[how]
        self.put({old: left, new: self.disk[old]})

    @rule(pair=st.permutations(FOLDERS), keep=st.booleans())
    def copy_or_move_folder(self, pair, keep):
        """Between the two roots, this takes `oak` along."""
        old, new = pair[:2]
        names = {name: new + name.removeprefix(old) for name in self.disk if name.startswith(old)}
        names = {name: target for name, target in names.items() if target in PLAIN}
        copies = {target: self.disk[name] for name, target in names.items()}
        self.put(copies if keep else dict.fromkeys(names) | copies)

    @precondition(lambda self: self.model.indexed)
    @rule(data=st.data(), undo=st.sampled_from([False, False, True]))
    def relabel(self, data, undo):
        name = data.draw(st.sampled_from(sorted(self.model.indexed)))
        if undo:
            set_labels(self.shelf.catalogue, self.shelf.root / name, None)
            self.model.edit(name, None)
        else:
            self.edit(name)

    @rule()
    def reopen(self):
        self.shelf.catalogue.close()
        self.shelf.catalogue = Catalogue(self.shelf.catalogue.folder)

    @rule(roots=st.sampled_from([ROOTS, ROOTS, ROOTS[:1], ROOTS[1:]]))
    def index(self, roots):
        report = self.shelf.index(*(self.shelf.root / root for root in roots), workers=1)
        scanned = {name: one for name, one in self.disk.items() if root_of(name) in roots}
        assert report.orphaned == self.listed(self.model.see(self.outside(roots) | scanned))
        self.check()

    @rule(root=st.sampled_from(ROOTS))
    def forget(self, root):
        if self.shelf.root / root in [one.path for one in self.shelf.catalogue.roots()]:
            forget_root(self.shelf.catalogue, self.shelf.root / root)
            self.model.see(self.outside([root]))
            self.model.known = {
                *self.model.indexed.values(),
                *(x.content for x in self.model.labels),
            }
            self.check()

    def outside(self, roots):
        return {name: one for name, one in self.model.indexed.items() if root_of(name) not in roots}

    def listed(self, labels):
        return sorted((self.shelf.root / label.name, label.text) for label in labels)

    def check(self):
        shown = {
            name: text for name, text in self.shelf.labels().items() if text in self.picture_of
        }
        for name, text in shown.items():
            assert self.model.indexed[name].picture == self.picture_of[text], "on another picture"
        assert shown == {one.name: one.text for one in self.model.labels if not one.is_orphan}
        orphans = [label for label in self.model.labels if label.is_orphan]
        assert orphaned_labels(self.shelf.catalogue) == self.listed(orphans)

    def teardown(self):
        self.index(ROOTS)
        fresh = self.shelf.fresh(*(self.shelf.root / root for root in ROOTS))
        assert self.shelf.values() == fresh.values()
        explicit = {label.name: label.text for label in self.model.labels if not label.is_orphan}
        assert self.shelf.labels() == fresh.labels() | explicit
        maps = [[entry.maps for entry in one.catalogue.entries()] for one in (self.shelf, fresh)]
        assert maps[0] == maps[1]
        for one in (self.shelf, fresh):
            one.catalogue.close()


def test_any_history_agrees_with_a_fresh_index_and_the_label_model(shelf):
    run_state_machine_as_test(
        lambda: Library(type(shelf)(Path(tempfile.mkdtemp(dir=shelf.base)))),
        settings=settings(
            max_examples=20,
            stateful_step_count=60,
            deadline=None,
            derandomize=True,
            database=None,
            phases=[Phase.generate],  # Shrinking would take many minutes.
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_a_killed_run_is_finished_by_the_next(shelf):
    script = Path(__file__).parents[2] / "benchmarks/kills.py"
    command = [sys.executable, script, "--kills", "3", "--descriptors", shelf.cheap]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "3 kills, 0 failures" in result.stdout
