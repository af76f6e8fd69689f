"""Reads sessions and messages from a Hermes `state.db`, of any schema version, without writing."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from skilld.history.reading import EARLIEST_MS, NEVER_MS, Database, Skipped, clean_name
from skilld.history.spends import beyond, host_rate
from skilld.model import Spend
from skilld.pricing.usage import read_usage

COUNTERS: Final = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_COSTS: Final = ("actual_cost_usd", "estimated_cost_usd")
_BILL: Final = ("model", "billing_provider", "api_call_count", *COUNTERS, *_COSTS)
_SESSION: Final = (
    "id",
    "source",
    "parent_session_id",
    "started_at",
    "end_reason",
    "model_config",
    "cwd",
)
_MESSAGE: Final = ("role", "content", "tool_calls", "tool_call_id", "timestamp", "compacted")


@dataclass
class Bill:
    """A session's totals for one model. `task` names a side job, such as making a title."""

    model: str | None
    provider: str | None
    spend: Spend
    # From the provider's own figure, and from Hermes' estimate.
    stated_rate: float | None
    host_rate: float | None
    task: str = ""


@dataclass
class StoredSession:
    id: str
    source: str
    parent: str | None
    start_ms: int
    is_subagent: bool
    # Compression ends a session, and its conversation goes on in a child.
    was_compressed: bool
    workdir: str | None
    bills: list[Bill] = field(default_factory=list)


class Message(NamedTuple):
    role: str
    content: str
    tool_calls: str
    tool_call_id: str
    at_ms: int | None
    compacted: bool


class State:
    """One profile's `state.db`. Its totals and messages are those of one moment."""

    def __init__(self, database: Database, skipped: Skipped) -> None:
        self._database, self._skipped = database, skipped
        self._selects: dict[str, str] = {}

    def sessions(self) -> list[StoredSession]:
        """Oldest first."""
        by_model = self._bills_by_model()
        sessions = []
        for row in self._database.rows(self._select("sessions", (*_SESSION, *_BILL))):
            total, start_ms = self._bill(row), _ms(row["started_at"])
            if total is None or start_ms is None:
                self._skipped.unreadable_rows += total is not None
                continue
            session = StoredSession(
                id=_text(row["id"]),
                source=_text(row["source"]),
                parent=_text(row["parent_session_id"]) or None,
                start_ms=start_ms,
                is_subagent=row["source"] == "subagent"
                or "_delegate_from" in _text(row["model_config"]),
                was_compressed=row["end_reason"] == "compression",
                workdir=_text(row["cwd"]) or None,
            )
            session.bills = _with_rest(by_model[session.id], total)
            sessions.append(session)
        return sorted(sessions, key=lambda session: (session.start_ms, session.id))

    def messages(self, session: str) -> Iterator[Message]:
        query = f"{self._select('messages', _MESSAGE)} WHERE session_id = ? ORDER BY rowid"
        for *texts, timestamp, compacted in self._database.rows(query, session):
            role, content, tool_calls, call_id = map(_text, texts)
            yield Message(role, content, tool_calls, call_id, _ms(timestamp), bool(compacted))

    def _bills_by_model(self) -> defaultdict[str, list[Bill]]:
        bills = defaultdict(list)
        table = "session_model_usage"
        if self._database.columns(table):
            query = self._select(table, ("session_id", "task", "first_seen", *_BILL))
            for row in self._database.rows(f"{query} ORDER BY first_seen"):
                if bill := self._bill(row):
                    bill.task = clean_name(_text(row["task"]))
                    bills[_text(row["session_id"])].append(bill)
        return bills

    def _bill(self, row: sqlite3.Row) -> Bill | None:
        try:
            spend = read_usage({name: row[name] for name in COUNTERS})
        except ValueError:
            self._skipped.unreadable_rows += 1
            return None
        calls = row["api_call_count"]
        spend.model_calls = max(0, calls) if isinstance(calls, int) else 0
        model, provider = (clean_name(_text(row[name])) or None for name in _BILL[:2])
        stated, estimated = (host_rate(row[name], spend) for name in _COSTS)
        return Bill(model, provider, spend, stated, estimated)

    def _select(self, table: str, names: tuple[str, ...]) -> str:
        """A column that this version of Hermes lacks reads as null."""
        if table not in self._selects:
            present = self._database.columns(table)
            columns = (name if name in present else f"NULL AS {name}" for name in names)
            self._selects[table] = f"SELECT {', '.join(columns)} FROM {table}"
        return self._selects[table]


def _with_rest(bills: list[Bill], total: Bill) -> list[Bill]:
    """Some writers update only the session's own row, which leaves side jobs out."""
    for bill in bills:
        if not bill.task:
            total.spend = beyond(total.spend, bill.spend)
    return [*bills, total] if total.spend != Spend() or not bills else bills


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def _ms(unix_seconds: object) -> int | None:
    if isinstance(unix_seconds, int | float) and EARLIEST_MS <= unix_seconds * 1000 < NEVER_MS:
        return math.floor(unix_seconds * 1000)
    return None
