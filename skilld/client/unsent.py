"""One run's usage that the daemon has not acknowledged."""

from __future__ import annotations

import threading
from typing import Any

from .link import Link
from .spool import complete, spool
from .wire import dumps

# Keeps a spooled line well under the size of a request, and bounds what a crash can lose.
MAX_CALLS = 100
# Of the lines that were spooled, the budget hears of this many.
MAX_RECORDS = 100

_PLACE = ("skill", "host", "profile", "origin", "lane", "job", "conversation", "workdir")


class Unsent:
    """Charges wait here for the daemon's return, so that budgets see them, or for the spool."""

    def __init__(self, link: Link, admission: dict[str, Any]) -> None:
        self.calls: list[dict[str, Any]] = []
        self.tool_calls = 0
        self._records: list[dict[str, Any]] = []
        self._lock = threading.RLock()
        self._link = link
        self._admission = admission

    def __bool__(self) -> bool:
        return bool(self.calls or self.tool_calls or self._records)

    def add(self, call: dict[str, Any]) -> None:
        dumps(call)  # One call that is not JSON must fail alone, and not spoil the whole line.
        with self._lock:
            self.calls.append(call)
            if len(self.calls) >= MAX_CALLS:
                self.flush()

    def take(self, run: str | None) -> dict[str, Any] | None:
        """The oldest charge that `run` can take. One sent to another run may have arrived."""
        with self._lock:
            for call in self.calls:
                if call["run"] in (None, run):
                    self.calls.remove(call)
                    return call
        return None

    def records(self, run: str | None) -> list[dict[str, Any]]:
        """What `run` cannot take as charges: spooled lines, which its budget has yet to pay for."""
        with self._lock:
            own = [call for call in self.calls if call["run"] in (None, run)]
            self.calls = [call for call in self.calls if call["run"] not in (None, run)]
            self.flush()
            self.calls = own
            return list(self._records)

    def forget(self, record: dict[str, Any]) -> None:
        with self._lock:
            self._records = [kept for kept in self._records if kept is not record]

    def flush(self, wall_ms: int | None = None) -> None:
        """Spool what is left. `wall_ms` is for a run that the daemon never had."""
        with self._lock:
            if wall_ms is None and not (self.calls or self.tool_calls):
                return
            record = {name: self._admission[name] for name in _PLACE}
            record |= {"wall_ms": wall_ms, "tool_calls": self.tool_calls, "calls": self.calls}
            record = complete(record)
            self.calls, self.tool_calls = [], 0
            self._records = [*self._records, record][-MAX_RECORDS:]
        if not spool(record, self._link.state):
            self._link.spool_failed()
