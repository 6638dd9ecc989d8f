"""However a collection came about, it agrees with one indexed at once."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from graindex.indexer.catalogue.labels.explicit import set_labels
from graindex.indexer.catalogue.reader import Catalogue

PLAIN = [
    folder + name for folder in ("", "oak/", "pine/", "oak/old/") for name in ("a.png", "b.png")
]
MAPS = [
    f"oak/M_{size}/M_{size}_{role}.png" for size in ("1K", "2K") for role in ("Color", "Normal")
]


class Library(RuleBasedStateMachine):
    """Files change on disk, sometimes several between runs. The model is path -> explicit label."""

    def __init__(self, shelf):
        super().__init__()
        self.shelf, self.explicit, self.touched = shelf, {}, set()
        shelf.add("keeps the root online.png", *PLAIN[2:5], *MAPS[:2])
        shelf.index()

    def present(self, names=PLAIN):
        return [name for name in names if (self.shelf.root / name).exists()]

    def touch(self, *names):
        """Two changes to a labelled path between runs can look like another, so index between."""
        if self.touched.intersection(names):
            self.index()
        self.touched.update(names)

    @rule(name=st.sampled_from(PLAIN + MAPS))
    def add_or_change(self, name):
        self.touch(name)
        self.shelf.add(name)

    @rule(name=st.sampled_from(MAPS))
    def break_map(self, name):
        self.shelf.add(name).write_bytes(b"broken")

    @precondition(lambda self: 0 < len(self.present()) < len(PLAIN))
    @rule(data=st.data(), keep=st.booleans())
    def move_or_copy(self, data, keep):
        old = data.draw(st.sampled_from(self.present()))
        new = data.draw(st.sampled_from(sorted({*PLAIN} - {*self.present()})))
        self.touch(old, new)
        if keep and old in self.explicit:
            return  # which of two copies a label should follow is a guess: see test_labels
        (self.shelf.root / new).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.shelf.root / old, self.shelf.root / new)
        if not keep:
            (self.shelf.root / old).unlink()
            if old in self.explicit:
                self.explicit[new] = self.explicit.pop(old)

    @precondition(lambda self: self.present(PLAIN + MAPS))
    @rule(data=st.data())
    def delete(self, data):
        name = data.draw(st.sampled_from(self.present(PLAIN + MAPS)))
        self.touch(name)
        (self.shelf.root / name).unlink()
        self.explicit.pop(name, None)

    @precondition(lambda self: self.present())
    @rule(data=st.data(), label=st.sampled_from(["x", "y", None]))
    def relabel(self, data, label):
        name = data.draw(st.sampled_from(self.present()))
        self.touch(name)
        self.shelf.add(name)  # content of its own, with no copy about
        self.index()
        set_labels(self.shelf.catalogue, [self.shelf.root / name], label)
        self.explicit.pop(name, None)
        self.explicit |= {name: label} if label else {}

    @rule()
    def reopen(self):
        self.shelf.catalogue.close()
        self.shelf.catalogue = Catalogue(self.shelf.catalogue.folder)

    @rule()
    def index(self):
        self.shelf.index()
        self.touched.clear()

    def teardown(self):
        self.index()
        fresh = self.shelf.fresh()
        assert self.shelf.values() == fresh.values()
        assert self.shelf.labels() == fresh.labels() | self.explicit
        maps = [[entry.maps for entry in one.catalogue.entries()] for one in (self.shelf, fresh)]
        assert maps[0] == maps[1]
        for one in (self.shelf, fresh):
            one.catalogue.close()


def test_any_history_agrees_with_a_fresh_index(shelf):
    run_state_machine_as_test(
        lambda: Library(type(shelf)(Path(tempfile.mkdtemp(dir=shelf.base)))),
        settings=settings(
            max_examples=12,
            stateful_step_count=14,
            deadline=None,
            derandomize=True,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_a_killed_run_is_finished_by_the_next(shelf):
    script = Path(__file__).parents[2] / "benchmarks/kills.py"
    command = [sys.executable, script, "--kills", "3", "--descriptors", shelf.cheap]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "3 kills, 0 failures" in result.stdout
