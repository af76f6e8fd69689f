"""Runs `skilld` in a fork of a process that has already imported it.

The quick tests start the daemon and its commands about a thousand times, and imports are most of
what a start costs. A fork is as real a process as any other: it has its own environment, takes
signals and can be killed. The integration tests and the benchmarks start Python afresh.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from skilld.cli.commands import SUMMARIES
from skilld.cli.main import main
from tests.support.daemon import PATIENCE_SECONDS, Sandbox
from tests.support.prices import store_price_table

_SERVER = multiprocessing.get_context("forkserver")
# `top` and `demo` are left out: they are large, and would be in every daemon's memory.
_SERVER.set_forkserver_preload(
    [__name__, *(f"skilld.cli.{name}" for name in SUMMARIES if name not in ("top", "demo"))]
)


class Fork:
    """`skilld WORDS`, with as much of `subprocess.Popen` as a sandbox needs."""

    def __init__(self, words, env, cwd, stdout, stderr):
        self._process = _SERVER.Process(target=_run, args=(words, env, cwd, stdout, stderr))
        self._process.start()
        self.args, self.pid = words, self._process.pid

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class ForkingSandbox(Sandbox):
    """A sandbox that forks wherever a test asks nothing of the way in which Python starts."""

    def cli(self, *words, **options):
        if not self._can_fork(options):
            return super().cli(*words, **options)
        with tempfile.TemporaryDirectory() as folder:
            out, err = Path(folder, "out"), Path(folder, "err")
            fork = Fork(list(map(str, words)), self.env, self.home, out, err)
            try:
                status = fork.wait(PATIENCE_SECONDS)
            finally:
                fork.kill()
            return subprocess.CompletedProcess(words, status, out.read_text(), err.read_text())

    def _start(self, words, **options):
        if not self.state.exists():
            store_price_table(self.state)
        if not self._can_fork(options):
            return super()._start(words, **options)
        self.log.touch()
        return Fork(words, self.env, self.home, os.devnull, self.log)

    def _can_fork(self, options):
        return not options and not any(name.startswith("PYTHON") for name in self.env)


def _run(words, env, cwd, stdout, stderr):
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    for descriptor, path in enumerate([os.devnull, stdout, stderr]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), descriptor)
    sys.exit(main(words))
