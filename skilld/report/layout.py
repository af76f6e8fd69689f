"""What a report says to a person, whether in a terminal or on a page: its tables and sentences."""

from collections.abc import Callable
from typing import Final, NamedTuple, TypeVar

from skilld.figures import count, dollars, duration, percent
from skilld.report.summary import CostCentre, Report
from skilld.text import plain

_Item = TypeVar("_Item")


class Column(NamedTuple):
    title: str
    text: Callable[[CostCentre], str]
    # A narrow terminal moves the details to a table of their own.
    detail: bool = False


class Section(NamedTuple):
    title: str
    explanation: str
    heads: tuple[str, ...]
    rows: list[tuple[str, ...]]
    text_columns: int = 1
    left_out: int = 0


_COST: Final = Column("cost", lambda row: dollars(row.cost_usd, row.unpriced, row.estimated))
_INCLUSIVE: Final = {
    "cost": lambda row: dollars(row.inclusive_cost_usd, row.inclusive_unpriced, row.estimated),
    "tokens": lambda row: count(row.inclusive_tokens, row.estimated),
}


def columns(report: Report) -> list[Column]:
    """The figures of a row, which stand between its name and its share."""
    inclusive = Column("inclusive", _INCLUSIVE[report.ranked_by])
    tokens = Column("tokens", lambda row: count(row.tokens, row.estimated))
    spend = [tokens, _COST] if report.ranked_by == "cost" else [_COST, tokens]
    return [
        Column("runs", lambda row: count(row.runs)),
        *spend,
        *([inclusive] if report.by == "skill" else []),
        Column("median", lambda row: count(row.median_tokens), detail=True),
        Column("p95", lambda row: count(row.p95_tokens), detail=True),
        Column("stops", lambda row: count(row.budget_stops), detail=True),
        Column("wait", lambda row: duration(row.wait_ms), detail=True),
        Column("share", lambda row: percent(row.share)),
    ]


def name(key: str | None, by: str = "skill") -> str:
    return f"(no {by})" if key is None else plain(key)


def shown_rows(report: Report, top: int) -> list[CostCentre]:
    """The dearest `top` rows; but days read best in order, and the latest matter most."""
    if report.by == "day":
        return sorted(report.rows, key=lambda row: str(row.key))[-top:]
    return _first(report.rows, top)


def heading(report: Report) -> str:
    days = " to ".join(dict.fromkeys(map(str, (report.first_day, report.last_day))))
    return f"{report.ranked_by.capitalize()} by {report.by}, {days}"


def footnotes(report: Report) -> list[str]:
    total = report.total
    notes = ["Median and p95 are tokens per run. Stops are runs that a budget or cap stopped."]
    if report.by == "skill":
        notes.insert(0, "Inclusive adds what a skill's runs called.")
    if total.estimated:
        notes.append(
            f"A figure with ~ includes estimates ({count(total.estimated_tokens)} tokens in all)."
        )
    if total.cost_usd is None:
        notes.append("No call has a price. Set your models' rates under [prices] in skilld.toml.")
    elif total.unpriced:
        tokens = count(total.unpriced_tokens)
        notes.append(f"A cost with + leaves out unpriced calls (in runs of {tokens} tokens).")
    if report.duplicates:
        notes.append(f"Lines found in more than one file count once ({count(report.duplicates)}).")
    return notes


def sections(report: Report, top: int) -> list[Section]:
    """The lesser tables that have any rows, at half the length of the main one."""
    shown = []
    for section in (_observed(report), _carried(report), _unused(report)):
        if rows := _first(section.rows, (top + 1) // 2):
            shown.append(section._replace(rows=rows, left_out=len(section.rows) - len(rows)))
    return shown


def _observed(report: Report) -> Section:
    rows: list[tuple[str, ...]] = [
        (
            name(seen.skill),
            f"{seen.verdict}: {plain(seen.reason)}",
            count(seen.runs),
            count(seen.tokens) if seen.verdict == "stop" else "",
            dollars(seen.cost_usd, seen.unpriced) if seen.verdict == "stop" else "",
        )
        for seen in report.observed
    ]
    return Section(
        "What enforcing would have done",
        "Observe mode let these runs go on. Tokens and cost are what stopping would have saved.",
        ("skill", "verdict", "runs", "tokens", "cost"),
        rows,
        text_columns=2,
    )


def _carried(report: Report) -> Section:
    rows: list[tuple[str, ...]] = [
        (name(c.skill), count(c.turns), count(c.tokens), dollars(c.cost_usd, c.unpriced))
        for c in report.carried
    ]
    return Section(
        "Carried into later turns",
        "Spent outside any skill while this one was still in context, and not charged to it.",
        ("skill", "turns", "tokens", "cost"),
        rows,
    )


def _unused(report: Report) -> Section:
    unused = report.unused or []
    tokens = count(sum(skill.line_tokens for skill in unused))
    return Section(
        "Listed, but never run in these days",
        f"Their index lines add about {tokens} tokens to each request that lists them all.",
        ("skill", "tokens"),
        [(name(skill.skill), count(skill.line_tokens, estimated=True)) for skill in unused],
    )


def _first(items: list[_Item], top: int) -> list[_Item]:
    return items[: top or None]
