"""A request does no more work for the runs that wait beside it. Work is counted, never timed."""

import itertools

from skilld.kernel import backlog
from skilld.kernel import events as e
from skilld.kernel.core import Kernel
from skilld.model import Manifest, Spend
from tests.benchmarks.waiters import CAP, LIMIT, TWO_PROVIDERS
from tests.simulation.machine import calendar
from tests.support.kernel import Stage, settings
from tests.support.work import calls_made

FEW, MANY = 10, 100
HALF = {"tokens": LIMIT // 2 + 1}


class Held:
    """Asks again for each call that is woken, as the daemon does for held replies."""

    def __init__(self, toml="", slice_size=None):
        self.kernel, self.held, self.going = Kernel(settings(toml), slice_size=slice_size), {}, []
        self.send(calendar(0))

    def admit(self, priority=None):
        return self.send(e.Admit("s", Manifest(priority))).run

    def call(self, run, **call):
        self.send(e.Pin(run, 1))
        self._ask(e.Checkpoint(run, **call))

    def send(self, event):
        effects = self.kernel.handle(event, 0)
        answer = effects[-1] if effects else None
        for effect in effects:
            if isinstance(effect, e.Woken) and effect.run in self.held:
                effects += self._ask(self.held.pop(effect.run))
        return answer

    def _ask(self, event):
        effects = self.kernel.handle(event, 0)
        if effects[-1].verdict == "wait":
            self.held[event.run] = event
        else:
            self.going.append(event.run)
        return effects


def work_of_a_charge(waiters, toml, **call):
    daemon = Held(toml)
    runs = [daemon.admit() for _ in range(waiters)]
    for run in runs:
        daemon.call(run, **call)
    work = calls_made(daemon.send, e.Charge(runs[0], e.Call(Spend(1))))
    assert daemon.going == runs[:2]
    return work


def test_a_charge_wakes_only_the_front_of_a_caps_line():
    assert work_of_a_charge(MANY, CAP, reserve=HALF) == work_of_a_charge(FEW, CAP, reserve=HALF)


def test_a_charge_looks_only_at_the_front_of_a_providers_line():
    call = {"reserve": {}, "provider": "busy"}
    few, many = (work_of_a_charge(waiters, TWO_PROVIDERS, **call) for waiters in (FEW, MANY))
    assert many == few


def test_a_waiter_under_a_held_folder_does_not_look_at_the_others():
    def work(waiters):
        daemon, numbers = Held(), itertools.count()

        def come():
            return daemon.send(e.Acquire(daemon.admit(), (f"/held/{next(numbers)}",))).run

        daemon.send(e.Acquire(daemon.admit(), ("/held",)))
        runs = [come() for _ in range(waiters)]
        return calls_made(come) + calls_made(daemon.send, e.Finish(runs[0]))

    assert work(MANY) == work(FEW)


def test_room_goes_to_as_many_calls_as_it_fits_by_priority():
    daemon = Held(CAP)
    daemon.call(first := daemon.admit(), reserve={"tokens": LIMIT})
    runs = {priority: daemon.admit(priority) for priority in (10, 90, 30, 60)}
    for run in runs.values():
        daemon.call(run, reserve={"tokens": LIMIT // 3})
    daemon.send(e.Renice(runs[10], 70))
    daemon.send(e.Charge(first, e.Call(Spend(1))))
    assert daemon.going == [first, runs[90], runs[10], runs[60]]


def test_a_line_that_is_freed_all_at_once_goes_a_slice_at_a_time():
    daemon = Held(CAP, slice_size=FEW)
    runs = [daemon.admit() for _ in range(MANY)]
    for run in runs:
        daemon.call(run, reserve=HALF)
    daemon.send(e.AdjustCap("all", extra={"tokens": MANY * LIMIT}))
    assert daemon.going == runs[: 1 + FEW]
    while backlog.is_behind(daemon.kernel.board):
        daemon.send(e.Tick())
    assert daemon.going == runs


def test_a_line_goes_on_without_a_call_that_does_not_come():
    stage = Stage(CAP)
    first, absent, last = (stage.start("s") for _ in range(3))
    for run in (first, absent, last):
        stage.send(e.Pin(run, 1))
        stage.reserve(run, HALF["tokens"])
    stage.effects.clear()
    stage.charge(first, 1)
    stage.send(e.PassOver())
    assert [f.run for f in stage.effects if isinstance(f, e.Woken)] == [absent, last]
