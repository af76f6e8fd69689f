"""The lanes that have a snapshot, of which the idle ones are forgotten."""

from typing import Final, NamedTuple

from skilld.catalog.catalog import Catalog
from skilld.catalog.loading.lane import Lane
from skilld.catalog.loading.snapshot import Snapshot

IDLE_SECONDS: Final = 3600.0
MAX_LANES: Final = 1000
# A lane's memory grows with its library, so large libraries get fewer lanes.
MAX_SKILLS_IN_LANES: Final = 250_000


class Seat(NamedTuple):
    lane: Lane
    profile: str
    host: str | None
    workdir: str | None
    used_at: float


class Lanes:
    def __init__(self) -> None:
        # The longest idle first.
        self._seats: dict[str, Seat] = {}

    def find(self, name: str, now: float) -> Seat | None:
        self.forget_idle(now)
        return self._seats.get(name)

    def keep(self, name: str, seat: Seat) -> None:
        self._seats.pop(name, None)
        sizes = [len(other.lane.snapshot.catalog.skills) for other in self._seats.values()]
        total = sum(sizes)
        for oldest, size in zip(list(self._seats), sizes, strict=True):
            if len(self._seats) < MAX_LANES and total <= MAX_SKILLS_IN_LANES:
                break
            del self._seats[oldest]
            total -= size
        self._seats[name] = seat

    def snapshot_of(self, catalog: Catalog) -> Snapshot:
        """Lanes share a snapshot, and its search index goes when the last of them does."""
        known = (seat.lane.snapshot for seat in reversed(self._seats.values()))
        return next((s for s in known if s.catalog is catalog), None) or Snapshot(catalog)

    def forget_idle(self, now: float) -> None:
        while self._seats and now - next(iter(self._seats.values())).used_at > IDLE_SECONDS:
            del self._seats[next(iter(self._seats))]
