"""The time that skilld adds to one step of each real host, whose model answers at once.

A step is a model call and a shell call, timed at the model server. Two copies of the host, one of
them attached, each do one long turn. They take it in *stretches* of a few steps, each waiting in a
model call while the other works, so no start-up counts and both meet the same drift.

Each host's drivers come from the conformance suite, so a new host has a row with no edit here.
"""

import contextlib
import importlib
import io
import subprocess
import sys
import time
from functools import partial
from itertools import pairwise
from statistics import median

from skilld.hosts import HOSTS
from tests.benchmarks.measure import Figure, at_most, compare, paired, seconds_of
from tests.hosts.conformance.bench import bench_for
from tests.hosts.conformance.script import ANSWER, unrolled
from tests.support.model_server import Gate, say

# Enough for a wait that comes only with every third or fourth step.
STRETCH_STEPS = 5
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
        rounds = scale.step_rounds
        with _stretches(attached, rounds + 1) as ours, _stretches(alone, rounds + 1) as theirs:
            python = partial(_python_start_seconds, alone.sandbox.env)
            results = paired(rounds, attached=ours, alone=theirs, python=python)
        ledger = attached.settled_ledger()
    # A line that came by way of the spool would have a `source`.
    governed = [line for line in ledger if "source" not in line and line["outcome"] == "ok"]
    assert sum(line.get("tool_calls", 0) for line in governed) == (rounds + 1) * STRETCH_STEPS
    return results


@contextlib.contextmanager
def _stretches(bench, count):
    """One turn, and a function that plays its next stretch and gives the mean time of a step."""
    steps = unrolled([["repeat", count * STRETCH_STEPS, [["sh", "echo {w}"]]]])
    replies = [*(bench.host.shell(command) for _, command in steps), say(ANSWER)]
    replies[::STRETCH_STEPS] = gates = [Gate(reply) for reply in replies[::STRETCH_STEPS]]
    script, pairs = bench.script(*replies), pairwise(gates)

    def play():
        first, last = next(pairs)
        started = time.monotonic()
        first.open()
        last.wait()
        return (script.calls[-1].started - started) / STRETCH_STEPS

    finish = bench.host.start(script.prompt)
    gates[0].wait()
    yield play
    gates[-1].open()
    assert ANSWER in finish()
    assert len(script.calls) == len(replies)


def _python_start_seconds(env):
    start = partial(subprocess.run, [sys.executable, "-c", "pass"], env=env, check=True)
    return median(seconds_of(start) for _ in range(STRETCH_STEPS))


ROWS = {f"step-{name}": partial(step, name) for name in HOSTS}
