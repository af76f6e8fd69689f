"""The ledger's runs, put back together as trees. They wait on disk, so that memory stays flat."""

import sqlite3
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Final, Self

import msgspec
from msgspec import field

from skilld.errors import SkilldError
from skilld.history.spends import beyond, scaled, total_of
from skilld.ledger.reader import Line, Skipped, read_ledger
from skilld.model import Spend, to_nano_usd
from skilld.report.query import Query

# Far beyond what the daemon admits. A run deeper than this is taken as a root.
MAX_DEPTH: Final = 100
_LINES_AT_ONCE: Final = 1000

_SCHEMA: Final = """
    CREATE TABLE runs (id, parent, start_ms, is_late, line);
    CREATE TABLE places (run, parent, root);
"""
_PARENTS: Final = """
    SELECT (SELECT max(rowid) FROM runs WHERE id = child.parent AND NOT is_late)
    FROM runs AS child ORDER BY rowid
"""
_TREES: Final = """
    SELECT places.root, places.run, places.parent, runs.line FROM places
    CROSS JOIN runs ON runs.rowid = places.run CROSS JOIN runs AS root ON root.rowid = places.root
    ORDER BY root.start_ms, places.root, runs.start_ms, places.run
"""


class PastRun(Line, gc=False, eq=False):
    # Its own spend, with that of its `late` lines.
    used: Spend = field(default_factory=Spend)
    children: "list[PastRun]" = field(default_factory=list)

    @property
    def payer(self) -> str | None:
        """The run whose budget this one drew on."""
        return self.parent if self.sponsor is None else self.sponsor or None

    @property
    def is_loop(self) -> bool:
        """Whether an import or `observe` mode found it in a loop, and let it go on."""
        return self.would_stop == "loop"

    @property
    def is_good(self) -> bool:
        return self.outcome == "ok" and not self.is_loop

    def tree(self) -> "Iterator[PastRun]":
        """This run and all under it, parents first."""
        stack = [self]
        while stack:
            yield (run := stack.pop())
            stack += reversed(run.children)

    def drawn(self) -> Spend:
        """What its budget had to cover: its own spend, and that of the runs it called."""
        payers, spends = {self.run}, [self.used]
        for run in self.tree():
            if run is not self and run.payer in payers:
                payers.add(run.run)
                spends.append(run.used)
        return total_of(spends)

    def until_loop(self) -> Spend:
        """Its spend up to where a loop is stopped. Its line gives that in tokens and dollars."""
        if not self.is_loop:
            return self.used
        used, cost = self.used, to_nano_usd(self.would_save_usd)
        share = (cost, used.cost_nano_usd) if cost else (self.would_save_tokens, used.tokens)
        after = scaled(used, *share)
        after.tokens = self.would_save_tokens
        return beyond(used, after)


_decode: Final = msgspec.json.Decoder(PastRun).decode


class RunTrees:
    """The roots, oldest first. A run whose parent is not among the lines is a root."""

    def __init__(self, lines: Iterable[Line]) -> None:
        # With no name, SQLite makes a temporary file, and removes it itself.
        self._sql = sqlite3.connect("")
        self._count = 0
        try:
            self._sql.executescript(_SCHEMA)
            self._sql.executemany("INSERT INTO runs VALUES (?, ?, ?, ?, ?)", map(_row, lines))
            self._sql.execute("CREATE INDEX ids ON runs (id) WHERE NOT is_late")
            self._sql.executemany("INSERT INTO places VALUES (?, ?, ?)", self._places())
        except sqlite3.Error as error:
            raise no_room(error) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._sql.close()
        if isinstance(error, sqlite3.Error):
            raise no_room(error) from None

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[PastRun]:
        for root, rows in groupby(self._sql.execute(_TREES), itemgetter(0)):
            runs = {number: (_past_run(line), parent) for _, number, parent, line in rows}
            for run, parent in runs.values():
                if parent:
                    _attach(run, runs[parent][0])
            yield runs[root][0]

    def _places(self) -> Iterator[tuple[int, int, int]]:
        """Each line's number, with those of its parent and its root. Lines count from 1."""
        parents = array("q", [0])
        parents.extend(parent or 0 for (parent,) in self._sql.execute(_PARENTS))
        lateness = self._sql.execute("SELECT is_late FROM runs ORDER BY rowid")
        for number, (is_late,) in enumerate(lateness, 1):
            parent = parents[number]
            if is_late and parent:
                yield number, parent, _root(parent, parents)
            elif not is_late:
                root = _root(number, parents)
                self._count += root == number
                yield number, 0 if root == number else parent, root


def read_trees(
    state: Path, query: Query, skipped: Skipped, advance: Callable[[int], object] | None = None
) -> RunTrees:
    """Those of a state folder that the query selects, with whose work each is."""

    def selected() -> Iterator[Line]:
        lines = read_ledger(state, skipped, advance)
        while batch := list(islice(lines, _LINES_AT_ONCE)):
            query.owners.fill(batch)
            yield from query.select(batch)

    return RunTrees(selected() if state.is_dir() else ())


def start_ms_of(line: Line) -> int:
    return end_ms_of(line) - line.wall_ms


def end_ms_of(line: Line) -> int:
    return round(line.t.timestamp() * 1000)


def no_room(error: sqlite3.Error) -> SkilldError:
    return SkilldError(
        f"cannot sort the ledger's runs in a temporary file: {error}. "
        "Set TMPDIR to a folder with room for twice the ledger, or choose fewer with --since"
    )


def _row(line: Line) -> tuple[object, ...]:
    is_late = line.source == "late"
    return line.run or None, line.parent, start_ms_of(line), is_late, msgspec.json.encode(line)


def _root(number: int, parents: "array[int]") -> int:
    """Damaged lines can name each other as parents."""
    above = number
    for _ in range(MAX_DEPTH):
        if not parents[above]:
            return above
        above = parents[above]
    return number


def _past_run(line: bytes) -> PastRun:
    run = _decode(line)
    run.used = run.spend()
    return run


def _attach(run: PastRun, parent: PastRun) -> None:
    if run.source != "late":
        parent.children.append(run)
        return
    parent.used.add(run.used)
    if run.is_loop:
        parent.would_stop, parent.message = run.would_stop, parent.message or run.message
        parent.would_save_tokens += run.would_save_tokens
        parent.would_save_usd += run.would_save_usd
