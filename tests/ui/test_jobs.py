"""The app's background jobs and their limits, without a browser."""

import threading

import numpy as np
import pytest

from graindex import GraindexError, Progress
from graindex.ui.app.jobs import Job, Slot, Tabs


class Endless:
    """Work that reports its progress until it is cancelled."""

    def __init__(self):
        self.began = threading.Event()

    def __call__(self, report):
        while True:
            report(Progress("working", 1, 2))
            self.began.set()
            threading.Event().wait(0.005)


def slot_of(tabs, name):
    return tabs.tab(name).slots.setdefault("work", Slot())


def test_a_result_stays_through_a_cancelled_a_failed_and_a_replaced_job():
    def failing(_):
        raise GraindexError("too small")

    tabs, release = Tabs(), threading.Event()
    slot = slot_of(tabs, "a")
    tabs.start(slot, lambda _: "first", 1).wait()
    job = tabs.start(slot, work := Endless(), 2)
    work.began.wait()
    assert job.progress == ("working", 1, 2)
    job.cancel()
    job.wait()
    (job := tabs.start(slot, failing, 3)).wait()
    assert (job.error, slot.result.value, slot.result.inputs) == ("too small", "first", 1)

    deaf = tabs.start(slot, lambda _: release.wait(), 4)
    tabs.start(slot, lambda _: "last", 5).wait()
    release.set()
    deaf.wait()
    assert (slot.result.value, slot_of(tabs, "b").result) == ("last", None)


def test_a_fault_is_logged_and_not_shown(caplog):
    (job := Job(lambda _: {}["secret"])).wait()
    assert job.error.startswith("Something went wrong")
    assert "KeyError" in caplog.text


def test_jobs_wait_for_their_turn_and_too_many_are_refused():
    tabs = Tabs(at_once=1, unfinished=2)
    first = tabs.start(slot_of(tabs, "a"), work := Endless(), 0)
    work.began.wait()
    second = tabs.start(slot_of(tabs, "b"), lambda _: "done", 0)
    with pytest.raises(GraindexError, match="busy"):
        tabs.start(slot_of(tabs, "c"), Endless(), 0)
    while not second.is_queued:
        second.wait(0.01)
    first.cancel()
    second.wait()
    assert slot_of(tabs, "b").result.value == "done"


def test_cancelled_work_that_never_reports_holds_up_no_other_and_does_not_pile_up():
    def deaf(number):
        began.append(number)
        started.release()
        return release.wait() and number

    tabs, began = Tabs(at_once=2), []
    started, release = threading.Semaphore(0), threading.Event()
    slot = slot_of(tabs, "a")
    for number in range(6):
        last = tabs.start(slot, lambda _, number=number: deaf(number), number)
        if number < 2:
            assert started.acquire(timeout=30)
    tabs.start(other := slot_of(tabs, "b"), lambda _: "done", 0).wait(30)
    last.wait(0.5)
    assert (other.result.value, last.is_queued) == ("done", False)
    release.set()
    last.wait()
    assert (began, slot.result.value) == ([0, 1, 5], 5)


def test_cancelling_all_says_whether_any_work_runs_on():
    tabs, began, release = Tabs(), threading.Event(), threading.Event()
    tabs.start(slot_of(tabs, "a"), Endless(), 0)
    tabs.start(slot_of(tabs, "b"), lambda _: began.set() or release.wait(), 0)
    began.wait()
    assert not tabs.cancel_all(0.05)
    release.set()
    assert tabs.cancel_all(30)


def test_the_tabs_used_longest_ago_lose_their_results_and_then_their_jobs():
    tabs, slots = Tabs(tabs=4, memory=2500), {}
    for name in "abcd":
        slots[name] = slot_of(tabs, name)
        tabs.tab("a")
        tabs.start(slots[name], lambda _: {"pixels": [np.zeros(800, np.uint8)]}, 0).wait()
    assert [name for name, slot in slots.items() if slot.result] == ["a", "c", "d"]
    job = tabs.start(slots["b"], Endless(), 0)
    tabs.tab("e")
    job.wait()
    assert job.is_cancelled
