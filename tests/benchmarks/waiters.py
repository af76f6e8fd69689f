"""Whether a request costs the daemon more CPU time when ten times as much waits beside it.

A *shape* fills a daemon to a size, and yields a function that does one piece of work at that size.
"""

import contextlib
import itertools
from collections import deque
from functools import partial
from statistics import mean

from tests.benchmarks.measure import Figure, at_most, compare, paired
from tests.benchmarks.processes import cpu_seconds
from tests.support.daemon import scratch_sandbox
from tests.support.fleet import Fleet

PIECES_IN_ROUND = 20
HELD_MS = 600_000
PATIENT = "lease_seconds = 3600\n"
LIMIT = 10**9
CAP = f'[[caps]]\nname = "all"\nper = "month"\nmax_tokens = {LIMIT}\n'
TWO_PROVIDERS = "".join(
    f'[[provider_limits]]\nname = "{name}"\nprovider = "{name}"\nmax_in_flight = 1\n'
    for name in ("busy", "idle")
)


def cap_room(scale):
    shape = partial(_held_calls, CAP, {"reserve": LIMIT // 2 + 1})
    sizes = [scale.waiters // 20, scale.waiters // 2, 2 * scale.waiters]
    return _growth(scale, "a charge, with {:,} calls held for a cap's room", shape, sizes)


def provider_line(scale):
    shape = partial(_held_calls, TWO_PROVIDERS, {"reserve": 1, "provider": "busy"})
    sizes = [scale.waiters // 10, scale.waiters]
    return _growth(scale, "a charge, with {:,} calls held for a provider", shape, sizes)


def held_folder(scale):
    sizes = [scale.waiters // 10, scale.waiters]
    return _growth(scale, "a waiter, among {:,} under a held folder", _file_waiters, sizes)


def fleet_accounts(scale):
    sizes = [scale.waiters // 20, scale.waiters // 2]
    return _growth(scale, "a run, under a fleet cap with {:,} accounts", _accounts, sizes)


def _growth(scale, what, shape, sizes):
    with contextlib.ExitStack() as stack:
        plays = {str(size): partial(_round, *stack.enter_context(shape(size))) for size in sizes}
        results = paired(scale.slow_rounds, **plays)
    few, *more = ([*map(mean, rounds)] for rounds in results.values())
    for size, many in zip(sizes[1:], more, strict=True):
        measure = f"CPU time of {what.format(size)}"
        yield compare(measure, "µs", many, f"with {sizes[0]:,}", few, at_most(2))
    longest = max(map(max, results[str(sizes[-1])]))
    yield Figure("The longest of them", "ms", longest, target=at_most(0.05))


def _round(sandbox, work):
    clocks = [cpu_seconds(sandbox.process.pid)]
    for _ in range(PIECES_IN_ROUND):
        work()
        clocks.append(cpu_seconds(sandbox.process.pid))
    return [after - before for before, after in itertools.pairwise(clocks)]


@contextlib.contextmanager
def _held_calls(limits, call, size):
    """There is room for one call. Its charge lets the next one go, and a new one joins the line."""
    with scratch_sandbox() as sandbox:
        wire, line = sandbox.serve(PATIENT + limits), deque()

        def join():
            run = wire.call("admit", skill=None)["run"]
            line.append((run, wire.send("checkpoint", run=run, wait_ms=HELD_MS, **call)))

        def work():
            run, request = line.popleft()
            assert wire.result(request)["verdict"] == "go"
            assert not wire.early, "a second call was let through"
            wire.call("charge", run=run, tokens=1)
            wire.call("finish", run=run)
            join()

        for _ in range(size + 1):
            join()
        yield sandbox, work


@contextlib.contextmanager
def _file_waiters(size):
    with scratch_sandbox() as sandbox:
        wire, line, numbers = sandbox.serve(PATIENT), deque(), itertools.count()

        def acquire(path):
            run = wire.call("admit", skill=None)["run"]
            return wire.call("acquire", run=run, paths=[path])

        def join():
            line.append(acquire(f"/held/{next(numbers)}.md"))
            assert line[-1]["reason"] == "lock"

        def work():
            join()
            wire.call("finish", run=line.popleft()["run"])

        assert acquire("/held")["verdict"] == "go"
        for _ in range(size):
            join()
        yield sandbox, work


@contextlib.contextmanager
def _accounts(size):
    """Each call is larger than the allowance that its account keeps, and so has to ask Redis."""
    with Fleet() as fleet:
        limits = CAP + 'each = "profile"\nscope = "fleet"\n'
        sandbox = fleet.machine(limits, "sync_seconds = 0.3\n")
        wire, runs = sandbox.connect(), []

        def work():
            runs.append(
                run := wire.call("admit", skill=None, profile=f"p{len(runs) % size}")["run"]
            )
            answer = wire.call("checkpoint", run=run, reserve=LIMIT // 10, wait_ms=HELD_MS)
            assert answer["verdict"] == "go"
            wire.call("charge", run=run, tokens=1)
            wire.call("finish", run=run)

        for _ in range(size):
            work()
        yield sandbox, work
        assert sum(cap["spent"]["tokens"] for cap in wire.call("caps")["caps"]) == len(runs)
