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

# Python cannot shift a time near the ends of its calendar into another zone.
_EARLIEST: Final = datetime(1970, 1, 2, tzinfo=UTC)
_LATEST: Final = datetime(9999, 1, 1, tzinfo=UTC)
# Runs' tokens wait in lists, which are quick to add to but five times the size of a `Sample`.
_LINES_AT_ONCE: Final = 131_072
_time: Final = attrgetter("t")

# The skill, the verdict that it was spared, and the reason for that verdict.
Spared = tuple[str | None, Literal["stop", "wait"], str]


class Tally(Struct):
    groups: defaultdict[str | None, Sums] = field(default_factory=lambda: defaultdict(Sums))
    carried: defaultdict[str, Amount] = field(default_factory=lambda: defaultdict(Amount))
    spared: defaultdict[Spared, Amount] = field(default_factory=lambda: defaultdict(Amount))
    lineage: Lineage = field(default_factory=Lineage)
    profiles: set[str] = set()
    skipped: Skipped = field(default_factory=Skipped)
    duplicates: int = 0

    def absorb(self, other: "Tally") -> None:
        for key, sums in other.groups.items():
            self.groups[key].absorb(sums)
        for skill, amount in other.carried.items():
            self.carried[skill].absorb(amount)
        for spared, amount in other.spared.items():
            self.spared[spared].absorb(amount)
        self.lineage.absorb(other.lineage)
        self.profiles |= other.profiles
        self.skipped.absorb(other.skipped)

    def add(self, batches: Iterable[list[Line]], query: Query) -> None:
        cells: defaultdict[date, dict[str | None, _Cell]] = defaultdict(dict)
        run_tokens: defaultdict[str | None, list[int]] = defaultdict(list)
        unpacked = 0
        for lines in batches:
            selected = query.select(lines)
            if query.by == "skill":
                self.lineage.note(lines, selected)
                self.profiles |= {line.profile for line in selected}
            for line in selected:
                if line.carried_skill or line.would_stop or line.would_wait:
                    self._add_to_side_tables(line)
            if query.by == "model":
                selected = [part for line in selected for part in _by_model(line)]
            for day, same_day in _by_day(selected, query.zone):
                self._add_day(day, same_day, query, cells[day], run_tokens)
            unpacked += len(selected)
            if unpacked >= _LINES_AT_ONCE:
                self._pack(run_tokens)
                unpacked = 0
        self._pack(run_tokens)

    def _pack(self, run_tokens: dict[str | None, list[int]]) -> None:
        for key, tokens in run_tokens.items():
            self.groups[key].run_tokens.extend(tokens)
            tokens.clear()

    def _add_day(
        self,
        day: date,
        lines: list[Line],
        query: Query,
        cells: "dict[str | None, _Cell]",
        run_tokens: defaultdict[str | None, list[int]],
    ) -> None:
        # One flat loop: a call for each line would cost as much as all of its additions.
        keys = repeat(day.isoformat()) if query.by == "day" else map(attrgetter(query.by), lines)
        for key, line in zip(keys, lines, strict=False):
            try:
                sums, today, tokens = cells[key]
            except KeyError:
                sums = self.groups[key]
                today, tokens = sums.daily.setdefault(day, Amount()), run_tokens[key]
                cells[key] = sums, today, tokens
            today.tokens += line.tokens
            sums.tool_calls += line.tool_calls
            sums.wall_ms += line.wall_ms
            if line.source != "late":
                tokens.append(line.tokens)
                if line.outcome == "budget_exceeded":
                    sums.budget_stops += 1
            if line.wait_ms:
                sums.wait_ms += line.wait_ms
            if line.model_calls or line.input_tokens or line.output_tokens:
                sums.model_calls += line.model_calls
                sums.input_tokens += line.input_tokens
                sums.cache_read_tokens += line.cache_read_tokens
                sums.cache_write_tokens += line.cache_write_tokens
                sums.output_tokens += line.output_tokens
            if line.cost_usd:
                today.nano_usd += round(line.cost_usd * NANO_PER_USD)
            if line.unpriced_calls or (line.cost_usd is None and (line.tokens or line.model_calls)):
                sums.unpriced = True
                sums.unpriced_tokens += line.tokens
            if line.estimated:
                sums.estimated = True
                sums.estimated_tokens += line.tokens

    def _add_to_side_tables(self, line: Line) -> None:
        if line.carried_skill and line.skill is None:
            carried = self.carried[line.carried_skill]
            carried.add_run(line.tokens, line.cost_usd, lacks_price(line))
            carried.runs -= line.source == "late"
        if line.would_stop:
            unpriced = lacks_price(line) and line.would_save_tokens > 0
            stopped = self.spared[line.skill, "stop", line.would_stop]
            stopped.add_run(line.would_save_tokens, line.would_save_usd, unpriced)
            stopped.runs -= line.source == "late"
        if line.would_wait:
            self.spared[line.skill, "wait", line.would_wait].runs += 1


# A group's sums, its amount for one day, and its runs' tokens: one look-up finds all three.
_Cell = tuple[Sums, Amount, list[int]]


def _by_day(lines: list[Line], zone: tzinfo | None) -> Iterator[tuple[date, list[Line]]]:
    """Lines by day. They are nearly in order, so a sort is cheaper than converting each."""
    lines = sorted(lines, key=_time)
    start = 0
    while start < len(lines):
        day = min(max(lines[start].t, _EARLIEST), _LATEST).astimezone(zone).date()
        end = bisect_left(lines, midnight(day + timedelta(days=1), zone), start + 1, key=_time)
        yield day, lines[start:end]
        start = end


def _by_model(line: Line) -> list[Line]:
    """Split a run that used several models. The run itself counts once, under the busiest."""
    if not line.models:
        return [line]
    models = sorted(line.models.items(), key=lambda item: -item[1].billed_tokens)
    parts = [
        structs.replace(
            line,
            model=model or None,
            tokens=spend.tokens,
            model_calls=spend.model_calls,
            input_tokens=spend.input_tokens,
            cache_read_tokens=spend.cache_read_tokens,
            cache_write_tokens=spend.cache_write_tokens,
            output_tokens=spend.output_tokens,
            cost_usd=spend.cost_usd if 0 <= spend.cost_nano_usd < 10**24 else None,
            unpriced_calls=spend.unpriced_calls,
        )
        for model, spend in models
    ]
    main, *others = parts
    main.tokens = line.tokens - sum(part.tokens for part in others)
    if min(part.tokens for part in parts) < 0:
        return [line]
    for part in others:
        part.source = "late"
        part.tool_calls = part.wall_ms = part.wait_ms = 0
    return parts
