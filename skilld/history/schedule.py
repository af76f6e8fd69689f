"""Spreads a tree of past runs out in time again, as the requests that its client would have made.

A ledger line has totals only. So a run is taken to do its own work first, in equal calls at equal
intervals. Then come the runs that it called, side by side if their lanes differ, and then the
skill that followed it.
"""

from collections import Counter
from collections.abc import Iterator
from heapq import merge
from operator import attrgetter, itemgetter
from typing import Final, Literal, NamedTuple

from msgspec import structs

from skilld.history.run_trees import PastRun
from skilld.history.spends import part_of
from skilld.model import Spend

# A run with more calls of one kind has them replayed several at a time.
MAX_CALLS: Final = 10_000
# For a client that reported tokens and never marked its calls.
UNMARKED_CALLS: Final = 20


class Request(NamedTuple):
    at_ms: int
    run: PastRun
    kind: Literal["admit", "spend", "finish"]
    spend: Spend | None = None


_time: Final = attrgetter("at_ms")


class Schedule:
    """With `fine` off, each run spends all at once, which shows only whether it is stopped."""

    def __init__(self, fine: bool) -> None:
        self._fine = fine
        self._spans_ms: dict[PastRun, int] = {}

    def requests(self, run: PastRun, start_ms: int) -> Iterator[Request]:
        yield Request(start_ms, run, "admit")
        own_ms = self._own_ms(run)
        yield from self._own_requests(run, start_ms, own_ms)
        free_ms: Counter[str | None] = Counter()
        branches = []
        for child in _called(run):
            branches.append(self.requests(child, start_ms + own_ms + free_ms[child.lane]))
            free_ms[child.lane] += self._span_ms(child)
        now_ms = start_ms + own_ms + max(free_ms.values(), default=0)
        for follower in _followers(run):
            branches.append(self.requests(follower, now_ms))
            now_ms += self._span_ms(follower)
        # Requests of one moment come in their branches' order, so these start while it is live.
        detached = [
            self.requests(child, start_ms + own_ms) for child in run.children if child.detached
        ]
        yield from merge(*detached, *branches, [Request(now_ms, run, "finish")], key=_time)

    def _own_requests(self, run: PastRun, start_ms: int, own_ms: int) -> Iterator[Request]:
        spend = run.until_loop()
        if not self._fine:
            return iter([Request(start_ms + own_ms, run, "spend", spend)])
        billed, tools = structs.replace(spend, tool_calls=0), spend.tool_calls
        calls = billed.model_calls or (UNMARKED_CALLS if billed != Spend() else 0)
        # A model call comes before the tool calls that it asks for.
        parts = merge(
            _spread(billed, calls, 0),
            _spread(Spend(tool_calls=tools), tools, 0.5),
            key=itemgetter(0),
        )
        return (
            Request(start_ms + min(int(own_ms * along), own_ms), run, "spend", part)
            for along, part in parts
        )

    def _span_ms(self, run: PastRun) -> int:
        if run not in self._spans_ms:
            following_ms = sum(map(self._span_ms, _followers(run)))
            self._spans_ms[run] = self._own_ms(run) + self._called_ms(run) + following_ms
        return self._spans_ms[run]

    def _own_ms(self, run: PastRun) -> int:
        """A line's wall time includes that of the runs that drew on its budget."""
        sponsored_ms = sum(later.wall_ms for later in _chain(run) if later.payer == run.run)
        return max(0, run.wall_ms - self._called_ms(run) - sponsored_ms)

    def _called_ms(self, run: PastRun) -> int:
        by_lane: Counter[str | None] = Counter()
        for child in _called(run):
            by_lane[child.lane] += self._span_ms(child)
        return max(by_lane.values(), default=0)


def _spread(spend: Spend, count: int, offset: float) -> Iterator[tuple[float, Spend]]:
    """Equal parts, each with how far along the run it comes."""
    count = min(count, MAX_CALLS)
    return (((index + offset) / count, part_of(spend, index, count)) for index in range(count))


def _called(run: PastRun) -> list[PastRun]:
    return [child for child in run.children if not (child.follows or child.detached)]


def _followers(run: PastRun) -> list[PastRun]:
    return [child for child in run.children if child.follows and not child.detached]


def _chain(run: PastRun) -> Iterator[PastRun]:
    for follower in _followers(run):
        yield follower
        yield from _chain(follower)
