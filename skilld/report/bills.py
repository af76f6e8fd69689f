"""What each skill costs in all: its runs, what it carried into later turns, and its rent.

A skill's rent is the price of its line in the prompt's index, which every model call repeats.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime
from typing import Final, NamedTuple

from msgspec import Struct

from skilld.model import NANO_PER_USD
from skilld.report.kinds import by_kind
from skilld.report.query import Query
from skilld.report.sums import Amount, Usage, UsageKey
from skilld.report.tally import Agent, Tally, day_of

DAYS_A_MONTH: Final = 30


class IndexLine(NamedTuple):
    """One skill's line in one agent's index. `names` are all that the ledger calls it by."""

    agent: Agent
    skill: str
    path: str
    tokens: int
    names: frozenset[str]
    has_run: bool


class Bill(Struct):
    """`rent_usd` is null where the index is not known, or no call that listed it has a price."""

    skill: str
    runs_usd: float | None
    carried_usd: float | None
    rent_usd: float | None
    total_usd: float | None
    runs_unpriced: bool
    runs_estimated: bool
    unpriced: bool
    estimated: bool


class Unused(Struct):
    """A skill with a line in the prompt's index and no run."""

    skill: str
    line_tokens: int
    host: str | None
    profile: str
    path: str
    last_used: date | None
    usd_per_month: float | None


def skills_run(tally: Tally) -> dict[Agent, set[str]]:
    """Each agent that has runs, and the skills among them."""
    ran: dict[Agent, set[str]] = {}
    for groups in (tally.groups, tally.left_out):
        for skill, sums in groups.items():
            for _, host, profile, _ in sums.usage:
                ran.setdefault((host, profile), set()).update([skill] if skill else [])
    return ran


def bills(tally: Tally, query: Query, index: Iterable[IndexLine]) -> list[Bill]:
    """Of the skills that ran or were carried, dearest first."""
    rents: dict[str, int] = {}
    token_rents = _token_rents(tally, query)
    for line in index:
        if (token_rent := token_rents[line.agent]) is not None:
            name = min(line.names & tally.groups.keys(), default=line.skill)
            rents[name] = rents.get(name, 0) + round(line.tokens * token_rent)
    found = []
    for skill in {*tally.groups, *tally.carried}:
        if skill is not None:
            own = tally.groups[skill].own() if skill in tally.groups else Amount()
            found.append(_bill(skill, own, tally.carried.get(skill, Amount()), rents.get(skill)))
    return sorted(found, key=lambda bill: (-(bill.total_usd or 0), bill.skill))


def _bill(skill: str, own: Amount, carried: Amount, rent_nano_usd: int | None) -> Bill:
    total = Amount(nano_usd=rent_nano_usd or 0, estimated=bool(rent_nano_usd))
    total.absorb(own)
    total.absorb(carried)
    return Bill(
        skill,
        own.cost_usd,
        carried.cost_usd,
        None if rent_nano_usd is None else rent_nano_usd / NANO_PER_USD,
        total.cost_usd,
        own.unpriced,
        own.estimated,
        total.unpriced,
        total.estimated,
    )


def unused(tally: Tally, query: Query, index: Iterable[IndexLine]) -> list[Unused]:
    """Dearest first. An agent's older lines name no host, and count with its newer ones."""
    token_rents = _token_rents(tally, query)
    days = {day for sums in tally.groups.values() for day in sums.daily}
    months = ((max(days) - min(days)).days + 1) / DAYS_A_MONTH if days else 1
    found: dict[tuple[str, str], Unused] = {}
    for line in sorted(index, key=lambda line: line.agent[0] is None):
        if line.has_run:
            continue
        host, profile = line.agent
        last = _last_use(tally, line.names, query)
        row = Unused(line.skill, line.tokens, host, profile, line.path, last, None)
        row = found.setdefault((profile, line.path), row)
        if (token_rent := token_rents[line.agent]) is not None:
            monthly = line.tokens * token_rent / months / NANO_PER_USD
            row.usd_per_month = round((row.usd_per_month or 0) + monthly, 9)
    return sorted(
        found.values(), key=lambda r: (-(r.usd_per_month or 0), -r.line_tokens, r.skill, r.profile)
    )


def _last_use(tally: Tally, names: Iterable[str], query: Query) -> date | None:
    times: list[datetime] = [tally.last_used[name] for name in names if name in tally.last_used]
    return day_of(max(times), query.zone) if times else None


def _token_rents(tally: Tally, query: Query) -> defaultdict[Agent, float | None]:
    """What one more token in each of an agent's prompts costs, in billionths of a dollar."""
    usages: defaultdict[Agent, list[tuple[UsageKey, Usage]]] = defaultdict(list)
    for sums in (*tally.groups.values(), *tally.left_out.values()):
        for key, usage in sums.usage.items():
            usages[key[1], key[2]].append((key, usage))
    rents: defaultdict[Agent, float | None] = defaultdict(lambda: None)
    for agent, used in usages.items():
        kinds = by_kind(used, query.repricer)
        *prompt_tokens, _ = kinds.tokens
        *prompt_nano_usd, _ = kinds.nano_usd
        if sum(prompt_tokens) and sum(prompt_nano_usd):
            rents[agent] = kinds.model_calls * sum(prompt_nano_usd) / sum(prompt_tokens)
    return rents
