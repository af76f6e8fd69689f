"""Proposes budgets and caps, from what good runs and ordinary days needed."""

import math
import statistics
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime
from decimal import ROUND_CEILING, Decimal
from typing import Final, Literal, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from skilld.history.reading import plausible
from skilld.history.run_trees import PastRun, start_ms_of
from skilld.history.spends import total_of
from skilld.model import NANO_PER_USD, Spend

PERCENTILE: Final = 95
DEFAULT_MIN_RUNS: Final = 5
DEFAULT_HEADROOM: Final = 1.5
# A cap is in dollars unless more of the calls than this have no price.
MAX_UNPRICED_SHARE: Final = 0.05
# With more in one day, a conversation may be taken for two.
MAX_OPEN_CONVERSATIONS: Final = 100_000


class _Measure(NamedTuple):
    # What a run used, or NaN if its line cannot say.
    read: Callable[[PastRun, Spend], float]
    # Work that has hardly used a thing so far must still be able to use a little.
    least: float
    most: float


def _cost_usd(_: PastRun, drawn: Spend) -> float:
    is_priced = drawn.cost_nano_usd and not drawn.unpriced_calls
    return drawn.cost_nano_usd / NANO_PER_USD if is_priced else math.nan


def _wall_seconds(run: PastRun, _: Spend) -> float:
    """A transcript's times include waiting for a person, which a budget does not count."""
    return math.nan if run.source == "import" else run.wall_ms / 1000


_MEASURES: Final = {
    "max_tokens": _Measure(lambda _, drawn: drawn.tokens, 1000, 10**15),
    "max_tool_calls": _Measure(lambda _, drawn: drawn.tool_calls, 5, 10**15),
    "max_wall_seconds": _Measure(_wall_seconds, 60, 10**9),
    "max_cost_usd": _Measure(_cost_usd, 0.05, 10**9),
}
_CAP_BOUNDS: Final = {"max_cost_usd": (1, 10**9), "max_billed_tokens": (10**6, 10**15)}


class Evidence(Struct):
    runs: int
    median: float
    p95: float
    most: float


class Suggestion(Struct, kw_only=True, omit_defaults=True):
    """A budget for a skill or for a job."""

    skill: str | None = None
    job: str | None = None
    budget: dict[str, float]
    evidence: dict[str, Evidence]
    good_runs: int
    good_runs_stopped: int
    # These ended early, so what they needed is unknown.
    runs_cut_short: int
    estimated: bool


class CapSuggestion(Struct):
    """A daily cap. `evidence` is of days, or of each conversation's days."""

    name: str
    per: Literal["day"]
    each: Literal["conversation"] | None
    key: str
    limit: float
    evidence: Evidence
    times_reached: int
    # What was spent beyond it, in the unit of `key`.
    excess: float


class Suggestions(Struct):
    suggestions: list[Suggestion]
    too_few_runs: list[str]
    jobs: list[Suggestion]
    caps: list[CapSuggestion]


class _Runs:
    """Those of one skill or job. For each measure, what each good run used."""

    def __init__(self) -> None:
        self.amounts = {name: array("d") for name in _MEASURES}
        self.cut_short, self.is_estimated = 0, False

    def add(self, runs: list[PastRun], drawn: Spend) -> None:
        """One run, which for a job is a whole tree."""
        self.cut_short += any(run.outcome == "budget_exceeded" for run in runs)
        if all(run.is_good or (run.outcome == "refused" and run is not runs[0]) for run in runs):
            self.is_estimated = self.is_estimated or any(run.estimated for run in runs)
            for name, measure in _MEASURES.items():
                self.amounts[name].append(measure.read(runs[0], drawn))


class _Totals:
    """What each of many days or conversations spent."""

    def __init__(self) -> None:
        self.amounts = {key: array("d") for key in _CAP_BOUNDS}
        self._open: dict[str, tuple[int, int]] = {}

    def add(self, name: str, spend: Spend) -> None:
        cost, tokens = self._open.get(name, (0, 0))
        self._open[name] = cost + spend.cost_nano_usd, tokens + spend.billed_tokens
        if len(self._open) > MAX_OPEN_CONVERSATIONS:
            self.end_day()

    def end_day(self) -> None:
        for cost, tokens in self._open.values():
            if cost:
                self.amounts["max_cost_usd"].append(cost / NANO_PER_USD)
            if tokens:
                self.amounts["max_billed_tokens"].append(tokens)
        self._open.clear()


def suggest(
    roots: Iterable[PastRun],
    timezone: str | None = None,
    min_runs: int = DEFAULT_MIN_RUNS,
    headroom: float = DEFAULT_HEADROOM,
) -> Suggestions:
    """Each limit is a 95th percentile times `headroom`. `roots` come oldest first."""
    skills: defaultdict[str, _Runs] = defaultdict(_Runs)
    jobs: defaultdict[str, _Runs] = defaultdict(_Runs)
    days, conversations, whole, today = _Totals(), _Totals(), Spend(), date.min
    zone = ZoneInfo(timezone) if timezone else None
    for root in roots:
        runs = list(root.tree())
        for run in runs:
            if run.skill is not None:
                skills[run.skill].add([run], run.drawn())
        spend = total_of(run.until_loop() for run in runs)
        if root.job is not None:
            jobs[root.job].add(runs, spend)
        day = datetime.fromtimestamp(plausible(start_ms_of(root)) / 1000, zone).date()
        if day > today:
            today = day
            days.end_day()
            conversations.end_day()
        whole.add(spend)
        days.add("", spend)
        if root.conversation is not None:
            conversations.add(root.conversation, spend)

    found = Suggestions([], [], [], [])
    for skill, used in sorted(skills.items()):
        if suggestion := _budget(used, min_runs, headroom):
            suggestion.skill = skill
            found.suggestions.append(suggestion)
        else:
            found.too_few_runs.append(skill)
    for job, used in sorted(jobs.items()):
        if suggestion := _budget(used, min_runs, headroom):
            suggestion.job = job
            found.jobs.append(suggestion)
    is_priced = whole.unpriced_calls <= MAX_UNPRICED_SHARE * whole.model_calls
    key = "max_cost_usd" if whole.cost_nano_usd and is_priced else "max_billed_tokens"
    for totals in (days, conversations):
        totals.end_day()
        if len(totals.amounts[key]) >= min_runs:
            found.caps.append(_cap(totals.amounts[key], key, headroom, totals is conversations))
    return found


def _budget(runs: _Runs, min_runs: int, headroom: float) -> Suggestion | None:
    budget, evidence = {}, {}
    is_stopped = bytearray(len(runs.amounts["max_tokens"]))
    for name, measure in _MEASURES.items():
        known = sorted(amount for amount in runs.amounts[name] if not math.isnan(amount))
        if len(known) < min_runs:
            continue
        evidence[name] = _evidence(known)
        budget[name] = _limit(name, evidence[name].p95 * headroom, measure.least, measure.most)
        for number, amount in enumerate(runs.amounts[name]):
            is_stopped[number] |= amount > budget[name]
    if not budget:
        return None
    return Suggestion(
        budget=budget,
        evidence=evidence,
        good_runs=len(is_stopped),
        good_runs_stopped=sum(is_stopped),
        runs_cut_short=runs.cut_short,
        estimated=runs.is_estimated,
    )


def _cap(amounts: Sequence[float], key: str, headroom: float, is_each: bool) -> CapSuggestion:
    evidence = _evidence(sorted(amounts))
    limit = _limit(key, evidence.p95 * headroom, *_CAP_BOUNDS[key])
    over = [amount - limit for amount in amounts if amount > limit]
    if is_each:
        return CapSuggestion(
            "each-conversation", "day", "conversation", key, limit, evidence, len(over), sum(over)
        )
    return CapSuggestion("daily", "day", None, key, limit, evidence, len(over), sum(over))


def _evidence(ordered: list[float]) -> Evidence:
    p95 = ordered[math.ceil(len(ordered) * PERCENTILE / 100) - 1]
    figures = statistics.median(ordered), p95, ordered[-1]
    return Evidence(len(ordered), *(int(each) if each.is_integer() else each for each in figures))


def _limit(key: str, amount: float, least: float, most: float) -> float:
    """Rounded up to two significant digits: more would claim a precision that history lacks."""
    exact = Decimal(f"{min(max(amount, least), most):.12g}")
    limit = float(exact.quantize(Decimal(1).scaleb(exact.adjusted() - 1), ROUND_CEILING))
    return limit if key == "max_cost_usd" else math.ceil(limit)
