"""An agent in a process of its own, which times its checkpoints while the daemon does other work.

In the benchmark's own process, the work's large requests and replies would hold it up too.
"""

import contextlib
import select
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.measure import Figure, at_most
from tests.benchmarks.processes import cpu_seconds
from tests.support.daemon import Wire

# A quarter of the time after which an adapter gives the daemon up.
STALL = at_most(0.05)
PAUSE_SECONDS = 0.001


class Probe:
    """Its run is admitted at once, and keeps a slot."""

    def __init__(self, sandbox):
        run = sandbox.connect().call("admit", skill=None, profile="probe")["run"]
        self._arguments = [sandbox.socket, str(sandbox.process.pid), run]

    def stall(self, what, work):
        """The longest round trip during `work()`, beside the most CPU time that one took."""
        with subprocess.Popen(
            [sys.executable, "-m", __name__, *self._arguments],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:
            assert process.stdout.readline(), "the probe did not start"
            work()
            wall, cpu = map(float, process.communicate()[0].split())
        measure = f"Longest round trip during {what}"
        return Figure(measure, "ms", wall, "the daemon's CPU time in one", cpu, (), STALL)


def _probe_until_told(socket, pid, run):
    wall = cpu = 0
    with contextlib.closing(Wire(socket)) as wire:
        print(wire.call("checkpoint", run=run)["verdict"], flush=True)
        while not select.select([sys.stdin], [], [], PAUSE_SECONDS)[0]:
            started, used = time.perf_counter(), cpu_seconds(pid)
            assert wire.call("checkpoint", run=run)["verdict"] == "go"
            wall, cpu = max(wall, time.perf_counter() - started), max(cpu, cpu_seconds(pid) - used)
    print(wall, cpu)


if __name__ == "__main__":
    _probe_until_told(sys.argv[1], int(sys.argv[2]), sys.argv[3])
