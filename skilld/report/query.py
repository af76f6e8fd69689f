"""Which lines a report or a tail is about, and how a report groups them."""

from datetime import datetime, tzinfo
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Final, Literal, get_args

from msgspec import Struct

from skilld.ledger.reader import Line

Grouping = Literal["skill", "profile", "tier", "origin", "model", "outcome", "day"]
GROUPINGS: Final[tuple[Grouping, ...]] = get_args(Grouping)


class Query(Struct, frozen=True):
    by: Grouping = "skill"
    since: datetime | None = None
    until: datetime | None = None
    # For each field named, the globs of which its value must match one.
    filters: dict[str, tuple[str, ...]] = {}
    zone: tzinfo | None = None

    def select(self, lines: list[Line]) -> list[Line]:
        if since := self.since:
            lines = [line for line in lines if line.t >= since]
        if until := self.until:
            lines = [line for line in lines if line.t < until]
        for field, globs in self.filters.items():
            lines = [line for line in lines if _matches(getattr(line, field), globs)]
        return lines


@lru_cache(maxsize=16_384)
def _matches(value: str | None, globs: tuple[str, ...]) -> bool:
    return value is not None and any(value == glob or fnmatchcase(value, glob) for glob in globs)
