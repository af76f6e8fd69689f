"""The runs that a replay stopped. They wait on disk, since a tight policy can stop a million."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from skilld.model import Outcome, Spend


class Stopped(Struct, gc=False):
    """A run that the policy would have stopped or not started, and the spend so saved."""

    run: str
    t: str
    skill: str | None
    job: str | None
    profile: str
    outcome: Outcome
    reason: str
    budget_field: str | None
    message: str
    saved: Spend


@dataclass
class Savings:
    runs: int = 0
    good_runs: int = 0
    saved: Spend = field(default_factory=Spend)


_decode = msgspec.json.Decoder(Stopped).decode


class Stops:
    def __init__(self) -> None:
        self.total = Savings()
        self.by_skill: defaultdict[str | None, Savings] = defaultdict(Savings)
        self._sql = sqlite3.connect("")
        self._sql.execute("CREATE TABLE stops (t, is_good, stopped)")

    def close(self) -> None:
        self._sql.close()

    def add(self, stopped: Stopped, is_good: bool) -> None:
        for savings in (self.total, self.by_skill[stopped.skill]):
            savings.runs += 1
            savings.good_runs += is_good
            savings.saved.add(stopped.saved)
        row = stopped.t, is_good, msgspec.json.encode(stopped)
        self._sql.execute("INSERT INTO stops VALUES (?, ?, ?)", row)

    def __iter__(self) -> Iterator[Stopped]:
        return self._read("ORDER BY rowid")

    def latest_good(self, limit: int) -> Iterator[Stopped]:
        """The latest good runs among them, or all the good ones with a `limit` of 0."""
        return self._read(f"WHERE is_good ORDER BY t DESC, rowid LIMIT {min(limit, 10**18) or -1}")

    def _read(self, clauses: str) -> Iterator[Stopped]:
        return (
            _decode(row[0]) for row in self._sql.execute(f"SELECT stopped FROM stops {clauses}")
        )
