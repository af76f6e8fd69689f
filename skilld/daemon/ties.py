"""Runs whose life is that of a connection or a process."""

import contextlib
import os
import sys
from collections.abc import Hashable
from functools import partial
from itertools import islice
from typing import Final

import trio

from skilld.daemon.connection import Connection
from skilld.daemon.driver import Driver
from skilld.daemon.slices import SLICE_SIZE
from skilld.kernel.events import Lose, Pin

# Each costs a file descriptor. Past the limit, runs live by their lease.
MAX_WATCHED_PROCESSES: Final = 1024
POLL_SECONDS: Final = 0.5


class Ties:
    """A run has one tie at most; a new one replaces the old."""

    def __init__(self, driver: Driver, nursery: trio.Nursery) -> None:
        self._driver = driver
        self._nursery = nursery
        self._owner_of: dict[str, Hashable] = {}
        self._runs_of: dict[Hashable, dict[str, None]] = {}
        self._watches: dict[Hashable, trio.CancelScope] = {}
        driver.on_woken.append(self._forget_if_done)

    def to_connection(self, run: str, connection: Connection) -> None:
        if connection not in self._runs_of:
            self._runs_of[connection] = {}
            connection.on_close.append(partial(self._cut, connection))
        self._tie(run, connection)

    def to_process(self, run: str, pid: int, connection: Connection) -> bool:
        """Returns whether the process can be watched."""
        if pid not in self._watches:
            if len(self._watches) >= MAX_WATCHED_PROCESSES or not _is_visible(pid, connection):
                return False
            self._runs_of[pid], self._watches[pid] = {}, trio.CancelScope()
            self._nursery.start_soon(self._watch, pid, self._watches[pid])
        self._tie(run, pid)
        return True

    def _tie(self, run: str, owner: Hashable) -> None:
        if run not in self._owner_of:
            self._driver.tell(Pin(run, 1))
        elif self._owner_of[run] != owner:
            self._untie(run)
        self._owner_of[run] = owner
        self._runs_of[owner][run] = None

    def _untie(self, run: str) -> None:
        owner = self._owner_of.pop(run)
        del self._runs_of[owner][run]
        if owner in self._watches and not self._runs_of[owner]:
            del self._runs_of[owner]
            self._watches.pop(owner).cancel()

    def _forget_if_done(self, run: str) -> None:
        if run in self._owner_of and self._driver.board.live(run) is None:
            self._untie(run)

    async def _cut(self, owner: Hashable) -> None:
        """A run that ends or gets another tie before its slice is not lost."""
        runs = self._runs_of[owner]
        while runs:
            for run in list(islice(runs, SLICE_SIZE)):
                self._untie(run)
                self._driver.tell(Lose(run))
            self._driver.commit()
            await trio.lowlevel.checkpoint()
        if isinstance(owner, Connection):
            del self._runs_of[owner]

    async def _watch(self, pid: int, scope: trio.CancelScope) -> None:
        with scope:
            await _wait_for_exit(pid)
        if not scope.cancel_called:
            await self._cut(pid)


def _is_visible(pid: int, connection: Connection) -> bool:
    """From another PID namespace, such as a sidecar's agent, the number means another process."""
    if sys.platform == "linux":
        if not connection.peer_pid:
            return False
        with contextlib.suppress(OSError):
            if not os.path.samefile(f"/proc/{connection.peer_pid}/ns/pid", "/proc/self/ns/pid"):
                return False
    return _exists(pid)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


async def _wait_for_exit(pid: int) -> None:
    """A pidfd names the process itself, so a reused pid cannot keep a dead holder alive."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, AttributeError):
            pidfd = os.pidfd_open(pid)
            try:
                await trio.lowlevel.wait_readable(pidfd)
                return
            finally:
                os.close(pidfd)
    while _exists(pid):
        await trio.sleep(POLL_SECONDS)
