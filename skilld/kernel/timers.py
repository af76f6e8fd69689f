"""Every deadline, in order."""

from heapq import heappop, heappush
from typing import Final, Literal

Kind = Literal[
    "lease", "wall", "grace", "queue", "defer", "overdraft", "hold", "room", "turn", "held", "quota"
]

SWEPT_AT_ONCE: Final = 8

Timer = tuple[int, str, Kind]


class Timers:
    """A run has at most one timer of each kind. Replaced entries are dropped as they surface.

    A heap that has doubled is set aside, and each `set` moves a few of its live entries to a new
    one. They are taken from its end, which leaves it a heap.
    """

    def __init__(self) -> None:
        self.of: dict[str, dict[Kind, int]] = {}
        self._heap: list[Timer] = []
        self._unswept: list[Timer] = []
        self._sweep_at = 0

    def set(self, run: str, kind: Kind, at_ms: int) -> None:
        kinds = self.of.setdefault(run, {})
        if kinds.get(kind) != at_ms:
            kinds[kind] = at_ms
            heappush(self._heap, (at_ms, run, kind))
            if self._unswept or len(self._heap) > self._sweep_at:
                self._sweep_some()

    def cancel(self, run: str, kind: Kind) -> None:
        if run in self.of:
            self.of[run].pop(kind, None)

    def cancel_all(self, run: str) -> None:
        self.of.pop(run, None)

    @property
    def next_ms(self) -> int | None:
        """No timer is due before this, though none need be due then."""
        heap = self._sooner() if self._unswept else self._heap
        return heap[0][0] if heap else None

    def pop_due(self, now_ms: int) -> Timer | None:
        while (heap := self._sooner() if self._unswept else self._heap) and heap[0][0] <= now_ms:
            at_ms, run, kind = timer = heappop(heap)
            if run in self.of and self.of[run].get(kind) == at_ms:
                del self.of[run][kind]
                return timer
        return None

    def _sooner(self) -> list[Timer]:
        return self._heap if self._heap and self._heap[0] < self._unswept[0] else self._unswept

    def _sweep_some(self) -> None:
        if not self._unswept:
            self._unswept, self._heap = self._heap, []
        for timer in self._unswept[-SWEPT_AT_ONCE:]:
            at_ms, run, kind = timer
            if run in self.of and self.of[run].get(kind) == at_ms:
                heappush(self._heap, timer)
        del self._unswept[-SWEPT_AT_ONCE:]
        self._sweep_at = 2 * len(self._heap) + 256
