"""The lesser tables that follow a report's main one."""

from collections.abc import Iterator
from typing import NamedTuple

from skilld.figures import UNKNOWN, count, dollars, percent
from skilld.report.layout import change_columns, money_columns, name
from skilld.report.repricing import KINDS
from skilld.report.summary import CostCentre, Report, Spender
from skilld.text import plain


class Section(NamedTuple):
    title: str
    explanation: str
    heads: tuple[str, ...]
    rows: list[tuple[str, ...]]
    text_columns: int = 1
    left_out: int = 0


def sections(report: Report, top: int) -> list[Section]:
    """Those that have any rows. Each is a part of the main table's length."""
    half, quarter = -(-top // 2), -(-top // 4)
    found = [
        _first(_changes(report), quarter),
        *(_first(section, quarter) for section in _outside_skills(report)),
        _kinds(report.total),
        *(
            _first(section, half)
            for section in (_observed(report), _bills(report), _unused(report))
        ),
    ]
    return [section for section in found if section.rows]


def _first(section: Section, most: int) -> Section:
    rows = section.rows[: most or None]
    return section._replace(rows=rows, left_out=len(section.rows) - len(rows))


def _changes(report: Report) -> Section:
    def size(row: CostCentre) -> float:
        if report.ranked_by == "cost":
            return abs((row.cost_usd or 0) - (row.previous_cost_usd or 0))
        return abs(row.tokens - (row.previous_tokens or 0))

    columns = change_columns(report)
    changed = sorted(filter(size, report.rows), key=size, reverse=True) if columns else []
    return Section(
        "What changed most",
        "Against the period of the same length just before.",
        (report.by, *(column.title for column in columns)),
        [(name(row.key, report.by), *(c.text(row) for c in columns)) for row in changed],
    )


def _outside_skills(report: Report) -> Iterator[Section]:
    if (outside := report.outside_skills) is None:
        return
    money = money_columns(report)
    heads = ("tokens", *(column.title for column in money), "share")

    def figures(row: Spender) -> tuple[str, ...]:
        return count(row.tokens, row.estimated), *(c.text(row) for c in money), percent(row.share)

    def section(by: str, spenders: list[Spender]) -> Section:
        return Section(
            f"(no skill), by {by}",
            f"With skills' runs too: skilld report --by {by}",
            (by, *heads),
            [(name(row.name, by), *figures(row)) for row in spenders],
        )

    for by, spenders in (("job", outside.jobs), ("project", outside.projects)):
        if any(row.name for row in spenders):
            yield section(by, spenders)
    chats = section("conversation", outside.conversations)
    if outside.conversations_pruned:
        warning = "There were too many to keep, so a figure may be low."
        chats = chats._replace(explanation=f"{warning} {chats.explanation}")
    if any(row.part_of for row in outside.conversations):
        rows: list[tuple[str, ...]] = [
            (name(row.name), plain(row.part_of or ""), *figures(row))
            for row in outside.conversations
        ]
        chats = chats._replace(heads=("conversation", "part of", *heads), rows=rows, text_columns=2)
    yield chats


def _kinds(total: CostCentre) -> Section:
    def row(label: str, tokens: int, usd: float) -> tuple[str, ...]:
        is_estimated = total.estimated or total.kinds_estimated
        cost = dollars(usd or (None if total.unpriced else 0), total.unpriced, is_estimated)
        share = percent(usd / total.cost_usd if total.cost_usd else None)
        return label, count(tokens, total.estimated), cost, share

    parts = [
        (kind.replace("_", " "), getattr(total, f"{kind}_tokens"), getattr(total, f"{kind}_usd"))
        for kind in KINDS
    ]
    counted = sum(tokens for _, tokens, _ in parts)
    parts.append(("other", total.billed_tokens - counted, total.other_usd))
    notes = ["What providers billed."]
    if total.kinds_estimated:
        notes.append("Some runs have only a whole price, which is split by today's rates.")
    if total.other_usd:
        notes.append("Other is fees, and prices that cannot be split.")
    rows = [row(*part) for part in parts if counted and any(part[1:])]
    return Section("By kind of token", " ".join(notes), ("kind", "billed", "cost", "share"), rows)


def _observed(report: Report) -> Section:
    rows: list[tuple[str, ...]] = [
        (
            name(seen.skill),
            f"{seen.verdict}: {plain(seen.reason)}",
            count(seen.runs),
            count(seen.tokens, seen.estimated) if seen.verdict == "stop" else "",
            dollars(seen.cost_usd, seen.unpriced, seen.estimated) if seen.verdict == "stop" else "",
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


def _bills(report: Report) -> Section:
    carried = {row.skill: row for row in report.carried}
    rows: list[tuple[str, ...]] = []
    for bill in report.bills if carried or any(bill.rent_usd for bill in report.bills) else ():
        later = carried.get(bill.skill)
        rows.append(
            (
                name(bill.skill),
                dollars(bill.runs_usd, bill.runs_unpriced, bill.runs_estimated),
                dollars(later.cost_usd, later.unpriced, later.estimated) if later else dollars(0),
                _rent(bill.rent_usd),
                dollars(bill.total_usd, bill.unpriced, bill.estimated),
            )
        )
    return Section(
        "Each skill's whole bill",
        "Carried is what later turns spent while it was still in context, and rent is the price of "
        "its line in every prompt's index. Both are already in the total above.",
        ("skill", "its runs", "carried", "rent", "in all"),
        rows,
    )


def _unused(report: Report) -> Section:
    unused = report.unused or []
    monthly = sum(skill.usd_per_month or 0 for skill in unused)
    cost = f", at about {dollars(monthly)} a month in all" if monthly else ""
    rows: list[tuple[str, ...]] = [
        (
            name(skill.skill),
            plain(skill.profile),
            plain(skill.path),
            str(skill.last_used or "never"),
            count(skill.line_tokens, estimated=True),
            _rent(skill.usd_per_month),
        )
        for skill in unused
    ]
    return Section(
        "Listed, but never run in these days",
        f"Each has a line in the index of its profile's prompts{cost}.",
        ("skill", "profile", "path", "last use", "tokens", "a month"),
        rows,
        text_columns=4,
    )


def _rent(usd: float | None) -> str:
    return UNKNOWN if usd is None else dollars(usd, estimated=True)
