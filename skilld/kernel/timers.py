"""Every deadline, in one heap."""

from heapq import heapify, heappop, heappush
from typing import Literal

Kind = Literal[
    "lease", "wall", "grace", "queue", "defer", "overdraft", "hold", "room", "turn", "held", "quota"
]


class Timers:
    """A run has at most one timer of each kind. Replaced entries are dropped as they surface."""

    def __init__(self) -> None:
        self.of: dict[str, dict[Kind, int]] = {}
        self._heap: list[tuple[int, str, Kind]] = []
        self._sweep_at = 0

    def set(self, run: str, kind: Kind, at_ms: int) -> None:
        self.of.setdefault(run, {})[kind] = at_ms
        heappush(self._heap, (at_ms, run, kind))
        if len(self._heap) > self._sweep_at:
            self._sweep()

    def cancel(self, run: str, kind: Kind) -> None:
        if run in self.of:
            self.of[run].pop(kind, None)

    def cancel_all(self, run: str) -> None:
        self.of.pop(run, None)

    @property
    def next_ms(self) -> int | None:
        """No timer is due before this, though none need be due then."""
        return self._heap[0][0] if self._heap else None

    def pop_due(self, now_ms: int) -> tuple[int, str, Kind] | None:
        while self._heap and self._heap[0][0] <= now_ms:
            at_ms, run, kind = timer = heappop(self._heap)
            if run in self.of and self.of[run].get(kind) == at_ms:
                del self.of[run][kind]
                return timer
        return None

    def _sweep(self) -> None:
        self._heap = [
            (at_ms, run, kind) for run, kinds in self.of.items() for kind, at_ms in kinds.items()
        ]
        heapify(self._heap)
        self._sweep_at = 2 * len(self._heap) + 256
