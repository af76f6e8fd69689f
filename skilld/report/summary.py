"""The finished report: ranked rows and what stands beside them. `docs/reports.md` explains it."""

from collections.abc import Iterable
from datetime import date, timedelta
from typing import Any, Final, Literal

import msgspec
from msgspec import Struct

from skilld.ledger.reader import Skipped
from skilld.model import NANO_PER_USD
from skilld.report.query import Grouping, Query
from skilld.report.sums import COUNTERS, Amount, Sums
from skilld.report.tally import Tally

Measure = Literal["cost", "tokens"]

MAX_PERIODS: Final = 92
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


class Carried(Struct):
    """What turns spent outside any skill while this skill's body was still in their context."""

    skill: str
    turns: int
    tokens: int
    cost_usd: float | None
    unpriced: bool


class Observed(Struct):
    """A verdict that `observe` mode held back, and what the runs spent after it."""

    skill: str | None
    verdict: Literal["stop", "wait"]
    reason: str
    runs: int
    tokens: int
    cost_usd: float | None
    unpriced: bool


class Unused(Struct):
    """A skill with a line in the prompt's index and no run."""

    skill: str
    line_tokens: int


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
    unused: list[Unused] | None = None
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


def summarise(tally: Tally, query: Query, measure: Measure | None = None) -> Report:
    total = Sums()
    for sums in tally.groups.values():
        total.absorb(sums)
    scale = _scale(total, measure)
    called = tally.lineage.called_by(key for key in tally.groups if key is not None)
    ranked = scale.rank((key, sums.own()) for key, sums in tally.groups.items())
    return Report(
        by=query.by,
        rows=[_row(key, tally.groups[key], called.get(key, Amount()), scale) for key, _ in ranked],
        total=_row(None, total, Amount(), scale),
        ranked_by=scale.measure,
        first_day=min(total.daily, default=None),
        last_day=max(total.daily, default=None),
        period_days=scale.period_days,
        carried=[
            Carried(skill, amount.runs, amount.tokens, amount.cost_usd, amount.unpriced)
            for skill, amount in scale.rank(tally.carried.items())
        ],
        observed=[
            Observed(skill, verdict, reason, a.runs, a.tokens, a.cost_usd, a.unpriced)
            for (skill, verdict, reason), a in scale.rank(tally.spared.items())
        ],
        skipped=tally.skipped,
        duplicates=tally.duplicates,
    )


def _scale(total: Sums, measure: Measure | None) -> _Scale:
    own = total.own()
    priced = own.nano_usd and total.unpriced_tokens <= own.tokens * MAX_UNPRICED_SHARE
    first_day = min(total.daily, default=date.max)
    days = (max(total.daily) - first_day + timedelta(days=1)).days if total.daily else 0
    period_days = max(1, -(-days // MAX_PERIODS))
    measure = measure or ("cost" if priced else "tokens")
    return _Scale(measure, own, first_day, period_days, -(-days // period_days))


def _row(key: str | None, sums: Sums, called: Amount, scale: _Scale) -> CostCentre:
    own, inclusive = sums.own(), sums.own()
    inclusive.absorb(called)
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
        **{name: getattr(sums, name) for name in COUNTERS},
    )
