"""Adds ledger lines up by group. `_add_day` runs once for every line, and sets a report's speed."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import repeat
from operator import attrgetter
from typing import Final, Literal

from msgspec import Struct, field, structs

from skilld.ledger.reader import Line, Skipped
from skilld.model import NANO_PER_USD
from skilld.report.lineage import Lineage
from skilld.report.query import Query
from skilld.report.sums import Amount, Sums, lacks_price
from skilld.report.times import midnight
from skilld.report.unskilled import Unskilled

# Python cannot shift a time near the ends of its calendar into another zone.
_EARLIEST: Final = datetime(1970, 1, 2, tzinfo=UTC)
_LATEST: Final = datetime(9999, 1, 1, tzinfo=UTC)
# Runs' tokens wait in lists, which are quick to add to but five times the size of a `Sample`.
_LINES_AT_ONCE: Final = 131_072
_time: Final = attrgetter("t")

# The skill, the verdict that it was spared, and the reason for that verdict.
Spared = tuple[str | None, Literal["stop", "wait"], str]
# A host and a profile, which share one index of skills.
Agent = tuple[str | None, str]
Groups = defaultdict[str | None, Sums]


class Tally(Struct):
    """
    Attributes:
        earlier: the groups of the compared period.
        left_out: the groups that only `--skill` hides. Their calls pay the chosen skills' rent.
        last_used: when each skill last ran, if the report is of a period.
    """

    groups: Groups = field(default_factory=lambda: defaultdict(Sums))
    earlier: Groups = field(default_factory=lambda: defaultdict(Sums))
    left_out: Groups = field(default_factory=lambda: defaultdict(Sums))
    carried: defaultdict[str, Amount] = field(default_factory=lambda: defaultdict(Amount))
    spared: defaultdict[Spared, Amount] = field(default_factory=lambda: defaultdict(Amount))
    unskilled: Unskilled = field(default_factory=Unskilled)
    lineage: Lineage = field(default_factory=Lineage)
    last_used: dict[str, datetime] = {}
    skipped: Skipped = field(default_factory=Skipped)
    duplicates: int = 0

    def absorb(self, other: "Tally", query: Query) -> None:
        for name in ("groups", "earlier", "left_out", "carried", "spared"):
            ours = getattr(self, name)
            for key, theirs in getattr(other, name).items():
                ours[key].absorb(theirs)
        self.unskilled.absorb(other.unskilled)
        self.unskilled.prune(query.owners)
        self.lineage.absorb(other.lineage)
        self._note_uses(other.last_used.items())
        self.skipped.absorb(other.skipped)

    def add(self, batches: Iterable[list[Line]], query: Query) -> None:
        adders = [_Adder(groups, query) for groups in (self.groups, self.earlier, self.left_out)]
        now, earlier, left_out = adders
        for lines in batches:
            query.complete(lines)
            selected = of_any_skill = query.matching(query.in_period(lines), apart_from="skill")
            if "skill" in query.filters:
                selected = query.matching(of_any_skill)
                if query.by == "skill":
                    left_out.add([x for x in of_any_skill if not query.allows_skill(x.skill)])
            if query.by == "skill":
                self._add_skills(lines, selected, query)
            for line in of_any_skill:
                if line.carried_skill or line.would_stop or line.would_wait:
                    self._add_to_side_tables(line, query)
            now.add(selected)
            earlier.add(query.matching(query.in_period_before(lines)))
        for adder in adders:
            adder.pack()

    def _add_skills(self, lines: list[Line], selected: list[Line], query: Query) -> None:
        self.lineage.note(lines, selected)
        self.unskilled.add([line for line in selected if line.skill is None])
        self.unskilled.prune(query.owners)
        if query.since or query.until:
            self._note_uses((line.skill, line.t) for line in lines if line.skill)

    def _note_uses(self, uses: Iterable[tuple[str, datetime]]) -> None:
        for skill, moment in uses:
            if moment > self.last_used.setdefault(skill, moment):
                self.last_used[skill] = moment

    def _add_to_side_tables(self, line: Line, query: Query) -> None:
        if line.carried_skill and line.skill is None and query.allows_skill(line.carried_skill):
            self.carried[line.carried_skill].add_line(line)
        if line.would_stop and query.allows_skill(line.skill):
            unpriced = lacks_price(line) and line.would_save_tokens > 0
            stopped = self.spared[line.skill, "stop", line.would_stop]
            stopped.add_run(line.would_save_tokens, line.would_save_usd, unpriced)
            stopped.runs -= line.source == "late"
            stopped.estimated |= line.estimated
        if line.would_wait and query.allows_skill(line.skill):
            self.spared[line.skill, "wait", line.would_wait].runs += 1


# A group's sums, its amount for one day, and its runs' tokens: one look-up finds all three.
_Cell = tuple[Sums, Amount, list[int]]


class _Adder:
    """Adds lines to their groups. `pack` must follow the last of them."""

    def __init__(self, groups: Groups, query: Query) -> None:
        self._groups, self._query = groups, query
        self._cells: defaultdict[date, dict[str | None, _Cell]] = defaultdict(dict)
        self._run_tokens: defaultdict[str | None, list[int]] = defaultdict(list)
        self._unpacked = 0

    def add(self, lines: list[Line]) -> None:
        if self._query.by == "model":
            lines = [part for line in lines for part in _by_model(line)]
        for day, same_day in _by_day(lines, self._query.zone):
            self._add_day(day, same_day)
        self._unpacked += len(lines)
        if self._unpacked >= _LINES_AT_ONCE:
            self.pack()

    def pack(self) -> None:
        for key, tokens in self._run_tokens.items():
            self._groups[key].run_tokens.extend(tokens)
        self._run_tokens.clear()
        self._cells.clear()
        self._unpacked = 0

    def _add_day(self, day: date, lines: list[Line]) -> None:
        # One flat loop: a call for each line would cost as much as all of its additions.
        cells = self._cells[day]
        for key, line in zip(_keys(self._query.by, day, lines), lines, strict=False):
            try:
                sums, today, run_tokens = cells[key]
            except KeyError:
                sums = self._groups[key]
                today, run_tokens = sums.daily.setdefault(day, Amount()), self._run_tokens[key]
                cells[key] = sums, today, run_tokens
            tokens = line.tokens
            today.tokens += tokens
            sums.tool_calls += line.tool_calls
            sums.wall_ms += line.wall_ms
            if line.source != "late":
                run_tokens.append(tokens)
                if line.outcome == "budget_exceeded":
                    sums.budget_stops += 1
            if line.wait_ms:
                sums.wait_ms += line.wait_ms
            nano_usd = round(line.cost_usd * NANO_PER_USD) if line.cost_usd else 0
            today.nano_usd += nano_usd
            if line.output_usd or line.input_usd or line.cache_read_usd or line.cache_write_usd:
                usage = sums.usage[line.model, line.host, line.profile, True]
                usage.input_nano_usd += round(line.input_usd * NANO_PER_USD)
                usage.cache_read_nano_usd += round(line.cache_read_usd * NANO_PER_USD)
                usage.cache_write_nano_usd += round(line.cache_write_usd * NANO_PER_USD)
                usage.output_nano_usd += round(line.output_usd * NANO_PER_USD)
            else:
                usage = sums.usage[line.model, line.host, line.profile, False]
                usage.unsplit_nano_usd += nano_usd
            usage.model_calls += line.model_calls
            usage.input_tokens += line.input_tokens
            usage.cache_read_tokens += line.cache_read_tokens
            usage.cache_write_tokens += line.cache_write_tokens
            usage.output_tokens += line.output_tokens
            if tokens > line.cache_read_tokens:
                billed = line.input_tokens + line.cache_read_tokens + line.cache_write_tokens
                if tokens > (billed := billed + line.output_tokens):
                    sums.kindless_tokens += tokens - billed
            if line.subscription_calls or line.subscription_usd:
                sums.subscription_calls += line.subscription_calls
                today.subscription_nano_usd += round(line.subscription_usd * NANO_PER_USD)
            if line.unpriced_calls or (line.cost_usd is None and (tokens or line.model_calls)):
                sums.unpriced = True
                sums.unpriced_tokens += tokens
                sums.assumed_nano_usd += round(line.assumed_usd * NANO_PER_USD)
            if line.estimated:
                sums.estimated = True
                sums.estimated_tokens += tokens


def _keys(by: str, day: date, lines: list[Line]) -> Iterator[str | None]:
    """Each line's group. A week is named by its Monday."""
    match by:
        case "day":
            return repeat(day.isoformat())
        case "week":
            return repeat((day - timedelta(days=day.weekday())).isoformat())
        case "month":
            return repeat(f"{day:%Y-%m}")
    return map(attrgetter(by), lines)


def day_of(moment: datetime, zone: tzinfo | None) -> date:
    return min(max(moment, _EARLIEST), _LATEST).astimezone(zone).date()


def _by_day(lines: list[Line], zone: tzinfo | None) -> Iterator[tuple[date, list[Line]]]:
    """Lines by day. They are nearly in order, so a sort is cheaper than converting each."""
    lines = sorted(lines, key=_time)
    start = 0
    while start < len(lines):
        day = day_of(lines[start].t, zone)
        end = bisect_left(lines, midnight(day + timedelta(days=1), zone), start + 1, key=_time)
        yield day, lines[start:end]
        start = end


def _by_model(line: Line) -> list[Line]:
    """Split a run that used several models. The run itself counts once, under the busiest."""
    if not line.models:
        return [line]
    parts = []
    for model, spend in sorted(line.models.items(), key=lambda item: -item[1].billed_tokens):
        if not all(0 <= figure < 10**24 for figure in structs.astuple(spend)):
            return [line]
        part = structs.replace(line, model=model or None)
        part.set_spend(spend)
        parts.append(part)
    main, *others = parts
    main.tokens = line.tokens - sum(part.tokens for part in others)
    main.tool_calls = line.tool_calls
    if main.tokens < 0:
        return [line]
    for part in others:
        part.source = "late"
        part.tool_calls = part.wall_ms = part.wait_ms = 0
    return parts
