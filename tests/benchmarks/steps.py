"""The time that skilld adds to one step of each real host, whose model answers at once.

A step is a model call and a shell call, timed from one request at the model server to the next.
Each host's drivers come from the conformance suite, so a new host has a row with no edit here.
"""

import contextlib
import importlib
import io
import subprocess
import sys
from functools import partial
from statistics import median

from skilld.hosts import HOSTS
from tests.benchmarks.measure import Figure, at_most, compare, paired, seconds_of
from tests.hosts.conformance.bench import bench_for
from tests.hosts.conformance.script import ANSWER, unrolled

# A turn's first steps load a host's tools, and compile its hooks.
WARMING_STEPS = 3
MOST_TIMES_ALONE = {"claude-code": 2.5}
MOST_PYTHON_STARTS = 2
MOST_ADDED_SECONDS = 0.005


def step(name, scale):
    host = HOSTS[name]
    suites = _suites(name)
    for title, suite in suites.items():
        label = host.declaration.title + (f" ({title})" if len(suites) > 1 else "")
        with contextlib.redirect_stdout(io.StringIO()):  # The drivers print what a host shows.
            results = _measure(suite.driver, scale)
        attached, alone = results["attached"], results["alone"]
        target = at_most(MOST_TIMES_ALONE[name]) if name in MOST_TIMES_ALONE else None
        yield compare(f"A step of {label}", "ms", attached, "not attached", alone, target)

        measure = f"Added to a step of {label}"
        added = [ours - theirs for ours, theirs in zip(attached, alone, strict=True)]
        if host.setup.starts_python:
            most = None if target else at_most(MOST_PYTHON_STARTS)
            yield compare(measure, "ms", added, "`python -c pass`", results["python"], most)
        else:
            yield Figure(measure, "ms", median(added), target=at_most(MOST_ADDED_SECONDS))


def _suites(name):
    module = importlib.import_module(f"tests.hosts.conformance.test_{name.replace('-', '_')}")
    suites = (each for title, each in vars(module).items() if title.startswith("Test"))
    return {suite.driver.__name__: suite for suite in suites}


def _measure(driver, scale):
    with bench_for(driver) as attached, bench_for(driver) as alone:
        attached.skilld("attach")
        attached.serve()
        results = paired(
            scale.slowest_rounds,
            warm_up=False,
            attached=partial(_step_seconds, attached, scale.steps),
            alone=partial(_step_seconds, alone, scale.steps),
            python=partial(_python_start_seconds, alone.sandbox.env, scale.slow_rounds),
        )
        ledger = attached.settled_ledger()
    # A line that came by way of the spool would have a `source`.
    governed = [line for line in ledger if "source" not in line and line["outcome"] == "ok"]
    tool_calls = scale.slowest_rounds * (WARMING_STEPS + scale.steps)
    assert sum(line.get("tool_calls", 0) for line in governed) == tool_calls
    return results


def _step_seconds(bench, steps):
    """The mean over one turn, since a median would hide a wait in every third step."""
    echo = ["repeat", WARMING_STEPS + steps, [["sh", "echo {w}"]]]
    script = bench.script(*unrolled([echo]))
    assert ANSWER in bench.ask(script)
    first, *_, last = timed = script.calls[WARMING_STEPS:]
    assert len(timed) == steps + 1
    return (last.started - first.started) / steps


def _python_start_seconds(env, starts):
    start = partial(subprocess.run, [sys.executable, "-c", "pass"], env=env, check=True)
    return median(seconds_of(start) for _ in range(starts))


ROWS = {f"step-{name}": partial(step, name) for name in HOSTS}
