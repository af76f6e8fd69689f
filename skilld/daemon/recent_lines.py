"""The ledger's last lines, kept because `copytruncate` drops those written after its copy."""

import logging
import time
from collections import deque
from pathlib import Path
from typing import Final

import trio
from msgspec import Raw

from skilld.daemon.problems import cause_of
from skilld.ledger.copies import copied_runs, run_of

MAX_RECENT_LINES: Final = 4096

log = logging.getLogger("skilld")


class RecentLines:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._lines: deque[Raw] = deque(maxlen=MAX_RECENT_LINES)
        # Those of a ledger that was cut, until they are looked for in its copy.
        self._doubted: list[Raw] = []

    def extend(self, lines: list[Raw]) -> None:
        self._lines += lines

    def turn_over(self, was_cut: bool) -> None:
        """Begin on a new ledger. One that was moved took all its lines with it."""
        if was_cut:
            self._doubted += self._lines
        self._lines.clear()

    async def uncopied(self) -> list[Raw]:
        """The lines that a cut took and its copy lacks. Each is returned once."""
        if not (lines := self._doubted[:]):
            return []
        runs = {run_of(bytes(line)) for line in lines}
        try:
            copied = await trio.to_thread.run_sync(copied_runs, self._state, runs, time.time())
        except OSError as error:
            log.error("Cannot read the ledger's copy: %s.", cause_of(error))
            copied = None
        del self._doubted[: len(lines)]
        if copied is None:
            log.warning("Found no copy beside the ledger that was cut, so no line is put back.")
            return []
        return [line for line in lines if run_of(bytes(line)) not in copied]
