"""This month so far, and where its pace leads: for the month's cost, and for each cap."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Final
from zoneinfo import ZoneInfo

from skilld import periods
from skilld.errors import SkilldError
from skilld.ledger.feed import Feed
from skilld.ledger.reader import Line
from skilld.model import BudgetField
from skilld.protocol.checkup import Finding
from skilld.protocol.glance import CapOutlook, Glance, PastStop, Spending
from skilld.protocol.status import CapStatus, Setback
from skilld.report.sums import Amount
from skilld.report.times import midnight
from skilld.text import NO_SKILL

DAY: Final = timedelta(days=1)
RECENT: Final = DAY
MAX_STOPS: Final = 100
# One call at the start of a window is no pace, so at least this much of it counts as gone.
LEAST_WINDOW_SHARE: Final = 1 / 24
_LENGTHS: Final = {"hour": DAY / 24, "day": DAY, "week": 7 * DAY}


def now_in(timezone: str | None) -> datetime:
    return datetime.now(ZoneInfo(timezone)) if timezone else datetime.now().astimezone()


class Month:
    """The ledger's figures for the month of `now`. Each `catch_up` reads only what is new."""

    def __init__(self, state: Path, timezone: str | None, now: datetime) -> None:
        self._zone = ZoneInfo(timezone) if timezone else None
        self._first = now.date().replace(day=1)
        self._since = midnight(self._first, self._zone) - RECENT
        self._days: defaultdict[date, Amount] = defaultdict(Amount)
        self._stops: list[Line] = []
        self._folded: list[PastStop] = []
        self._fault: str | None = None
        self.feed = Feed(state, self._since.timestamp())

    def catch_up(self, now: datetime) -> None:
        self._fault, recently = None, now - RECENT
        self._stops = [line for line in self._stops if line.t >= recently]
        try:
            for line in self.feed.unread():
                # A clock that was wrong can have written any year.
                if self._since <= line.t < now + DAY:
                    self._days[line.t.astimezone(self._zone).date()].add_line(line)
                    if line.t >= recently and _is_stop(line):
                        self._stops.append(line)
        except SkilldError as error:
            self._fault = f"The figures are too low: {error}."
        self._folded = _folded(self._stops)

    def fill(self, glance: Glance, live: Amount, now: datetime) -> None:
        days = {day: sums for day, sums in self._days.items() if self._first <= day <= now.date()}
        glance.today = _spending([live, days.get(now.date(), Amount())])
        glance.month = month = _spending([live, *days.values()])
        if month.cost_usd is not None:
            # The days before the first work may be days before skilld.
            began = midnight(min(days, default=now.date()), self._zone)
            ends = midnight((self._first + 32 * DAY).replace(day=1), self._zone)
            to_come = month.cost_usd * ((ends - now) / max(now - began, DAY))
            glance.projected_month_usd = round(month.cost_usd + to_come, 4)
        glance.stops = self._folded
        if self._fault:
            glance.findings.append(Finding("daemon", "warning", self._fault))


def cap_outlooks(caps: Iterable[CapStatus], now: datetime) -> list[CapOutlook]:
    return gravest_outlooks(_outlook(cap, field, now) for cap in caps for field in cap.limits)


def gravest_outlooks(limits: Iterable[CapOutlook]) -> list[CapOutlook]:
    """One for each cap: its limit and account that run out first, or else are fullest."""
    first: dict[str, CapOutlook] = {}
    for each in sorted(limits, key=lambda each: (each.runs_out_at or "never", -share_of(each))):
        first.setdefault(each.name, each)
    return list(first.values())


def share_of(cap: CapOutlook) -> float:
    return cap.spent / cap.limit if cap.limit else 1.0


def _outlook(cap: CapStatus, field: BudgetField, now: datetime) -> CapOutlook:
    spent, limit, runs_out = cap.spent[field], cap.limits[field], None
    if spent >= limit:
        runs_out = now
    elif spent:
        resets = datetime.fromisoformat(cap.resets_at)
        length = _length(cap.per, now)
        gone = max(length - (resets - now), length * LEAST_WINDOW_SHARE)
        if (limit - spent) / spent < (resets - now) / gone:
            runs_out = now + gone * ((limit - spent) / spent)
    in_dollars = field == "cost_usd"
    return CapOutlook(
        *(cap.name, cap.each, cap.per, cap.action, field, spent, limit, cap.resets_at),
        runs_out_at=runs_out.astimezone(UTC).isoformat("T", "seconds") if runs_out else None,
        estimated=in_dollars and cap.estimated_calls > 0,
        unpriced=in_dollars and cap.uncounted_calls > 0,
    )


def _length(per: str, now: datetime) -> timedelta:
    if per == "month":
        return DAY * ((now.replace(day=1) + 32 * DAY).replace(day=1) - DAY).day
    return _LENGTHS.get(per) or timedelta(milliseconds=periods.rolling_ms(per) or 0)


def _is_stop(line: Line) -> bool:
    is_setback = line.outcome != "ok" and line.source in ("live", "spool")
    return is_setback and Setback(line.run, line.skill, line.outcome, line.reason).is_stop


def _folded(stops: list[Line]) -> list[PastStop]:
    """The latest first. A run that was stopped with its caller is part of that one stop."""
    stopped = {line.run for line in stops}
    by_cause: dict[tuple[str, str | None], PastStop] = {}
    for line in sorted(stops, key=lambda line: line.t, reverse=True):
        if line.parent not in stopped:
            name = line.job or line.skill or NO_SKILL
            stop = PastStop(line.t.isoformat(), line.run, name, line.outcome, line.reason, 0)
            by_cause.setdefault((name, line.reason or line.outcome), stop).count += 1
    return list(by_cause.values())[:MAX_STOPS]


def _spending(amounts: Iterable[Amount]) -> Spending:
    total = Amount()
    for amount in amounts:
        total.absorb(amount)
    money = total.cost_usd, total.subscription_usd
    return Spending(total.runs, total.tokens, *money, total.unpriced, total.estimated)
