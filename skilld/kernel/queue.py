"""The orders in which runs wait, and in which they are preempted."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from typing import Any, Final

from skilld.kernel.run import Run

# One point of priority is worth this much waiting. Since every waiter ages at the same rate, the
# order never changes by itself and needs no timer.
AGING_MS_PER_POINT: Final = 30_000

Key = tuple[int, ...]


def rank(run: Run) -> Key:
    return (run.submitted_ms - run.effective_priority * AGING_MS_PER_POINT, run.serial)


def call_rank(run: Run) -> Key:
    """A model call ages from when it was asked for, or old runs would keep new ones out."""
    asked_ms = run.asking.asked_ms if run.asking else run.since_ms
    return (asked_ms - run.effective_priority * AGING_MS_PER_POINT, run.serial)


def urgency(run: Run) -> Key:
    """Highest priority first; among equals, work already begun, then the longest waiting."""
    return (-run.effective_priority, run.state == "queued", run.serial)


def victim_order(run: Run) -> Key:
    """Lowest priority first, then the latest started, which has the least to lose."""
    return (run.effective_priority, -(run.started_ms or 0), -run.serial)


class Sorted:
    """Runs in the order that their keys had when they were added."""

    __slots__ = ("_entries", "_entry_of", "_key")

    def __init__(self, key: Callable[[Run], Key]) -> None:
        self._key = key
        self._entries: list[tuple[Any, ...]] = []
        self._entry_of: dict[Run, tuple[Any, ...]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, run: Run) -> bool:
        return run in self._entry_of

    def __iter__(self) -> Iterator[Run]:
        return (entry[-1] for entry in self._entries)

    def __getitem__(self, index: int) -> Run:
        run: Run = self._entries[index][-1]
        return run

    def add(self, run: Run) -> None:
        if run not in self._entry_of:
            self._entry_of[run] = entry = (*self._key(run), run)
            insort(self._entries, entry)

    def discard(self, run: Run) -> bool:
        entry = self._entry_of.pop(run, None)
        if entry is not None:
            del self._entries[bisect_left(self._entries, entry)]
        return entry is not None

    def count_before(self, key: Key) -> int:
        return bisect_left(self._entries, key)


class CallQueue(Sorted):
    """Model calls by `call_rank`, and in a line for each set of provider limits that they need."""

    __slots__ = ("_limits_of", "_lines")

    def __init__(self) -> None:
        super().__init__(call_rank)
        self._lines: dict[tuple[str, ...], Sorted] = {}
        self._limits_of: dict[Run, tuple[str, ...]] = {}

    def add(self, run: Run) -> None:
        super().add(run)
        if run.asking is not None and not run.asking.missed_turn:
            self._limits_of[run] = limits = run.asking.limits
            self._lines.setdefault(limits, Sorted(call_rank)).add(run)

    def discard(self, run: Run) -> bool:
        limits = self._limits_of.pop(run, None)
        if limits is not None and self._lines[limits].discard(run) and not self._lines[limits]:
            del self._lines[limits]
        return super().discard(run)

    def firsts(self) -> list[Run]:
        """Of each line. No other call can go before one of these has."""
        return sorted((line[0] for line in self._lines.values()), key=call_rank)


class WaitQueue:
    """The runs that want one thing: in turn by `rank`, and by `urgency` for preemption."""

    __slots__ = ("by_rank", "by_urgency")

    def __init__(self) -> None:
        self.by_rank = Sorted(rank)
        self.by_urgency = Sorted(urgency)

    def __len__(self) -> int:
        return len(self.by_rank)

    def add(self, run: Run) -> None:
        self.by_rank.add(run)
        self.by_urgency.add(run)

    def discard(self, run: Run) -> bool:
        return self.by_rank.discard(run) and self.by_urgency.discard(run)

    def next(self) -> Run:
        """Aging picks the priority whose turn it is; within it, a preempted run resumes first."""
        priority = self.by_rank[0].effective_priority
        return self.by_urgency[self.by_urgency.count_before((-priority,))]

    def position(self, run: Run) -> int:
        return self.by_rank.count_before(rank(run)) + 1


class PathQueue(WaitQueue):
    """A fresh root stands in line for a path. Other runs may overtake, and are also kept apart."""

    __slots__ = ("overtakers",)

    def __init__(self) -> None:
        super().__init__()
        self.overtakers = WaitQueue()

    def add(self, run: Run) -> None:
        super().add(run)
        if not run.is_fresh_root:
            self.overtakers.add(run)

    def discard(self, run: Run) -> bool:
        self.overtakers.discard(run)
        return super().discard(run)
