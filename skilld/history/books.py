"""What has been counted already, so that an import never counts it again.

The ledger alone says how much was counted. It is indexed afresh for each import, in a temporary
database, so that memory stays flat and an interrupted import leaves nothing to undo. Only one
fact is kept between imports: the turn that each call belongs to. A copy of a call in another
conversation is then still known after the host has deleted the original.
"""

import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Final

from msgspec import structs

from skilld.history.spends import spend_of
from skilld.history.turns import KEY_PREFIX, Turn
from skilld.hosts.hermes.adapter.places import OVERLAP_MARK
from skilld.ledger.reader import Line
from skilld.model import Record, Spend

CLAIMS_NAME: Final = "import-v1.sqlite"

_COUNTERS: Final = ", ".join(Spend.__struct_fields__)
_SUMS: Final = ", ".join(f"coalesce(sum({name}), 0)" for name in Spend.__struct_fields__)
_SCHEMA: Final = f"""
    CREATE TABLE IF NOT EXISTS claims (call TEXT PRIMARY KEY, turn TEXT) WITHOUT ROWID;
    CREATE TEMP TABLE lines (lane TEXT, run TEXT, start_ms, end_ms, {_COUNTERS});
    CREATE INDEX temp.imported ON lines (run) WHERE run IS NOT NULL;
    CREATE INDEX temp.lanes ON lines (lane, end_ms);
    CREATE TEMP TABLE governed (turn TEXT PRIMARY KEY) WITHOUT ROWID;
"""
_INSERT: Final = f"INSERT INTO lines VALUES (?, ?, ?, ?{', ?' * len(Spend.__struct_fields__)})"
# How long after a turn's last row an adapter may still end its runs: a lease, and then some.
_LINGER_MS: Final = 300_000


class Books:
    """Raises `sqlite3.Error` if the state folder is full or the stored claims are damaged.

    `busy_lanes` have usage on its way to the ledger. They were listed at `since_ms`.
    """

    def __init__(self, state: Path, busy_lanes: set[str], since_ms: int) -> None:
        self._busy_lanes = set(map(_hosts_lane, busy_lanes))
        self._since_ms = since_ms
        self._sql = sqlite3.connect(state / CLAIMS_NAME)
        self._sql.execute("PRAGMA temp_store = FILE")
        self._sql.executescript(_SCHEMA)

    def close(self) -> None:
        self._sql.commit()
        self._sql.close()

    def enter(self, lines: Iterable[Line]) -> None:
        self._sql.executemany(_INSERT, map(_row, lines))

    def add(self, record: Record) -> None:
        """Count a line that this import is about to write."""
        spend = structs.astuple(spend_of(record))
        self._sql.execute(_INSERT, (record.lane, _imported_run(record), None, None, *spend))

    def claim(self, call: str, turn_key: str) -> bool:
        """Whether the call is this turn's own: it is, if this turn was the first to show it."""
        added = self._sql.execute("INSERT OR IGNORE INTO claims VALUES (?, ?)", (call, turn_key))
        if added.rowcount:
            return True
        return self._exists("claims WHERE call = ? AND turn = ?", call, turn_key)

    def imported(self, run: str) -> Spend | None:
        """What earlier imports gave the run, if they wrote it at all."""
        query = f"SELECT count(*), {_SUMS} FROM lines WHERE run = ?"
        count, *sums = self._sql.execute(query, (run,)).fetchone()
        return Spend(*sums) if count else None

    def has_turn(self, turn_key: str) -> bool:
        return self._exists("lines WHERE run BETWEEN ? AND ?", turn_key, f"{turn_key}~")

    def spent_in(self, lanes: list[str]) -> Spend:
        total = Spend()
        for lane in lanes:
            sums = self._sql.execute(f"SELECT {_SUMS} FROM lines WHERE lane = ?", (lane,))
            total.add(Spend(*sums.fetchone()))
        return total

    def was_governed(self, turn: Turn, lane: str) -> bool:
        """Whether an adapter charged for the turn, or for the turn that this one is a copy of.

        Its run either covers one of the turn's calls, or has its middle inside the turn.
        """
        times = [call.at_ms for call in turn.calls] or [turn.start_ms]
        until_ms = min(turn.next_start_ms, turn.end_ms + _LINGER_MS)
        if not self._exists(
            "lines WHERE lane = ?1 AND end_ms >= ?2 AND (start_ms <= ?4 AND end_ms >= ?3"
            " OR (start_ms + end_ms) / 2 BETWEEN ?2 AND ?5)",
            *(lane, turn.start_ms, min(times), max(times), until_ms - 1),
        ):
            return self._exists("governed WHERE turn = ?", turn.key)
        self._sql.execute("INSERT OR IGNORE INTO governed VALUES (?)", (turn.key,))
        return True

    def is_busy(self, lane: str, last_active_ms: int) -> bool:
        """Work done since the import began may be governed too, and is not in these books."""
        is_recent = self._since_ms < last_active_ms <= time.time() * 1000
        return is_recent or lane in self._busy_lanes

    def _exists(self, where: str, *values: object) -> bool:
        return self._sql.execute(f"SELECT 1 FROM {where} LIMIT 1", values).fetchone() is not None


def _imported_run(record: Record) -> str | None:
    if not record.run.startswith(KEY_PREFIX):
        return None
    return record.parent if record.source == "late" else record.run


def _hosts_lane(lane: str) -> str:
    """Turns that overlap have a lane each, and one session's totals."""
    return lane.partition(OVERLAP_MARK)[0]


def _row(line: Line) -> tuple[object, ...]:
    run, spend = _imported_run(line), spend_of(line)
    start_ms = end_ms = None
    if run is None and spend.billed_tokens:
        end_ms = round(line.t.timestamp() * 1000)
        start_ms = end_ms - line.wall_ms - line.wait_ms - line.approval_ms
    return (line.lane and _hosts_lane(line.lane), run, start_ms, end_ms, *structs.astuple(spend))
