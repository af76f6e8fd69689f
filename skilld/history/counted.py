"""What has been counted already, so that an import never counts it again.

The ledger alone says how much was counted. It is indexed afresh for each import, in a temporary
database, so that memory stays flat and an interrupted import leaves nothing to undo. Only one
fact is kept between imports: the turn that each call belongs to. A copy of a call in another
conversation is then still known after the host has deleted the original.
"""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

from msgspec import structs

from skilld.history.reading import Skipped
from skilld.history.spends import beyond, total_of, weight_of, within
from skilld.history.turns import KEY_PREFIX, Turn
from skilld.ledger.reader import Line
from skilld.model import NANO_PER_USD, Record, Spend

CLAIMS_NAME: Final = "import-v1.sqlite"
# An adapter adds this to the lane of a turn that runs beside another of the same session.
OVERLAP_MARK: Final = "/overlap-"

_MONEY: Final = tuple(name for name in Spend.__struct_fields__ if name.endswith("_nano_usd"))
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


class Counted:
    """The ledger's lines for one host. What they leave out of an import is noted in `skipped`.

    `busy_lanes` have usage on its way to the ledger. They were listed at `since_ms`.

    Raises:
        sqlite3.Error: the state folder is full, or the stored claims are damaged.
    """

    def __init__(self, state: Path, busy_lanes: set[str], since_ms: int, skipped: Skipped) -> None:
        self._skipped = skipped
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

    def leave_out(self, turn: Turn) -> None:
        """Keep the turn from counting calls that another turn, or an adapter, has counted."""
        # A resumed, forked or compacted conversation repeats the rows of earlier turns.
        copies = {call.id for call in turn.calls if not self._claim(call.id, turn.key)}
        self._skipped.known_calls += turn.drop_calls(lambda call: call.id in copies)
        if self.was_governed(turn, turn.lane):
            self._skipped.governed_calls += len(turn.calls)
            turn.is_counted = True
        elif self.is_busy(turn.lane, turn.end_ms):
            self._skipped.busy_lanes.add(turn.lane)
            turn.is_counted = True
        elif not turn.calls:
            turn.is_counted = not self.has_turn(turn.key)

    def missing(self, turn: Turn, lines: list[Record]) -> Iterator[Record]:
        """What the ledger lacks of the turn's lines, which is counted from now on.

        An earlier import may have shared the turn out among its runs in another way, so the
        turn's total decides how much is missing.
        """
        if turn.is_counted or not turn.calls:
            return
        is_known = self.has_turn(turn.key)
        for line in self._top_up(turn, lines) if is_known else lines:
            spend = structs.astuple(line.spend())
            self._sql.execute(_INSERT, (line.lane, _imported_run(line), None, None, *spend))
            yield line

    def has_turn(self, turn_key: str) -> bool:
        return self._exists("lines WHERE run BETWEEN ? AND ?", turn_key, f"{turn_key}~")

    def spent_in(self, lanes: list[str]) -> Spend:
        total = Spend()
        for lane in lanes:
            total.add(self._sum("lane = ?", lane))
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
        """Work done since the import began may be governed too, and is not among these lines."""
        is_recent = self._since_ms < last_active_ms <= time.time() * 1000
        return is_recent or lane in self._busy_lanes

    def _top_up(self, turn: Turn, lines: list[Record]) -> Iterator[Record]:
        """An import of the turn was interrupted, or the turn has gone on since."""
        total = total_of(line.spend() for line in lines)
        counted = self._sum("run BETWEEN ? AND ?", turn.key, f"{turn.key}~")
        lacking = beyond(total, counted)
        self._skipped.known_calls += total.model_calls - lacking.model_calls
        # A turn's own line is written last.
        is_whole = self._exists("lines WHERE run = ?", turn.key)
        for line in lines:
            spend, had = line.spend(), self._sum("run = ?", line.run)
            more = within(beyond(spend, had), lacking)
            lacking = beyond(lacking, more)
            has_line = self._exists("lines WHERE run = ?", line.run)
            if weight_of(more) or more.tool_calls or not (has_line or is_whole):
                if more != spend:
                    _cut_down(line, more, is_cost_known=not counted.unpriced_calls)
                yield _as_late(line, spend) if has_line else line

    def _claim(self, call: str, turn_key: str) -> bool:
        """Whether the call is this turn's own: it is, if this turn was the first to show it."""
        added = self._sql.execute("INSERT OR IGNORE INTO claims VALUES (?, ?)", (call, turn_key))
        if added.rowcount:
            return True
        return self._exists("claims WHERE call = ? AND turn = ?", call, turn_key)

    def _sum(self, where: str, *values: object) -> Spend:
        query = f"SELECT {_SUMS} FROM lines WHERE {where}"
        return Spend(*self._sql.execute(query, values).fetchone())

    def _exists(self, where: str, *values: object) -> bool:
        return self._sql.execute(f"SELECT 1 FROM {where} LIMIT 1", values).fetchone() is not None


def _cut_down(line: Record, part: Spend, *, is_cost_known: bool) -> None:
    """Leave the line only that part of its spend. Older lines' dollars are not split by kind."""
    whole = line.spend()
    share = (weight_of(part), weight_of(whole) or 1)
    if is_cost_known and whole.cost_nano_usd:
        share = (part.cost_nano_usd, whole.cost_nano_usd)
    money = {name: getattr(whole, name) * share[0] // share[1] for name in _MONEY}
    part = structs.replace(part, **money)
    part.hour_cache_write_tokens = min(part.hour_cache_write_tokens, part.cache_write_tokens)
    part.subscription_calls = min(part.subscription_calls, part.model_calls)
    line.set_spend(part)
    line.models = None
    line.would_save_tokens = min(line.would_save_tokens, part.tokens)
    line.would_save_usd = min(line.would_save_usd, part.cost_nano_usd / NANO_PER_USD)


def _as_late(line: Record, whole: Spend) -> Record:
    run = f"{line.run}+{whole.billed_tokens}.{whole.tool_calls}"
    return structs.replace(
        line, run=run, parent=line.run, source="late", wall_ms=0, follows=False, sponsor=None
    )


def _imported_run(record: Record) -> str | None:
    if not record.run.startswith(KEY_PREFIX):
        return None
    return record.parent if record.source == "late" else record.run


def _hosts_lane(lane: str) -> str:
    """Turns that overlap have a lane each, and one session's totals."""
    return lane.partition(OVERLAP_MARK)[0]


def _row(line: Line) -> tuple[object, ...]:
    run, spend = _imported_run(line), line.spend()
    start_ms = end_ms = None
    if run is None and spend.billed_tokens:
        end_ms = round(line.t.timestamp() * 1000)
        start_ms = end_ms - line.wall_ms - line.wait_ms - line.approval_ms
    return (line.lane and _hosts_lane(line.lane), run, start_ms, end_ms, *structs.astuple(spend))
