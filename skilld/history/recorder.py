"""Turns a host's turns into the ledger lines that its adapter would have caused."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import structs

from skilld.history.books import Books
from skilld.history.policies import Policies
from skilld.history.spends import beyond, part_of, total_of, weight_of
from skilld.history.turns import Call, Passed, Stretch, Turn
from skilld.model import DEFAULT_TIER, LEDGER_VERSION, ORIGIN_PRIORITY, Manifest, Record, Spend
from skilld.pricing.prices import Prices
from skilld.timestamps import timestamp


class _Caller(NamedTuple):
    """The run that started a subagent, and the skills that were active then."""

    run: str | None = None
    skills: frozenset[str | None] = frozenset()
    priority: int | None = None
    end_ms: int = 0


@dataclass
class _Run:
    id: str
    stretch: Stretch
    skill: str | None
    manifest: Manifest
    priority: int
    end_ms: int
    parent: str | None
    sponsor: str | None = None
    estimated: bool = False
    models: defaultdict[str | None, Spend] = field(default_factory=lambda: defaultdict(Spend))


class Recorder:
    def __init__(self, books: Books, prices: Prices, policies: Policies, passed: Passed) -> None:
        self._books = books
        self._prices = prices
        self._policies = policies
        self._passed = passed

    def records(self, turn: Turn) -> Iterator[Record]:
        """The lines that the ledger lacks, children before their parents as in live work."""
        return self._records(turn, _Caller())

    def _records(self, turn: Turn, caller: _Caller) -> Iterator[Record]:
        runs = self._runs(turn, caller)
        is_due = bool(turn.calls)
        for subagent in turn.subagents:
            active = [run for run in runs if run.stretch.start_ms <= subagent.start_ms] or runs[:1]
            has_line = is_due or self._books.imported(active[-1].id) is not None
            skills = caller.skills | {run.stretch.skill for run in active}
            above = _Caller(
                active[-1].id if has_line else None, skills, active[-1].priority, turn.end_ms
            )
            for delegated in subagent.turns:
                yield from self._records(delegated, above)
        for run in reversed(runs) if is_due else ():
            if record := self._news(turn, run):
                if run is runs[0] and caller.run and record.source == "import":
                    record.detached = turn.end_ms > caller.end_ms
                self._books.add(record)
                yield record

    def _runs(self, turn: Turn, caller: _Caller) -> list[_Run]:
        """A root for the turn, and a run for each skill, which follows the one before."""
        first, *loaded = turn.stretches
        priority = ORIGIN_PRIORITY[turn.origin] if caller.priority is None else caller.priority
        runs = [_Run(turn.key, first, None, Manifest(), priority, turn.end_ms, caller.run)]
        self._pay(runs, first.calls)
        for number, stretch in enumerate(loaded, 1):
            # A subagent that opens or is given its parent's skill only reads it.
            if stretch.skill not in caller.skills:
                runs.append(self._follower(turn, number, runs))
            self._pay(_sharers(runs), stretch.calls)
        return runs

    def _follower(self, turn: Turn, number: int, earlier: list[_Run]) -> _Run:
        stretch, parent = turn.stretches[number], earlier[-1]
        skill, manifest = self._policies.find(
            stretch.skill or "", turn.profile, turn.lane, turn.workdir
        )
        priority = parent.priority if manifest.priority is None else manifest.priority
        run = _Run(
            f"{turn.key}-{number}", stretch, skill, manifest, priority, turn.end_ms, parent.id
        )
        callers = [each for each in earlier if not each.skill or skill in each.manifest.depends_on]
        if callers[-1] is not parent:
            run.sponsor = callers[-1].id
        for before in earlier[earlier.index(callers[-1]) + 1 :]:
            before.end_ms = min(before.end_ms, stretch.start_ms)
        return run

    def _pay(self, runs: list[_Run], calls: list[Call]) -> None:
        models: defaultdict[str | None, Spend] = defaultdict(Spend)
        is_estimated = len(runs) > 1
        for call in calls:
            cost = self._prices.cost_nano_usd(
                call.spend,
                call.model,
                call.provider,
                unix_seconds=call.at_ms / 1000,
                hour_cache_write_tokens=call.hour_cache_write_tokens,
            )
            if cost is None and call.host_rate:
                cost, is_estimated = round(call.host_rate * weight_of(call.spend)), True
            call.spend.cost_nano_usd, call.spend.unpriced_calls = cost or 0, int(cost is None)
            models[call.model].add(call.spend)
        for model, spend in models.items():
            for index, run in enumerate(runs):
                run.models[model].add(part_of(spend, index, len(runs)))
                run.estimated = run.estimated or is_estimated

    def _news(self, turn: Turn, run: _Run) -> Record | None:
        """The run's line, or a `late` one if its turn went on after an earlier import."""
        spend, counted = total_of(run.models.values()), self._books.imported(run.id)
        if counted is None:
            return self._record(turn, run, spend)
        more = beyond(spend, counted)
        self._passed.known_calls += spend.model_calls - more.model_calls
        if not (more.prompt_tokens or more.output_tokens or more.tool_calls):
            return None
        return structs.replace(
            self._record(turn, run, more),
            run=f"{run.id}+{spend.billed_tokens}.{spend.tool_calls}",
            parent=run.id,
            source="late",
            wall_ms=0,
            models=None,
            follows=False,
            sponsor=None,
        )

    def _record(self, turn: Turn, run: _Run, spend: Spend) -> Record:
        models = {model: part for model, part in run.models.items() if model}
        carried = None if run.skill else turn.carried_skill
        return Record(
            # Half a millisecond more, so that the last one survives being a float.
            t=timestamp(turn.end_ms / 1000),
            skill=run.skill,
            priority=run.priority,
            tier=None if run.skill is None else run.manifest.tier or DEFAULT_TIER,
            tokens=spend.tokens,
            tool_calls=spend.tool_calls,
            wall_ms=max(0, run.end_ms - run.stretch.start_ms),
            outcome="cancelled" if turn.interrupted else "ok",
            budget_field=None,
            run=run.id,
            parent=run.parent,
            profile=turn.profile,
            v=LEDGER_VERSION,
            origin=turn.origin,
            wait_ms=0,
            cost_usd=spend.cost_usd,
            model_calls=spend.model_calls,
            input_tokens=spend.input_tokens,
            cache_read_tokens=spend.cache_read_tokens,
            cache_write_tokens=spend.cache_write_tokens,
            output_tokens=spend.output_tokens,
            unpriced_calls=spend.unpriced_calls,
            model=max(models, key=lambda model: models[model].billed_tokens, default=None),
            models=models if len(models) > 1 else None,
            estimated=turn.estimated or run.estimated,
            lane=turn.lane,
            follows=run.skill is not None,
            sponsor=run.sponsor,
            carried_skill=carried
            and self._policies.find(carried, turn.profile, turn.lane, turn.workdir)[0],
            source="import",
        )


def _sharers(runs: list[_Run]) -> list[_Run]:
    """The latest run, with the skills that were pasted together with it."""
    pasted = [run for run in runs if run.stretch.pasted]
    return pasted if runs[-1].stretch.pasted else runs[-1:]
