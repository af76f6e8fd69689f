"""What each pane of `top` lists, as data."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Final, Generic, NamedTuple

from skilld.cli.live import columns
from skilld.cli.live.roots import EndedRow, row_name
from skilld.cli.live.snapshot import LiveRun, matcher, words_of
from skilld.cli.top.feed import Frame
from skilld.tables import Column, RowT
from skilld.text import NO_SKILL

SORTS: Final = {column.title.lower(): column for column in columns.RUNS if column.order}


class Lens(NamedTuple):
    """What the operator chose to see. With no `sort`, runs form a tree."""

    filter: str = ""
    sort: Column[LiveRun] | None = None
    is_reversed: bool = False

    def with_next_sort(self) -> "Lens":
        """From the right, where the figures are, and back to the tree."""
        cycle = [None, *reversed(SORTS.values()), None]
        return Lens(self.filter, cycle[cycle.index(self.sort) + 1])


@dataclass(frozen=True, eq=False)
class Pane(Generic[RowT]):
    """
    Attributes:
        words: what a filter looks at in a row.
        key: what the cursor follows from frame to frame.
        run: the id of the run that keys act on.
    """

    title: str
    when_empty: str
    columns: Sequence[Column[RowT]]
    rows: Callable[[Frame], list[RowT]]
    words: Callable[[RowT], str]
    key: Callable[[RowT], Hashable]
    run: Callable[[RowT], str | None] = lambda _: None


def _ended_rows(frame: Frame) -> list[EndedRow]:
    below = frame.summary.below_endings
    return [EndedRow(record, below.get(record.run)) for record in frame.summary.endings]


def _ended_words(row: EndedRow) -> str:
    record = row.record
    return f"{record.run} {row_name(record)} {record.profile} {record.origin} {row.outcome}"


RUNS: Final = Pane(
    "Runs",
    "No runs are live. Try: skilld run hello -- sleep 30",
    columns.RUNS,
    rows=lambda frame: list(frame.snapshot.entries.values()),
    words=lambda entry: words_of(entry.status),
    key=lambda entry: entry.status.run,
    run=lambda entry: entry.status.run,
)
WAITING: Final = Pane(
    "Waiting",
    "Nothing is waiting.",
    columns.WAITERS,
    lambda frame: frame.snapshot.waiters(),
    RUNS.words,
    RUNS.key,
    RUNS.run,
)
LOCKS: Final = Pane(
    "Locks",
    "No locks are held.",
    columns.LOCKS,
    rows=lambda frame: frame.snapshot.locks(),
    words=lambda lock: f"{lock.path} {words_of(lock.holder)}",
    key=lambda lock: (lock.path, lock.holder.run),
    run=lambda lock: lock.holder.run,
)
ENDED: Final = Pane(
    "Ended",
    "No run has ended today.",
    columns.ENDINGS,
    rows=_ended_rows,
    words=_ended_words,
    key=lambda row: row.record.run,
    run=lambda row: row.record.run,
)
TODAY: Final = Pane(
    "Today",
    "Nothing has run today.",
    columns.COST_CENTRES,
    rows=lambda frame: columns.shares(frame.summary.today) if frame.summary.today else [],
    words=lambda share: share.centre.skill or NO_SKILL,
    key=lambda share: share.centre.skill or "",
)
CAPS: Final = Pane(
    "Caps",
    "There are no caps. Add a [[caps]] table to skilld.toml.",
    columns.CAPS,
    rows=lambda frame: columns.cap_limits(frame.summary.caps),
    words=lambda limit: limit.name,
    key=lambda limit: (limit.name, limit.field),
)
PANES: Final[tuple[Pane[Any], ...]] = (RUNS, WAITING, LOCKS, ENDED, TODAY, CAPS)


def rows_of(pane: Pane[Any], frame: Frame, lens: Lens) -> list[Any]:
    matches = matcher(lens.filter)

    def keep(row: object) -> bool:
        return not lens.filter or matches(pane.words(row))

    if pane is RUNS and lens.sort is None:
        return frame.snapshot.tree(keep if lens.filter else None)
    rows = list(filter(keep, pane.rows(frame)))
    if pane is RUNS and lens.sort is not None:
        rows.sort(key=lens.sort.order, reverse=lens.is_reversed)
    return rows


def empty_text(pane: Pane[Any], frame: Frame, lens: Lens) -> str:
    if frame.summary.today is None and pane in (ENDED, TODAY):
        return "Reading the ledger."
    return "Nothing matches the filter." if lens.filter else pane.when_empty
