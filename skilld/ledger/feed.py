"""Hands over the ledger's lines once each, so that a sum which is kept need not start again."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Final

from skilld.ledger.follow import Follower
from skilld.ledger.reader import Line, naming_failures

LINES_PER_BREATH: Final = 100


class Feed:
    """For one thread at a time. Files last written before `since_seconds` are passed over."""

    def __init__(self, state: Path, since_seconds: float = 0) -> None:
        self._state, self._since_seconds = state, since_seconds
        self._open = ExitStack()
        self._follower: Follower | None = None

    def unread(self) -> Iterator[Line]:
        """Raises: SkilldError, if the ledger cannot be read."""
        with naming_failures(self._state):
            if self._follower is None:
                self._follower = self._open.enter_context(Follower(self._state, list))
                written = self._follower.since(self._since_seconds)
            else:
                written = self._follower.fresh()
            for number, (line, _) in enumerate(written):
                if number % LINES_PER_BREATH == 0:
                    time.sleep(0)  # Or each of the daemon's requests would wait for the GIL.
                yield line

    def close(self) -> None:
        self._open.close()
