"""Which lines a report or a tail is about, and how a report groups them."""

from datetime import datetime, timedelta, tzinfo
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Final, Literal, get_args

from msgspec import Struct, field, structs

from skilld.ledger.reader import Line
from skilld.report.owners import OWNER_FIELDS, Owners
from skilld.report.repricing import Repricer

Grouping = Literal[
    "skill",
    "job",
    "conversation",
    "project",
    "host",
    "provider",
    "profile",
    "tier",
    "origin",
    "model",
    "outcome",
    "day",
    "week",
    "month",
]
GROUPINGS: Final[tuple[Grouping, ...]] = get_args(Grouping)
CALENDAR_GROUPINGS: Final = ("day", "week", "month")


class Query(Struct, frozen=True):
    by: Grouping = "skill"
    since: datetime | None = None
    until: datetime | None = None
    # For each field named, the globs of which its value must match one.
    filters: dict[str, tuple[str, ...]] = {}
    zone: tzinfo | None = None
    owners: Owners = field(default_factory=Owners)
    repricer: Repricer | None = None
    # With it, the period of this length that ends at `since` is added up too.
    compared: timedelta | None = None

    def concerns(self, *fields: str) -> bool:
        """Whether it groups or filters by any of them."""
        return any(name == self.by or name in self.filters for name in fields)

    def complete(self, lines: list[Line]) -> None:
        """Fill in what was not known when the lines were written."""
        if self.concerns(*OWNER_FIELDS):
            self.owners.fill(lines)
        if self.repricer:
            self.repricer.fill(lines)

    def select(self, lines: list[Line]) -> list[Line]:
        self.complete(lines)
        return self.matching(self.in_period(lines))

    def in_period(self, lines: list[Line]) -> list[Line]:
        if since := self.since:
            lines = [line for line in lines if line.t >= since]
        if until := self.until:
            lines = [line for line in lines if line.t < until]
        return lines

    def in_period_before(self, lines: list[Line]) -> list[Line]:
        """Those of the compared period, moved forward so that each meets its counterpart's day."""
        if not (self.since and self.compared):
            return []
        start = self.since - self.compared
        earlier = (line for line in lines if start <= line.t < self.since)
        return [structs.replace(line, t=line.t + self.compared) for line in earlier]

    def matching(self, lines: list[Line], apart_from: str | None = None) -> list[Line]:
        for name, globs in self.filters.items():
            if name != apart_from:
                lines = [line for line in lines if _matches(getattr(line, name), globs)]
        return lines

    def allows_skill(self, skill: str | None) -> bool:
        return "skill" not in self.filters or _matches(skill, self.filters["skill"])


@lru_cache(maxsize=16_384)
def _matches(value: str | None, globs: tuple[str, ...]) -> bool:
    return value is not None and any(value == glob or fnmatchcase(value, glob) for glob in globs)
