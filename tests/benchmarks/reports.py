"""`skilld report` over a large ledger, beside DuckDB and 0.1.0, each as a whole process."""

import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from skilld.ledger.reader import Skipped, read_batches
from tests.benchmarks import peers
from tests.benchmarks.ledgers import write_ledger
from tests.benchmarks.measure import Figure, at_most, compare, paired
from tests.benchmarks.processes import family_bytes
from tests.benchmarks.servers import child
from tests.support.daemon import SKILLD, scratch_sandbox
from tests.support.released import released_bin

DUCK = Path(peers.__file__).with_name("duck.py")


def report(scale):
    with scratch_sandbox() as sandbox:
        path = sandbox.folder / "ledger.jsonl"
        timed = partial(_seconds, write_ledger(path, scale.ledger_lines))
        duck_environment = {**sandbox.env, "PYTHONPATH": peers.libraries()}
        commands = {
            "ours": ([*SKILLD, "report", "--json", path], sandbox.env),
            "sums": ([sys.executable, DUCK, path, "sums"], duck_environment),
            "whole": ([sys.executable, DUCK, path, "whole"], duck_environment),
        }
        plays = {name: partial(timed, *command) for name, command in commands.items()}
        measure = f"Report over {scale.ledger_lines:,} lines ({path.stat().st_size / 1e6:.0f} MB)"
        yield from _beside_duckdb(scale, measure, plays)
        yield from _profile(scale, path, plays)
        peak, ducks = (_peak_bytes(*commands[name]) for name in ("ours", "sums"))
        yield Figure("Its peak memory, all processes", "MB", peak, target=at_most(100e6))
        yield compare("The same", "MB", [peak], "DuckDB, sums", [ducks])


def against_released(scale):
    with scratch_sandbox() as sandbox:
        path = sandbox.folder / "ledger.jsonl"
        tokens = write_ledger(path, scale.ledger_lines)
        programs = {"ours": SKILLD, "released": [released_bin() / "skilld"]}
        commands = {name: [*start, "report", "--json", path] for name, start in programs.items()}
        plays = {
            name: partial(_cpu_seconds, partial(_seconds, tokens, command, sandbox.env))
            for name, command in commands.items()
        }
        results = paired(scale.slowest_rounds, **plays)
        measure = f"CPU time of a report over {scale.ledger_lines:,} lines"
        yield compare(measure, "s", results["ours"], "0.1.0", results["released"], at_most(1.3))
        peak = _peak_bytes(commands["ours"], sandbox.env)
        yield Figure("Its peak memory, all processes", "MB", peak, target=at_most(100e6))


def _beside_duckdb(scale, measure, plays):
    results = paired(scale.slow_rounds, **{name: plays[name] for name in ("ours", "sums", "whole")})
    yield compare(measure, "s", results["ours"], "DuckDB, sums", results["sums"])
    yield compare("The same", "s", results["ours"], "DuckDB, whole report", results["whole"])


def _profile(scale, path, plays):
    def decode():
        assert sum(map(len, read_batches(path, Skipped()))) == scale.ledger_lines

    works = {"ours": plays["ours"], "decode": decode, "sums": plays["sums"]}
    results = paired(
        scale.slowest_rounds, **{name: partial(_cpu_seconds, work) for name, work in works.items()}
    )
    yield compare("Its CPU time", "s", results["ours"], "DuckDB, sums", results["sums"])
    yield compare(
        "Of that, reading and decoding", "s", results["decode"], "DuckDB, sums", results["sums"]
    )


def _cpu_seconds(work):
    """Of this process, and of the children that ended meanwhile."""
    before = sum(os.times()[:4])
    work()
    return sum(os.times()[:4]) - before


def _seconds(tokens, command, environment):
    started = time.perf_counter()
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    seconds = time.perf_counter() - started
    assert {row["skill"]: row["tokens"] for row in json.loads(done.stdout)["rows"]} == tokens
    return seconds


def _peak_bytes(command, environment):
    """In a run of its own, since watching slows it."""
    peak = 0
    with child(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, family_bytes(process.pid))
            time.sleep(0.005)
        assert process.returncode == 0
    return peak
