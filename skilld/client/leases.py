"""A thread that speaks for runs and turns whose owners are busy or have moved on.

A tied run needs no renewal until the daemon restarts. From then until its owner's next request,
which may be a long model call away, only its lease keeps it. A thread also serves the async
client, since it goes on when something blocks the event loop.
"""

from __future__ import annotations

import threading
from time import monotonic, sleep
from typing import Any, Protocol

from .connection import Connection
from .failures import DaemonTooOld, DaemonUnavailable, RequestError

MAX_RENEW_SECONDS = 5.0
RETRY_SECONDS = 0.1
# Ends are owed for as long as the daemon remembers an ended run.
OWED_SECONDS = 600.0


class Work(Protocol):
    """A run or a turn."""

    def renewal(self) -> tuple[str, dict[str, Any]] | None: ...

    def hear(self, answer: dict[str, Any], /) -> None: ...


class Leases:
    """Renews leases and delivers overdue ends. Its thread lasts while there are any."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._renew_seconds = MAX_RENEW_SECONDS
        self._live: set[Work] = set()
        self._owed: dict[str, tuple[float, str, dict[str, Any]]] = {}
        self._changed = threading.Condition()
        self._working = False

    def greeted(self, hello: dict[str, Any]) -> None:
        seconds = min(MAX_RENEW_SECONDS, hello.get("lease_seconds", 120) / 3)
        if seconds != self._renew_seconds:
            with self._changed:
                self._renew_seconds = seconds
                self._changed.notify()

    def keep(self, work: Work) -> None:
        with self._changed:
            self._live.add(work)
            self._start()

    def forget(self, work: Work) -> None:
        with self._changed:
            self._live.discard(work)

    def owe(self, name: str, method: str, params: dict[str, Any]) -> None:
        """Deliver the request that ends the run or turn of that name, once the daemon is back."""
        with self._changed:
            self._owed[name] = (monotonic() + OWED_SECONDS, method, params)
            self._start()
            self._changed.notify()

    def linger(self, seconds: float) -> None:
        """Give a daemon that is restarting the time to hear of the runs that ended."""
        deadline = monotonic() + seconds
        while self._owed and monotonic() < deadline:
            sleep(RETRY_SECONDS / 4)

    def _start(self) -> None:
        if not self._working:
            self._working = True
            threading.Thread(target=self._work, name="skilld-leases", daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait(RETRY_SECONDS if self._owed else self._renew_seconds)
                if not (self._live or self._owed):
                    self._working = False
                    return
                live, owed = list(self._live), dict(self._owed)
            try:
                self._visit(live, owed)
            except DaemonUnavailable:
                for name, (expiry, *_) in owed.items():
                    if monotonic() > expiry:
                        self._owed.pop(name, None)

    def _visit(self, live: list[Work], owed: dict[str, tuple[float, str, dict[str, Any]]]) -> None:
        with Connection(self._path) as connection:
            self.greeted(connection.hello())
            for name, (_, method, params) in owed.items():
                _try(connection, method, params)
                self._owed.pop(name, None)
            for work in live:
                if (request := work.renewal()) and (answer := _try(connection, *request)):
                    work.hear(answer)


def _try(connection: Connection, method: str, params: dict[str, Any]) -> Any:
    try:
        return connection.call(method, **params)
    except (RequestError, DaemonTooOld):  # The run's owner finds out for itself.
        return None
