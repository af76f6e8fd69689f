"""The columns of every table, as data."""

import os
from dataclasses import replace
from datetime import datetime
from typing import Final, NamedTuple

from skilld import figures
from skilld.cli.live import meters
from skilld.cli.live.remote import Named, short_id
from skilld.cli.live.roots import EndedRow, cost_text, row_name
from skilld.cli.live.snapshot import LiveRun, Lock
from skilld.cli.live.story import local_time
from skilld.model import BudgetField, Record, State
from skilld.protocol.status import CapStatus, RunStatus
from skilld.protocol.subscription import CostCentre, Today
from skilld.tables import Cell, Column, Span, Tone, bar
from skilld.text import NO_SKILL

NOTHING: Final = Span(figures.UNKNOWN, "faint")
_STATE_TONES: Final[dict[State, Tone]] = {
    "running": "good",
    "calling": "busy",
    "queued": "warn",
    "suspended": "warn",
    "blocked": "bad",
    "done": "faint",
}


class Share(NamedTuple):
    centre: CostCentre
    of_today: float


class CapLimit(NamedTuple):
    cap: CapStatus
    field: BudgetField

    @property
    def name(self) -> str:
        return f"{self.cap.name} ({self.cap.each})" if self.cap.each else self.cap.name

    @property
    def share(self) -> float:
        return meters.share(self.cap.spent[self.field], self.cap.limits[self.field])

    @property
    def spent(self) -> str:
        cap = self.cap
        if self.field != "cost_usd":
            return meters.figure(self.field, cap.spent[self.field])
        marks = cap.uncounted_calls > 0, cap.estimated_calls > 0
        return figures.dollars(cap.spent["cost_usd"], *marks)


def shares(today: Today) -> list[Share]:
    """Each share of the whole, by cost, or by tokens when nothing has a price."""
    if total := today.total.cost_usd:
        return [Share(centre, (centre.cost_usd or 0) / total) for centre in today.dearest]
    return [Share(centre, centre.tokens / (today.total.tokens or 1)) for centre in today.dearest]


def cap_limits(caps: list[CapStatus]) -> list[CapLimit]:
    return [CapLimit(cap, field) for cap in caps for field in cap.limits]


def brief(count: float) -> str:
    """The figure, at most six cells wide."""
    return figures.count(count) if count < 100_000 else figures.brief(count)


def _count(count: float) -> Span:
    return Span(brief(count), "" if round(count) else "faint")


def _dollars(text: str) -> Span:
    return Span(text, "faint" if text in ("unpriced", "$0.00") else "money")


def _time(ms: int) -> Span:
    return Span(figures.duration(ms), "" if ms else "faint")


def _id(run_id: str) -> Span:
    return Span(short_id(run_id), "faint")


def _skill(skill: str | None) -> Span:
    return Span(skill, "strong") if skill else Span(NO_SKILL, "faint")


def _name(run: RunStatus | Record) -> Span:
    name = row_name(run)
    return _skill(None if name == NO_SKILL else name)


def _mention(run: Named) -> list[Span]:
    return [Span(run.skill or NO_SKILL), Span(f" #{short_id(run.run)}", "faint")]


def _path(path: str) -> Span:
    home = os.path.expanduser("~").rstrip("/")
    return Span("~" + path.removeprefix(home) if home and path.startswith(home + "/") else path)


def _state(run: RunStatus) -> Span:
    return Span("stopping", "bad") if run.stopped else Span(run.state, _STATE_TONES[run.state])


def _priority(entry: LiveRun) -> Cell:
    base, effective = entry.status.priority, entry.status.effective_priority
    return [Span(str(base)), Span(f"↑{effective}" if effective > base else "", "warn")]


def _budget_share(entry: LiveRun) -> float:
    fullest = meters.fullest(entry.status.used, entry.status.limits)
    return fullest[0] if fullest else -1


def _budget(entry: LiveRun) -> Cell:
    share = _budget_share(entry)
    return NOTHING if share < 0 else [*bar(share, 5), Span(f"{min(share, 9.99):5.0%}")]


def _nearest_limit(entry: LiveRun) -> Cell:
    fullest = meters.fullest(entry.status.used, entry.status.limits)
    return Span(meters.METERS[fullest[1]].noun, "faint") if fullest else []


def _reason(run: RunStatus) -> Span:
    return Span(run.reason or "", "bad" if run.stopped or run.reason == "lock" else "warn")


def _blocker(entry: LiveRun) -> Cell:
    if entry.blocker is not None:
        return _mention(entry.blocker)
    return Span(f"#{short_id(entry.status.blocker)}", "faint") if entry.status.blocker else NOTHING


def _setback(entry: LiveRun) -> Cell:
    if (setback := entry.spent.setback) is None:
        return []
    return Span(f"{setback.outcome} in #{short_id(setback.run)} {setback.skill or ''}", "bad")


def _note(entry: LiveRun) -> Cell:
    run = entry.status
    if run.reason in (None, "calling"):
        return _setback(entry)
    position = Span(f" {run.position}" if run.position else "", "warn")
    if (blocker := entry.blocker) is None:
        return [_reason(run), position]
    # The id comes first, since a narrow terminal cuts the end off.
    return [_reason(run), position, Span(f", on #{short_id(blocker.run)} {blocker.skill or ''}")]


def _wanted(entry: LiveRun) -> Cell:
    wants = entry.status.wants if entry.status.reason == "lock" else ()
    return [_path(wants[0]), Span(f" +{len(wants) - 1}" if wants[1:] else "")] if wants else []


def _outcome(row: EndedRow) -> Span:
    tones: dict[str, Tone] = {"ok": "good", "cancelled": "warn", "refused": "warn"}
    return Span(row.outcome, tones.get(row.outcome, "bad"))


def _cap_figure(kind: str, width: int = 7, spare: int = 0) -> Column[CapLimit]:
    def cell(row: CapLimit) -> Span:
        return Span(meters.figure(row.field, getattr(row.cap, kind)[row.field]))

    return Column(kind.removesuffix("s").upper(), width, cell, True, spare)


def _resets(row: CapLimit) -> Span:
    """When a cap resets, in the caps' own time zone, where a day ends at midnight."""
    return Span(f"{datetime.fromisoformat(row.cap.resets_at):%Y-%m-%d %H:%M %z}")


def _resets_in(row: CapLimit) -> Span:
    seconds = datetime.fromisoformat(row.cap.resets_at).timestamp() - datetime.now().timestamp()
    return Span(figures.duration(max(0, int(seconds)) * 1000))


RUNS: Final[list[Column[LiveRun]]] = [
    Column("RUN", 3, lambda e: _id(e.status.run), True),
    Column(
        "SKILL",
        17,
        lambda e: [Span(e.branch, "faint"), _name(e.status)],
        order=lambda e: row_name(e.status).casefold(),
    ),
    Column("PROFILE", 8, lambda e: Span(e.status.profile), order=lambda e: e.status.profile),
    Column("ORIGIN", 11, lambda e: Span(e.status.origin, "faint"), spare=7),
    Column("STATE", 9, lambda e: _state(e.status), order=lambda e: _state(e.status).text),
    Column("AGE", 7, lambda e: _time(e.status.age_ms), True, 4, lambda e: -e.status.age_ms),
    Column("PRI", 5, _priority, order=lambda e: -e.status.effective_priority),
    Column("BUDGET", 10, _budget, order=lambda e: -_budget_share(e)),
    Column("OF", 11, _nearest_limit, spare=5),
    Column("TOKENS", 6, lambda e: _count(e.spent.tokens), True, 3, lambda e: -e.spent.tokens),
    Column(
        "TOK/S", 5, lambda e: _count(e.tokens_per_second), True, 2, lambda e: -e.tokens_per_second
    ),
    Column("TOOLS", 5, lambda e: _count(e.spent.tool_calls), True, 6),
    Column(
        "COST",
        6,
        lambda e: _dollars(cost_text(e.spent)),
        True,
        1,
        lambda e: -e.spent.cost_nano_usd,
    ),
]
# Scripts take the whole id from `ps`, which has no table of waiters beside it.
PS: Final[list[Column[LiveRun]]] = [
    Column("RUN", 13, lambda e: Span(e.status.run)),
    *(replace(column, spare=column.spare or int(column.title == "BUDGET")) for column in RUNS[1:]),
    Column("WHY", 18, _note),
]
WAITERS: Final[list[Column[LiveRun]]] = [
    Column("POS", 3, lambda e: _count(e.status.position) if e.status.position else NOTHING, True),
    Column("RUN", 3, lambda e: _id(e.status.run), True),
    Column("SKILL", 14, lambda e: _name(e.status)),
    Column("WAITED", 6, lambda e: _time(e.status.wait_ms), True, 1),
    Column("REASON", 9, lambda e: _reason(e.status)),
    Column("BLOCKER", 18, _blocker),
    Column("PATH", 10, _wanted, spare=2, keeps_end=True),
]
LOCKS: Final[list[Column[Lock]]] = [
    Column("PATH", 18, lambda lock: _path(lock.path), keeps_end=True),
    Column("HOLDER", 18, lambda lock: _mention(lock.holder)),
    Column("PROFILE", 10, lambda lock: Span(lock.holder.profile), spare=1),
    Column("WAITERS", 7, lambda lock: _count(lock.waiters), True),
]
ENDINGS: Final[list[Column[EndedRow]]] = [
    Column("AT", 8, lambda r: Span(local_time(r.record.t, "%H:%M:%S"), "faint")),
    Column("RUN", 3, lambda r: _id(r.record.run), True),
    Column("SKILL", 15, lambda r: _name(r.record)),
    Column("PROFILE", 8, lambda r: Span(r.record.profile), spare=3),
    Column("OUTCOME", 15, _outcome),
    Column("TOKENS", 6, lambda r: _count(r.spent.tokens), True, 2),
    Column("COST", 6, lambda r: _dollars(cost_text(r.spent)), True, 1),
    Column("WHY", 10, lambda r: Span(r.reason, "faint"), spare=4),
]
COST_CENTRES: Final[list[Column[Share]]] = [
    Column("SKILL", 14, lambda s: _skill(s.centre.skill)),
    Column("RUNS", 4, lambda s: _count(s.centre.runs), True, 2),
    Column("TOKENS", 6, lambda s: _count(s.centre.tokens), True),
    Column(
        "COST",
        6,
        lambda s: _dollars(
            figures.dollars(s.centre.cost_usd, s.centre.unpriced, s.centre.estimated)
        ),
        True,
    ),
    Column(
        "SHARE",
        13,
        lambda s: [*bar(s.of_today, 8, "money"), Span(f"{s.of_today:5.0%}")],
        spare=1,
    ),
]
CAPS: Final[list[Column[CapLimit]]] = [
    Column("CAP", 12, lambda row: Span(row.name, "strong")),
    Column("PER", 5, lambda row: Span(row.cap.per), spare=2),
    Column("ON", 6, lambda row: Span(meters.METERS[row.field].noun), spare=1),
    _cap_figure("limits"),
    Column("SPENT", 7, lambda row: Span(row.spent), True),
    _cap_figure("reserved", 8),
    _cap_figure("left"),
    Column("USED", 13, lambda row: [*bar(row.share, 8), Span(f"{row.share:5.0%}")], spare=4),
    Column("RESETS IN", 9, _resets_in, True),
    Column("AT", 22, _resets, spare=3),
]
