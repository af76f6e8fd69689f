"""The subscription, as a stream of whole frames that outlives the daemon's restarts."""

import threading
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from skilld.cli.live.remote import typed
from skilld.cli.live.snapshot import Snapshot
from skilld.client.connection import Connection
from skilld.errors import SkilldError
from skilld.protocol.status import RunStatus
from skilld.protocol.subscription import Summary

QUIET_SECONDS: Final = 2
RETRY_SECONDS: Final = 0.25


class Frame(NamedTuple):
    snapshot: Snapshot
    summary: Summary


def subscribe(connection: Connection, interval_ms: int) -> None:
    connection.call("subscribe", interval_ms=interval_ms)


def frames(connection: Connection, before: Snapshot | None = None) -> Iterator[Frame]:
    """The daemon's frames. It ends only by raising `DaemonUnavailable`."""
    runs: list[RunStatus] = []
    while True:
        for message in connection.notifications(QUIET_SECONDS):
            if message["method"] == "runs":
                runs += typed(message["params"]["runs"], list[RunStatus])
            elif message["method"] == "summary":
                summary = typed(message["params"], Summary)
                # A run that ended while the frame was being built is in both.
                ended = {record.run for record in summary.endings}
                before, runs = Snapshot((run for run in runs if run.run not in ended), before), []
                yield Frame(before, summary)
        # Tells a slow interval from a frozen daemon.
        connection.hello()


class Feed(threading.Thread):
    """Keeps only the latest frame, so that a slow terminal skips frames and never falls behind.

    Attributes:
        outage: why `frame` is out of date, while it is.
    """

    def __init__(self, socket: str, interval_ms: int, on_news: Callable[[], object]) -> None:
        super().__init__(name="feed", daemon=True)
        self.frame: Frame | None = None
        self.outage: str | None = None
        self._socket, self._interval_ms, self._on_news = socket, interval_ms, on_news
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()

    def run(self) -> None:
        while not self._closed.is_set():
            try:
                self._follow()
            except SkilldError as error:
                self.outage = str(error)
                self._on_news()
                self._closed.wait(RETRY_SECONDS)

    def _follow(self) -> None:
        with Connection(self._socket) as connection:
            connection.hello()
            subscribe(connection, self._interval_ms)
            for frame in frames(connection, self.frame.snapshot if self.frame else None):
                if self._closed.is_set():
                    return
                self.frame, self.outage = frame, None
                self._on_news()
