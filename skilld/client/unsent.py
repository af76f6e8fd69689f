"""One run's usage that the daemon has not acknowledged."""

from __future__ import annotations

from .codec import dumps
from .spool import spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .link import Link

# Keeps a spooled line well under the size of a request, and bounds what a crash can lose.
MAX_CALLS = 100

_PLACE = ("skill", "host", "profile", "origin", "lane", "job", "conversation", "workdir")


class Unsent:
    """Charges wait here for the daemon's return, so that budgets see them, or for the spool."""

    def __init__(self, link: Link, admission: dict[str, Any]) -> None:
        self.calls: list[dict[str, Any]] = []
        self.tool_calls = 0
        self._link = link
        self._admission = admission

    def add(self, call: dict[str, Any]) -> None:
        dumps(call)  # One call that is not JSON must fail alone, and not spoil the whole line.
        self.calls.append(call)
        if len(self.calls) >= MAX_CALLS:
            self.flush()

    def take(self, run: str | None) -> dict[str, Any] | None:
        """The oldest charge that `run` can take. One sent to another run may have arrived."""
        for call in self.calls:
            if call["run"] in (None, run):
                self.calls.remove(call)
                return call
        return None

    def flush(self, wall_ms: int | None = None) -> None:
        """Spool what is left. `wall_ms` is for a run that the daemon never had."""
        if wall_ms is None and not (self.calls or self.tool_calls):
            return
        record = {name: self._admission[name] for name in _PLACE}
        record |= {"wall_ms": wall_ms, "tool_calls": self.tool_calls, "calls": self.calls}
        self.calls, self.tool_calls = [], 0
        if not spool(record, self._link.state):
            self._link.spool_failed()
