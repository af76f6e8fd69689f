"""Paired, shuffled rounds, and the figures that come of them.

A shared machine's speed drifts by half between runs, and within one. So each round takes every
contestant once, in a fresh order, and a comparison is the median of the rounds' own ratios.
"""

import random
import time
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple


@dataclass(frozen=True)
class Scale:
    """The sizes of a run. The defaults are those of `docs/performance.md`."""

    rounds: int = 101
    round_seconds: float = 0.03
    # For contestants that take about a second, and for those that take many.
    slow_rounds: int = 15
    slowest_rounds: int = 3
    idle_seconds: float = 10
    skills: int = 500
    live_runs: int = 10_000
    waiters: int = 2000
    idle_connections: int = 1000
    ended_runs: int = 100_000
    ledger_lines: int = 1_000_000
    workload_hours: float = 24
    step_rounds: int = 9


class Target(NamedTuple):
    bound: float
    is_ceiling: bool

    def is_met(self, value):
        return value <= self.bound if self.is_ceiling else value >= self.bound


def at_most(bound):
    return Target(bound, True)


def at_least(bound):
    return Target(bound, False)


class Figure(NamedTuple):
    """A target is on the ratio if there is a baseline, and otherwise on `ours`."""

    measure: str
    unit: str
    ours: float
    baseline: str = ""
    theirs: float | None = None
    ratios: tuple[float, ...] = ()
    target: Target | None = None

    @property
    def ratio(self):
        return median(self.ratios) if self.ratios else None

    @property
    def is_met(self):
        return self.target.is_met(self.ours if self.ratio is None else self.ratio)


def paired(rounds, **contestants):
    """Each contestant's result in each round, less a first round that warms caches up."""
    shuffle, order = random.Random(0).shuffle, list(contestants)
    results = {name: [] for name in order}
    for _ in range(rounds + 1):
        shuffle(order)
        for name in order:
            results[name].append(contestants[name]())
    return {name: values[-rounds:] for name, values in results.items()}


def compare(measure, unit, ours, baseline, theirs, target=None):
    """`ours` and `theirs` hold one result for each round. A zero leaves no ratio to take."""
    pairs = list(zip(ours, theirs, strict=True))
    ratios = tuple(mine / other for mine, other in pairs) if all(theirs) else ()
    return Figure(measure, unit, median(ours), baseline, median(theirs), ratios, target)


def seconds_of(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def repeated(work, seconds):
    """The results of calling `work` until the time is up, and at least once."""
    deadline, results = time.perf_counter() + seconds, [work()]
    while time.perf_counter() < deadline:
        results.append(work())
    return results


def percentile(values, percent):
    """The smallest value that at least `percent` of the values do not exceed."""
    return sorted(values)[-(-percent * len(values) // 100) - 1]
