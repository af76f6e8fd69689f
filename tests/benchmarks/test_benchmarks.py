"""Keeps the benchmarks working. Each row checks its own results; nothing here judges a time."""

import heapq

import pytest

from tests.benchmarks import steps, table
from tests.benchmarks.measure import Scale, at_most, compare
from tests.benchmarks.rows import ROWS
from tests.benchmarks.scheduling import FIRST_COME, SLOTS, Replay
from tests.benchmarks.workload import workload

TINY = Scale(
    rounds=1,
    round_seconds=0,
    slow_rounds=1,
    slowest_rounds=1,
    idle_seconds=0.01,
    skills=2,
    live_runs=8,
    waiters=20,
    idle_connections=2,
    ended_runs=8,
    ledger_lines=50,
    workload_hours=1,
    step_rounds=1,
)
QUICK = ("deadlock",)
# Every host's step is measured by the same code, and the conformance suite runs its driver.
LEFT_OUT = steps.ROWS.keys() - {"step-codex"}


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.integration)
        for name in ROWS
        if name not in LEFT_OUT
    ],
)
def test_a_row_gives_figures_that_fit_the_table(name):
    lines = [table.row(figure) for figure in ROWS[name](TINY)]
    assert {line.count("|") for line in lines} == {table.HEAD.partition("\n")[0].count("|")}


def test_a_target_is_judged_on_the_median_of_the_rounds_own_ratios():
    figure = compare("Time", "s", [3, 30, 20], "peer", [1, 10, 20], at_most(2))
    assert (
        table.row(figure) == "| Time | 20 s | peer | 10 s | 3x (1 to 3) | at most 2x: **missed** |"
    )


def test_the_scheduling_baseline_is_a_plain_queue():
    jobs, free_at_ms, starts_ms = workload(seed=1, hours=2), [0] * SLOTS, []
    for job in jobs:
        starts_ms.append(max(job.arrival_ms, free_at_ms[0]))
        heapq.heapreplace(free_at_ms, starts_ms[-1] + sum(call.duration_ms for call in job.calls))
    agents = Replay(jobs, FIRST_COME._replace(budgets=False)).play()
    assert [agent.started_ms for agent in agents] == starts_ms
