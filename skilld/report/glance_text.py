"""`skilld status` in words: a screen, which also suits a chat, and a status line."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Final

from skilld import figures, periods
from skilld.protocol.checkup import sentences, verdict
from skilld.protocol.glance import CapOutlook, Glance, Spending, Worded
from skilld.report.outlook import share_of
from skilld.text import counted

MAX_ROWS: Final = 5
LABEL_WIDTH: Final = 10


def worded(glance: Glance) -> Worded:
    return Worded(glance, list(_lines(glance)), _line(glance))


def _lines(glance: Glance) -> Iterator[str]:
    now = datetime.fromisoformat(glance.at)
    yield verdict(glance.findings)
    yield ""
    if glance.today is None or glance.month is None:
        yield from _section("Today", ["The ledger is still being read."])
    else:
        live = f", {glance.live_runs:,} live" if glance.live_runs else ""
        runs = counted(glance.today.runs, "run")
        yield from _section("Today", [f"{_spent(glance.today)} in {runs}{live}"])
        yield from _section("Month", [_spent(glance.month) + _projection(glance)])
    caps = [_cap(cap, now) for cap in glance.caps]
    if not caps:
        caps = ["none are set" if glance.mode else "unknown without the daemon"]
    yield from _section("Caps", caps, "caps")
    windows = [
        f"{quota.provider} {quota.window}: {quota.used_percent:.0f}% used, "
        f"resets in {_span(quota.resets_ms / 1000 - now.timestamp())}"
        for quota in glance.quotas
    ]
    yield from _section("Windows", windows)
    yield from _section(
        "Paused", [f"{rule.spelled}, until `skilld resume`" for rule in glance.pauses]
    )
    held = [
        f"{h.name}, until `skilld extend {h.run}` or `skilld kill {h.run}`" for h in glance.held
    ]
    yield from _section("Held", held, "ps")
    stops = [
        f"{stop.name}: {stop.reason or stop.outcome}, "
        f"{f'{stop.count:,} times, last ' if stop.count > 1 else ''}"
        f"{_span(-_seconds_until(stop.t, now))} ago (`skilld why {stop.run}`)"
        for stop in glance.stops
    ]
    yield from _section("Stops", stops, "tail")
    yield from _section("Problems", sentences(glance.findings, "problem"), "doctor")
    warnings = [f.message for f in glance.findings if f.severity != "problem"]
    shown = {f.message for f in glance.findings if f.check == "paused"}
    yield from _section("Notes", [each for each in warnings if each not in shown], "doctor")


def _section(label: str, rows: Sequence[str], command: str = "status --json") -> Iterator[str]:
    if rest := rows[MAX_ROWS:]:
        rows = [*rows[:MAX_ROWS], f"and {len(rest):,} more (`skilld {command}`)"]
    for number, row in enumerate(rows):
        yield f"{'' if number else label:<{LABEL_WIDTH}}{row}"


def _line(glance: Glance) -> str:
    parts = [f"{_dollars(glance.today)} today"] if glance.today else []
    if cap := max(glance.caps, key=share_of, default=None):
        parts.append(f"{cap.name} {int(share_of(cap) * 100)}%")
    if quota := max(glance.quotas, key=lambda quota: quota.used_percent, default=None):
        parts.append(f"{quota.window} {quota.used_percent:.0f}%")
    if glance.mode == "observe":
        parts.append("observing")
    if glance.pauses:
        parts.append("paused")
    if glance.held:
        parts.append(f"{len(glance.held):,} held")
    if problems := sentences(glance.findings, "problem"):
        parts.append(counted(len(problems), "problem"))
    # tmux takes `#` for the start of a style or a format.
    return f"skilld: {', '.join(parts) or 'up'}".replace("#", "\N{FULLWIDTH NUMBER SIGN}")


def _dollars(spending: Spending) -> str:
    return figures.dollars(spending.cost_usd, spending.unpriced, spending.estimated)


def _spent(spending: Spending) -> str:
    if spending.cost_usd is None:
        return f"{counted(spending.tokens, 'token')} with no price"
    covered = f" ({figures.dollars(spending.subscription_usd)} of it under a subscription)"
    return _dollars(spending) + (covered if spending.subscription_usd else "")


def _projection(glance: Glance) -> str:
    if not glance.projected_month_usd:
        return ""
    return f", and about {figures.dollars(glance.projected_month_usd)} by its end at this pace"


def _cap(cap: CapOutlook, now: datetime) -> str:
    used = f"{figures.count(cap.spent)} of {figures.count(cap.limit)} {cap.field.replace('_', ' ')}"
    if cap.field == "cost_usd":
        spent = figures.dollars(cap.spent, cap.unpriced, cap.estimated)
        used = f"{spent} of {figures.dollars(cap.limit, exact=True)}"
    resets = _span(_seconds_until(cap.resets_at, now))
    is_rolling = cap.per not in periods.CALENDAR
    if cap.spent >= cap.limit:
        outlook = f"spent, {'eases' if is_rolling else 'resets'} in {resets}"
    elif cap.runs_out_at:
        outlook = f"runs out in {_span(_seconds_until(cap.runs_out_at, now))} at this pace"
    else:
        outlook = "lasts at this pace" if is_rolling else f"lasts until it resets in {resets}"
    name = f"{cap.name} ({cap.each})" if cap.each else cap.name
    only_warns = " (it only warns)" if cap.action == "warn" else ""
    return f"{name}: {used} {periods.spelled(cap.per)}, {outlook}{only_warns}"


def _seconds_until(moment: str, now: datetime) -> float:
    return (datetime.fromisoformat(moment) - now).total_seconds()


def _span(seconds: float) -> str:
    return figures.duration(max(round(seconds), 1) * 1000)
