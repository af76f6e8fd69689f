"""Whose work a line is, where its host did not say: the host, job and conversation of its lane."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Final

from skilld.ledger.reader import Line
from skilld.report.lineage import MAX_ANCESTORS

OWNER_FIELDS: Final = ("host", "job", "conversation")

# Given a lane, returns that of its conversation, and its job if it names one.
LaneReader = Callable[[str], tuple[str, str | None]]


class Owners:
    """Reads lanes by the hosts' own rules. Without them, each lane is a conversation."""

    def __init__(
        self,
        read_lane: LaneReader = lambda lane: (lane, None),
        host_of: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        self._read_lane, self._host_of = read_lane, host_of
        # For a subagent whose lane looks like a conversation's, the one that started it.
        self._started_by: dict[str, str] = {}
        self._cached = lru_cache(maxsize=4096)(self.of)

    def of(self, lane: str) -> tuple[str | None, str | None, str]:
        """The lane's host, job and conversation."""
        conversation, job = self._read_lane(lane)
        for _ in range(MAX_ANCESTORS):
            if conversation not in self._started_by:
                break
            conversation, job = self._read_lane(self._started_by[conversation])
        return self._host_of(conversation), job, conversation

    def fill(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if lane := line.conversation or line.lane:
                host, job, line.conversation = self._cached(lane)
                line.host, line.job = line.host or host, line.job or job

    def trace_subagents(self, read: Callable[[], Iterable[list[Line]]]) -> None:
        """Follow `parent` where older lines' lanes do not tell. It reads all lines up to twice."""
        started: dict[str, set[str]] = {}
        for lines in read():
            for line in lines:
                is_orphan = line.parent and line.conversation is None and not line.follows
                if is_orphan and line.skill is None and line.source != "late":
                    lane = line.lane or ""
                    if self._host_of(lane) and self._read_lane(lane)[0] == lane:
                        started.setdefault(line.parent or "", set()).add(lane)
        for lines in read() if started else ():
            for line in lines:
                if line.run in started and line.lane:
                    lanes = started[line.run] - {self._read_lane(line.lane)[0]}
                    self._started_by |= dict.fromkeys(lanes, line.lane)
        self._cached.cache_clear()
