"""The finished report: ranked rows and what stands beside them. `docs/reports.md` explains it."""

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Any, Final, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType

from skilld.ledger.reader import Skipped
from skilld.model import NANO_PER_USD
from skilld.report.bills import Bill, IndexLine, Unused, bills, unused
from skilld.report.kinds import by_kind
from skilld.report.query import Grouping, Query
from skilld.report.repricing import KINDS
from skilld.report.sums import COUNTERS, Amount, Sums
from skilld.report.tally import Tally, day_of

Measure = Literal["cost", "tokens"]

MAX_PERIODS: Final = 92
MAX_CONVERSATIONS: Final = 100
# With more unpriced than this, a ranking in dollars could hide the dearest row.
MAX_UNPRICED_SHARE: Final = 0.1


class CostCentre(Struct, kw_only=True):
    key: str | None
    runs: int
    tokens: int
    tool_calls: int
    wall_ms: int
    cost_usd: float | None
    unpriced: bool
    estimated: bool
    share: float | None
    inclusive_tokens: int
    inclusive_cost_usd: float | None
    inclusive_unpriced: bool
    median_tokens: float | None
    p95_tokens: int | None
    budget_stops: int
    wait_ms: int
    model_calls: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    unpriced_tokens: int
    estimated_tokens: int
    trend: list[float]
    billed_tokens: int
    input_usd: float
    cache_read_usd: float
    cache_write_usd: float
    output_usd: float
    other_usd: float
    kinds_estimated: bool
    paid_usd: float | None
    subscription_usd: float
    subscription_calls: int
    assumed_usd: float
    inclusive_estimated: bool
    previous_cost_usd: float | UnsetType | None = UNSET
    previous_tokens: int | UnsetType = UNSET
    previous_unpriced: bool | UnsetType = UNSET
    previous_estimated: bool | UnsetType = UNSET


class Spender(Struct):
    """What one job, project or conversation spent outside any skill."""

    name: str | None
    runs: int
    tokens: int
    cost_usd: float | None
    paid_usd: float | None
    subscription_usd: float
    unpriced: bool
    estimated: bool
    share: float | None
    # A conversation's job, or else its project.
    part_of: str | None


class OutsideSkills(Struct):
    jobs: list[Spender]
    projects: list[Spender]
    conversations: list[Spender]
    # There were too many conversations to keep, so one may show too little.
    conversations_pruned: bool


class Carried(Struct):
    """What turns spent outside any skill while this skill's body was still in their context."""

    skill: str
    turns: int
    tokens: int
    cost_usd: float | None
    unpriced: bool
    estimated: bool = False


class Observed(Struct):
    """A verdict that `observe` mode held back, and what the runs spent after it."""

    skill: str | None
    verdict: Literal["stop", "wait"]
    reason: str
    runs: int
    tokens: int
    cost_usd: float | None
    unpriced: bool
    estimated: bool = False


class Report(Struct, kw_only=True):
    by: Grouping
    rows: list[CostCentre]
    total: CostCentre
    ranked_by: Measure
    first_day: date | None
    last_day: date | None
    period_days: int
    carried: list[Carried]
    observed: list[Observed]
    outside_skills: OutsideSkills | None
    bills: list[Bill]
    unused: list[Unused] | None
    # The first and last day of the period that `previous_` figures are of.
    compared_with: tuple[date, date] | None
    skipped: Skipped
    duplicates: int

    def as_json(self) -> dict[str, Any]:
        """The report as JSON. A row's `key` is named for the grouping: `"skill": "storyboard"`."""
        document: dict[str, Any] = msgspec.to_builtins(self)
        document["rows"] = [{self.by: row.pop("key"), **row} for row in document["rows"]]
        del document["total"]["key"], document["skipped"]["first_fault"]
        return document


class _Scale(Struct):
    """What rows are measured in and against, and the periods of their trends."""

    measure: Measure
    total: Amount
    first_day: date
    period_days: int
    periods: int

    def of(self, amount: Amount) -> int:
        return amount.nano_usd if self.measure == "cost" else amount.tokens

    def share(self, amount: Amount) -> float | None:
        if not self.of(self.total) or (self.measure == "cost" and amount.cost_usd is None):
            return None
        return round(self.of(amount) / self.of(self.total), 6)

    def trend(self, daily: dict[date, Amount]) -> list[float]:
        values = [0] * self.periods
        for day, amount in daily.items():
            values[(day - self.first_day).days // self.period_days] += self.of(amount)
        return [value / NANO_PER_USD if self.measure == "cost" else value for value in values]

    def rank(self, amounts: Iterable[tuple[Any, Amount]]) -> list[tuple[Any, Amount]]:
        return sorted(amounts, key=lambda a: (-self.of(a[1]), -a[1].tokens, -a[1].runs, str(a[0])))


def summarise(
    tally: Tally,
    query: Query,
    measure: Measure | None = None,
    index: Sequence[IndexLine] | None = None,
) -> Report:
    """The report. `index` has the lines of the agents' indexes of skills, if they are known."""
    total = _together(tally.groups.values())
    scale = _scale(total, measure)
    called = tally.lineage.called_by(key for key in tally.groups if key is not None)
    # What was spent on only in the period before is a change too.
    groups = {key: Sums() for key in tally.earlier} | tally.groups
    ranked = scale.rank((key, sums.own()) for key, sums in groups.items())
    rows = [_row(key, groups[key], called.get(key, Amount()), scale, query) for key, _ in ranked]
    total_row = _row(None, total, Amount(), scale, query)
    if query.compared:
        for row in rows:
            _compare(row, tally.earlier.get(row.key, Sums()).own())
        _compare(total_row, _together(tally.earlier.values()).own())
    is_by_skill = query.by == "skill"
    # Any other filter could hide a skill's runs.
    sees_all_runs = set(query.filters) <= {"profile", "host"}
    return Report(
        by=query.by,
        rows=rows,
        total=total_row,
        ranked_by=scale.measure,
        first_day=min(total.daily, default=None),
        last_day=max(total.daily, default=None),
        period_days=scale.period_days,
        carried=[
            Carried(
                skill,
                amount.runs,
                amount.tokens,
                amount.cost_usd,
                amount.unpriced,
                amount.estimated,
            )
            for skill, amount in scale.rank(tally.carried.items())
        ],
        observed=[
            Observed(skill, verdict, reason, a.runs, a.tokens, a.cost_usd, a.unpriced, a.estimated)
            for (skill, verdict, reason), a in scale.rank(tally.spared.items())
        ],
        outside_skills=_outside_skills(tally, query, scale) if is_by_skill else None,
        bills=bills(tally, query, index or ()) if is_by_skill else [],
        unused=unused(tally, query, index) if index is not None and sees_all_runs else None,
        compared_with=_period_before(query),
        skipped=tally.skipped,
        duplicates=tally.duplicates,
    )


def _together(groups: Iterable[Sums]) -> Sums:
    total = Sums()
    for sums in groups:
        total.absorb(sums)
    return total


def _period_before(query: Query) -> tuple[date, date] | None:
    if not (query.since and query.compared):
        return None
    last_moment = query.since - timedelta.resolution
    return day_of(query.since - query.compared, query.zone), day_of(last_moment, query.zone)


def _compare(row: CostCentre, before: Amount) -> None:
    row.previous_cost_usd, row.previous_tokens = before.cost_usd, before.tokens
    row.previous_unpriced, row.previous_estimated = before.unpriced, before.estimated


def _outside_skills(tally: Tally, query: Query, scale: _Scale) -> OutsideSkills:
    found = tally.unskilled.breakdown(query.owners)

    def spenders(
        amounts: dict[str | None, Amount], parts_of: dict[str | None, str | None], most: int | None
    ) -> list[Spender]:
        return [
            Spender(
                name,
                amount.runs,
                amount.tokens,
                amount.cost_usd,
                amount.paid_usd,
                amount.subscription_usd,
                amount.unpriced,
                amount.estimated,
                scale.share(amount),
                parts_of.get(name),
            )
            for name, amount in scale.rank(amounts.items())[:most]
        ]

    return OutsideSkills(
        spenders(found.jobs, {}, None),
        spenders(found.projects, {}, None),
        spenders(found.conversations, found.parts_of, MAX_CONVERSATIONS),
        tally.unskilled.is_pruned,
    )


def _scale(total: Sums, measure: Measure | None) -> _Scale:
    own = total.own()
    priced = own.nano_usd and total.unpriced_tokens <= own.tokens * MAX_UNPRICED_SHARE
    first_day = min(total.daily, default=date.max)
    days = (max(total.daily) - first_day + timedelta(days=1)).days if total.daily else 0
    period_days = max(1, -(-days // MAX_PERIODS))
    measure = measure or ("cost" if priced else "tokens")
    return _Scale(measure, own, first_day, period_days, -(-days // period_days))


def _row(key: str | None, sums: Sums, called: Amount, scale: _Scale, query: Query) -> CostCentre:
    own, inclusive = sums.own(), sums.own()
    inclusive.absorb(called)
    kinds = by_kind(sums.usage.items(), query.repricer)
    figures: dict[str, Any] = {name: getattr(sums, name) for name in COUNTERS}
    for kind, tokens, nano_usd in zip(KINDS, kinds.tokens, kinds.nano_usd, strict=True):
        figures |= {f"{kind}_tokens": tokens, f"{kind}_usd": nano_usd / NANO_PER_USD}
    return CostCentre(
        key=key,
        runs=own.runs,
        tokens=own.tokens,
        cost_usd=own.cost_usd,
        unpriced=own.unpriced,
        estimated=sums.estimated,
        share=scale.share(own),
        inclusive_tokens=inclusive.tokens,
        inclusive_cost_usd=inclusive.cost_usd,
        inclusive_unpriced=inclusive.unpriced,
        median_tokens=sums.run_tokens.median(),
        p95_tokens=sums.run_tokens.p95(),
        trend=scale.trend(sums.daily),
        model_calls=kinds.model_calls,
        billed_tokens=sum(kinds.tokens) + sums.kindless_tokens,
        other_usd=max(own.nano_usd - sum(kinds.nano_usd), 0) / NANO_PER_USD,
        kinds_estimated=kinds.is_estimated,
        paid_usd=own.paid_usd,
        subscription_usd=own.subscription_usd,
        assumed_usd=sums.assumed_nano_usd / NANO_PER_USD,
        inclusive_estimated=inclusive.estimated,
        **figures,
    )
