"""The lines above the panes: the totals, the fullest caps, and whatever is wrong."""

from typing import Final

from skilld import figures, periods
from skilld.cli.live import columns, meters
from skilld.cli.live.snapshot import is_waiting
from skilld.cli.top.feed import Frame
from skilld.tables import ROOMY_CELLS, Span, bar, cells
from skilld.text import counted, plain

MAX_SLOT_CELLS: Final = 8
MAX_CAPS: Final = 4
MAX_PROBLEMS: Final = 3


def masthead(frame: Frame, width: int) -> list[list[Span]]:
    lines = [_joined(_totals(frame), width)]
    if caps := _caps(frame):
        lines.append(_joined(caps, width))
    problems = frame.summary.problems
    if rest := problems[MAX_PROBLEMS:]:
        problems = [*problems[:MAX_PROBLEMS], f"And {len(rest):,} more. Run `skilld doctor`."]
    return lines + [[Span(f"! {plain(problem)}", "bad")] for problem in problems]


def _totals(frame: Frame) -> list[list[Span]]:
    summary, entries = frame.summary, frame.snapshot.entries.values()
    waiting = sum(is_waiting(entry.status) for entry in entries)
    parts = [[Span("skilld", "heading")]]
    if summary.mode == "observe":
        parts.append([Span("observing only", "warn")])
    elif slots := summary.slots:
        meter = bar(summary.slots_in_use / slots, min(slots, MAX_SLOT_CELLS), "busy")
        parts.append([Span("slots ", "faint"), *meter, Span(f" {summary.slots_in_use}/{slots}")])
    parts.append([Span(counted(len(entries), "run"), "strong")])
    parts.append([Span(f"{waiting:,} waiting", "warn" if waiting else "faint")])
    if summary.today is not None:
        total = summary.today.total
        cost = figures.dollars(total.cost_usd, total.unpriced, total.estimated)
        parts.append([Span("today ", "faint"), Span(cost, "money")])
        parts[-1] += [Span(f" {columns.brief(total.tokens)}"), Span(" tok", "faint")]
    rate = sum(entry.tokens_per_second for entry in entries)
    return [*parts, [Span(columns.brief(rate)), Span(" tok/s", "faint")]]


def _caps(frame: Frame) -> list[list[Span]]:
    limits = sorted(columns.cap_limits(frame.summary.caps), key=lambda limit: -limit.share)
    return [_cap(limit) for limit in limits[:MAX_CAPS]]


def _cap(limit: columns.CapLimit) -> list[Span]:
    cap, field = limit
    return [
        Span("cap ", "faint"),
        Span(f"{plain(limit.name)} "),
        *bar(limit.share, 10),
        Span(f" {limit.spent} {meters.of_limit(field, cap.limits[field])}"),
        Span(f" {periods.spelled(cap.per)}", "faint"),
    ]


def _joined(parts: list[list[Span]], width: int) -> list[Span]:
    """As many whole parts as fit."""
    line, gap = parts[0], Span(" " * (2 if width < ROOMY_CELLS else 4))
    for part in parts[1:]:
        if cells(longer := [*line, gap, *part]) > width:
            break
        line = longer
    return line
