"""Suggested budgets and caps, as TOML to paste."""

import glob
import re
from collections.abc import Iterator
from typing import Final

from skilld.config import Config
from skilld.figures import dollars
from skilld.history.suggest import PERCENTILE, CapSuggestion, Evidence, Suggestion, Suggestions
from skilld.text import counted

_BARE_KEY: Final = re.compile(r"[A-Za-z0-9_-]+")


def as_toml(found: Suggestions, config: Config, min_runs: int, headroom: float) -> Iterator[str]:
    yield f"# Each limit is the {PERCENTILE}th percentile of your history, times {headroom:g}."
    yield "# Add these to skilld.toml, and try them first with `skilld replay --config FILE`."
    for cap in found.caps:
        yield ""
        if any(each.name == cap.name for each in config.caps):
            yield "# Your configuration has a cap of this name already: replace it."
        yield from cap_toml(cap)
    for suggestion in (*found.jobs, *found.suggestions):
        yield ""
        yield from _budget_toml(suggestion, config)
    if found.too_few_runs:
        yield ""
        yield f"# Under {counted(min_runs, 'good run')}, too few to judge by (see --min-runs):"
        yield from (f"#   {_key(skill)}" for skill in found.too_few_runs)


def cap_toml(cap: CapSuggestion) -> Iterator[str]:
    """One `[[caps]]` table, under a comment that says what it would have done."""
    times = counted(cap.evidence.runs, "day")
    if cap.each:
        times = f"{times} of single conversations"
    is_money = cap.key == "max_cost_usd"
    excess = dollars(cap.excess) if is_money else counted(round(cap.excess), "billed token")
    saving = f", and saved up to {excess}" if cap.times_reached else ""
    yield f"# This would have been reached on {cap.times_reached:,} of {times}{saving}."
    yield from ("[[caps]]", f'name = "{cap.name}"', f'per = "{cap.per}"')
    if cap.each:
        yield f'each = "{cap.each}"'
    yield f"{cap.key} = {cap.limit:_}  # {_spelled(cap.evidence)}"


def _budget_toml(suggestion: Suggestion, config: Config) -> Iterator[str]:
    kind, name, tables = "skill", suggestion.skill or "", set(config.skills)
    if suggestion.job is not None:
        kind, name, tables = "job", suggestion.job, set(config.jobs)
    yield (
        f"# This would have stopped {suggestion.good_runs_stopped:,} of "
        f"{counted(suggestion.good_runs, 'good run')}."
    )
    if suggestion.estimated:
        yield "# Some of the figures are estimates."
    if suggestion.runs_cut_short:
        yield (
            f"# A budget or cap cut {counted(suggestion.runs_cut_short, 'other run')} short, "
            f"so the {kind} may need more."
        )
    if name in tables:
        yield f"# Your configuration has this {kind} already: replace any budget that it sets."
    yield f"[{kind}s.{_key(glob.escape(name))}.budget]"
    settings = {key: f"{key} = {limit:_}" for key, limit in suggestion.budget.items()}
    width = max(map(len, settings.values()))
    for key, seen in suggestion.evidence.items():
        yield f"{settings[key]:<{width}}  # {_spelled(seen)}"


def _spelled(seen: Evidence) -> str:
    median, p95, most = map(_figure, (seen.median, seen.p95, seen.most))
    return f"median {median}, p95 {p95}, most {most}"


def _figure(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"


def _key(name: str) -> str:
    if _BARE_KEY.fullmatch(name):
        return name
    safe = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08X}" for c in name)
    return f'"{"".join(safe)}"'
