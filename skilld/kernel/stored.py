"""What outlives the daemon, and how a board is rebuilt from it.

Times are on the kernel's own clock, which resumes where it stopped, so downtime costs no run
anything. Indexes and deadlines are not stored: they follow from the runs and the configuration.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, Final

from msgspec import Struct

from skilld.kernel import advisory, jobs, moves, wall
from skilld.kernel.accounts import Account
from skilld.kernel.board import Board
from skilld.kernel.providers import Traffic
from skilld.kernel.recent import Value
from skilld.kernel.run import Ending, JobRecord, Run
from skilld.kernel.turns.state import Turn
from skilld.model import PauseRule, QuotaReading

ENTRIES_PER_PART: Final = 256


class Stored(Struct, omit_defaults=True):
    """A part of the state, or what has changed in it. A run or turn that is `None` has left it."""

    now_ms: int
    serial: int
    runs: dict[str, Run | None] = {}
    endings: dict[str, tuple[int, Ending]] = {}
    keys: dict[str, tuple[int, str]] = {}
    contexts: dict[str, tuple[int, int]] = {}
    abandoned: dict[str, tuple[int, str]] = {}
    accounts: dict[str, Account] = {}
    traffic: dict[str, Traffic] = {}
    # This machine's name in a fleet, and how many machines that had when it was last reached.
    fleet: tuple[str, int] | None = None
    turns: dict[str, Turn | None] = {}
    closed_turns: dict[str, tuple[int, Turn]] = {}
    deferred: dict[str, tuple[int, tuple[str, ...]]] = {}
    jobs: dict[str, tuple[int, JobRecord]] = {}
    # Both are small, and written whole.
    holds: tuple[list[PauseRule], list[QuotaReading]] | None = None


def take_changes(board: Board) -> Stored | None:
    """The runs in it are the board's own, so encode it before the next event."""
    caps, providers = board.caps, board.providers
    has_totals = caps.changed or providers.changed or board.has_new_fleet or board.has_new_holds
    if not (board.changed or board.changed_turns or board.changed_recents or has_totals):
        return None
    changes = Stored(board.now_ms, board.serial, board.changed)
    changes.turns, board.changed, board.changed_turns = board.changed_turns, {}, {}
    while board.changed_recents:
        setattr(changes, *board.changed_recents.popitem())
    if has_totals:
        changes.accounts, changes.traffic = caps.changed, providers.changed
        changes.fleet = _fleet(board) if board.has_new_fleet else None
        changes.holds = (board.pauses, board.quotas) if board.has_new_holds else None
        caps.changed, providers.changed = {}, {}
        board.has_new_fleet = board.has_new_holds = False
    return changes


def snapshot(board: Board) -> Iterator[Stored]:
    """The whole state, in parts that are quick to encode. Encode each before the next event.

    Events may come between parts. Their changes, restored after the last part, put all of it right,
    since a change replaces an entry whole.
    """
    yield Stored(board.now_ms, board.serial, traffic=board.providers.traffic, fleet=_fleet(board))
    if board.pauses or board.quotas:
        yield Stored(board.now_ms, board.serial, holds=(board.pauses, board.quotas))
    tables: dict[str, Mapping[str, Any]] = {
        "runs": board.runs,
        "turns": board.turns,
        **{name: table.entries for name, table in board.recents().items()},
        "accounts": board.caps.accounts,
    }
    for field, table in tables.items():
        names = iter(list(table))
        while some := list(islice(names, ENTRIES_PER_PART)):
            part: Any = {name: table[name] for name in some if name in table}
            yield Stored(board.now_ms, board.serial, **{field: part})


def restore(board: Board, history: Iterable[Stored]) -> None:
    recents = board.recents()
    for stored in history:
        board.now_ms, board.serial = stored.now_ms, stored.serial
        _update(board.runs, stored.runs)
        _update(board.turns, stored.turns)
        for name, table in recents.items():
            table.load(getattr(stored, name), stored.now_ms)
        board.caps.accounts.update(stored.accounts)
        board.providers.load(stored.traffic, stored.now_ms)
        if stored.holds is not None:
            board.pauses, board.quotas = stored.holds
        if stored.fleet is not None:
            board.allowances.machine, board.allowances.machines = stored.fleet
    board.runs = dict(sorted(board.runs.items(), key=lambda item: item[1].serial))
    for run in board.runs.values():
        if run.held is not None:
            board.held[run] = None
            board.timers.set(run.id, "held", run.held[1])
        if run.state != "done":
            _index(board, run)
    for stack in board.lanes.values():
        stack.sort(key=lambda run: run.height)
    for turn in board.turns.values():
        board.closed_turns.discard(turn.id)
        if turn.place.lane is not None:
            board.lane_turns[turn.place.lane] = turn


def _update(table: dict[str, Value], changes: dict[str, Value | None]) -> None:
    for name, value in changes.items():
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value


def _fleet(board: Board) -> tuple[str, int]:
    return board.allowances.machine, board.allowances.machines


def _index(board: Board, run: Run) -> None:
    if run.key is not None:
        board.admit_keys[run.key] = run.id
    if run.parked is not None:
        board.parked[run] = None
    if run.job_run == run.id:
        jobs.begin(board, run)
    if run.state != "queued":
        board.lanes.setdefault(run.lane, []).append(run)
        advisory.take(board, run)
    for path in run.holds:
        board.lock_holders.open(path).append(run)
    if run.state == "running":
        board.runners.add(run)
    elif run.state != "calling":
        moves.enlist(board, run)
    wall.join_line(board, run)
