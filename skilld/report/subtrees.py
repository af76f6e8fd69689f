"""What the runs under a root came to. A ledger line has only its run's own spend and outcome."""

from collections import OrderedDict
from typing import Final, TypeVar

from skilld.model import Record, to_nano_usd
from skilld.protocol.status import RunStatus, Setback, Subtree
from skilld.report.lineage import MAX_ANCESTORS
from skilld.report.sums import lacks_price

MAX_REMEMBERED_RUNS: Final = 10_000
# These end a run without anything having gone wrong in it.
_HARMLESS_REASONS: Final = ("parent_ended", "deferred")

_Value = TypeVar("_Value")


class Subtrees:
    """Adds each ended run to its highest known ancestor, in whatever order the lines come."""

    def __init__(self) -> None:
        self._below = OrderedDict[str, Subtree]()
        self._parents = OrderedDict[str, str]()

    def add(self, record: Record) -> None:
        if (above := record.parent) is None:
            return
        for _ in range(MAX_ANCESTORS):
            if above not in self._parents:
                break
            above = self._parents[above]
        parts = [self._below.pop(run) for run in {above, record.run} if run in self._below]
        _remember(self._below, above, joined(*parts, of_ended(record)))
        _remember(self._parents, record.run, above)

    def below(self, run_id: str) -> Subtree | None:
        """The ended runs under a root, or under a live run."""
        return self._below.get(run_id)


def of_ended(record: Record) -> Subtree:
    is_run = record.source != "late"
    setback = Setback(
        record.run, record.skill, record.outcome, record.budget_field or record.reason
    )
    return Subtree(
        runs=int(is_run),
        tokens=record.tokens,
        tool_calls=record.tool_calls,
        cost_nano_usd=to_nano_usd(record.cost_usd or 0),
        unpriced=lacks_price(record),
        estimated=record.estimated,
        setback=setback
        if is_run and record.outcome != "ok" and record.reason not in _HARMLESS_REASONS
        else None,
    )


def of_live(run: RunStatus) -> Subtree:
    return Subtree(
        runs=1,
        tokens=run.tokens,
        tool_calls=run.tool_calls,
        cost_nano_usd=to_nano_usd(run.cost_usd or 0),
        unpriced=run.cost_usd is None or run.unpriced,
        estimated=run.estimated,
    )


def joined(*parts: Subtree | None) -> Subtree:
    """The parts together. The first stop is their setback, or else the first other failure."""
    known = [part for part in parts if part is not None]
    setbacks = [part.setback for part in known if part.setback]
    return Subtree(
        runs=sum(part.runs for part in known),
        tokens=sum(part.tokens for part in known),
        tool_calls=sum(part.tool_calls for part in known),
        cost_nano_usd=sum(part.cost_nano_usd for part in known),
        unpriced=any(part.unpriced for part in known),
        estimated=any(part.estimated for part in known),
        setback=min(setbacks, key=lambda setback: not setback.is_stop, default=None),
    )


def _remember(table: OrderedDict[str, _Value], run_id: str, value: _Value) -> None:
    table[run_id] = value
    if len(table) > MAX_REMEMBERED_RUNS:
        table.popitem(last=False)
