"""What a report's main table says to a person, whether in a terminal or on a page."""

from collections.abc import Callable
from typing import Any, NamedTuple

from skilld.figures import UNKNOWN, count, dollars, duration, percent
from skilld.report.query import CALENDAR_GROUPINGS
from skilld.report.summary import CostCentre, Report
from skilld.text import counted, plain


class Column(NamedTuple):
    title: str
    text: Callable[[Any], str]
    # A narrow terminal moves the details to a table of their own.
    detail: bool = False


def columns(report: Report) -> list[Column]:
    """The figures of a row, which stand between its name and its share."""
    money, changes = money_columns(report), change_columns(report)
    is_crowded = len(money) + len(changes) > 1
    tokens = Column("tokens", lambda row: count(row.tokens, row.estimated))
    billed = Column("billed", lambda row: count(row.billed_tokens, row.estimated), is_crowded)
    if report.ranked_by == "cost":
        spend = [tokens._replace(detail=is_crowded), billed, *money]
        inclusive = Column("inclusive", _inclusive_cost, detail=True)
    else:
        spend = [*money, billed, tokens]
        inclusive = Column("inclusive", _inclusive_tokens, detail=True)
    return [
        Column("runs", lambda row: count(row.runs)),
        *spend,
        *changes,
        *([inclusive] if report.by == "skill" else []),
        Column("median", lambda row: count(row.median_tokens), detail=True),
        Column("p95", lambda row: count(row.p95_tokens), detail=True),
        Column("stops", lambda row: count(row.budget_stops), detail=True),
        Column("wait", lambda row: duration(row.wait_ms), detail=True),
        Column("share", lambda row: percent(row.share)),
    ]


def money_columns(report: Report) -> list[Column]:
    """The cost, in two parts if a subscription covers any of it."""
    if not _has_subscription(report):
        return [Column("cost", lambda row: dollars(row.cost_usd, row.unpriced, row.estimated))]
    return [
        Column("paid", lambda row: _part(row.paid_usd, row)),
        Column("subscription", lambda row: _part(row.subscription_usd, row)),
    ]


def _has_subscription(report: Report) -> bool:
    return bool(report.total.subscription_calls or report.total.subscription_usd)


def _part(usd: float | None, row: CostCentre) -> str:
    """An unpriced call could belong to either part."""
    known = None if row.cost_usd is None else usd
    return dollars(known, row.unpriced, row.estimated and bool(usd))


def change_columns(report: Report) -> list[Column]:
    if report.compared_with is None:
        return []
    if report.ranked_by == "cost":
        return [Column("before", _cost_before), Column("change", _change_in_cost)]
    return [
        Column("before", lambda row: count(row.previous_tokens, row.previous_estimated)),
        Column("change", _change_in_tokens),
    ]


def _cost_before(row: Any) -> str:
    return dollars(row.previous_cost_usd, row.previous_unpriced, row.previous_estimated)


def _change_in_cost(row: Any) -> str:
    if row.cost_usd is None or row.previous_cost_usd is None:
        return UNKNOWN
    change = round(row.cost_usd - row.previous_cost_usd, 9)
    is_unsure = row.estimated or row.previous_estimated or row.unpriced or row.previous_unpriced
    return _signed(change, dollars(abs(change)), is_unsure)


def _change_in_tokens(row: Any) -> str:
    change = row.tokens - row.previous_tokens
    return _signed(change, count(abs(change)), row.estimated or row.previous_estimated)


def _signed(change: float, size: str, is_unsure: bool) -> str:
    sign = "+" if change > 0 else "-" if change else ""
    return f"{'~' if is_unsure else ''}{sign}{size}"


def _inclusive_cost(row: CostCentre) -> str:
    return dollars(row.inclusive_cost_usd, row.inclusive_unpriced, row.inclusive_estimated)


def _inclusive_tokens(row: CostCentre) -> str:
    return count(row.inclusive_tokens, row.inclusive_estimated)


def name(key: str | None, by: str = "skill") -> str:
    return f"(no {by})" if key is None else plain(key)


def shown_rows(report: Report, top: int) -> list[CostCentre]:
    """The dearest `top` rows; but dates read best in order, and the latest matter most."""
    if report.by in CALENDAR_GROUPINGS:
        return sorted(report.rows, key=lambda row: str(row.key))[-top:]
    return report.rows[: top or None]


def heading(report: Report) -> str:
    days = _days(report.first_day, report.last_day) if report.first_day else "no runs"
    before = f", against {_days(*report.compared_with)}" if report.compared_with else ""
    return f"{report.ranked_by.capitalize()} by {report.by}, {days}{before}"


def _days(*ends: object) -> str:
    return " to ".join(dict.fromkeys(map(str, ends)))


def footnotes(report: Report) -> list[str]:
    total = report.total
    notes = [
        "Tokens are what runs added to their conversations. Billed tokens are what providers "
        "counted: the whole prompt again, on every call.",
        "Median and p95 are tokens per run. Stops are runs that a budget or cap stopped.",
    ]
    if report.by == "skill":
        notes.insert(1, "Inclusive adds what a skill's runs called.")
    if _has_subscription(report):
        calls = counted(total.subscription_calls, "call")
        notes.append(
            f"A subscription covered {calls}, shown at list price and not as paid. Every other "
            "figure in dollars has both parts."
        )
    if total.estimated:
        notes.append(
            f"A figure with ~ includes estimates ({count(total.estimated_tokens)} tokens in all)."
        )
    if total.cost_usd is None:
        notes.append("No call has a price. Set your models' rates under [prices] in skilld.toml.")
    elif total.unpriced:
        tokens = count(total.unpriced_tokens)
        notes.append(f"A cost with + leaves out unpriced calls (in runs of {tokens} tokens).")
    if total.assumed_usd:
        assumed = dollars(total.assumed_usd, estimated=True)
        notes.append(f"Budgets and caps were charged {assumed} for the unpriced calls.")
    if report.duplicates:
        notes.append(f"Lines found in more than one file count once ({count(report.duplicates)}).")
    return notes
