"""Who waits for whom. Edges are read off the board when needed, so they cannot go stale.

Slots add no edges: a waiting run gives its slot up, so one always comes free. A cycle of these
edges is therefore exactly a deadlock.
"""

from collections.abc import Iterator
from typing import Final, Literal, NamedTuple

from skilld.kernel.board import Board
from skilld.kernel.queue import rank
from skilld.kernel.run import Run

MAX_PREEMPTIONS: Final = 3


class Edge(NamedTuple):
    kind: Literal["child", "lock", "lane"]
    target: Run
    path: str = ""


def edges(board: Board, run: Run) -> Iterator[Edge]:
    if run.awaited_children:
        for child in map(board.runs.__getitem__, run.children):
            if not child.detached and child.state != "done":
                yield Edge("child", child)
    for path, holder in lock_blockers(board, run):
        yield Edge("lock", holder, path)
    for frame in reversed(board.lanes.get(run.lane, ())):
        if frame is run or frame.id in run.callers:
            break
        yield Edge("lane", frame)


def lock_blockers(board: Board, run: Run) -> Iterator[tuple[str, Run]]:
    """A run may take what only its callers hold, since they cannot write while they wait."""
    for path, holder in board.holders(run.wants):
        if holder is not run and holder.id not in run.callers:
            yield path, holder


def earlier_waiter(board: Board, run: Run) -> tuple[str, Run] | None:
    if run.is_fresh_root:
        for wanted in run.wants:
            for path, queue in board.lock_waiters.overlapping(wanted):
                if rank(first := queue.by_rank[0]) < rank(run):
                    return path, first
    return None


def has_locks(board: Board, run: Run) -> bool:
    return not run.wants or not (any(lock_blockers(board, run)) or earlier_waiter(board, run))


def has_lane(board: Board, run: Run) -> bool:
    top = board.top(run.lane)
    if top is None or top is run:
        return True
    if run.state != "queued":
        return False
    return top.id in run.callers or (run.parent is None and can_cover(board, top, run))


def can_cover(board: Board, top: Run, root: Run) -> bool:
    """A top that is not executing is already at a safe point, and need not be asked."""
    return (
        top.state != "running"
        and root.effective_priority > top.effective_priority
        and not is_protected(board, top)
    )


def lacks_only_slot(board: Board, run: Run) -> bool:
    return (
        run.state in ("queued", "suspended", "blocked")
        and run.parked is None
        and has_lane(board, run)
        and has_locks(board, run)
    )


def is_protected(board: Board, run: Run) -> bool:
    """Pausing a lock holder would pause everyone behind the lock, with a file half written."""
    return (
        bool(run.holds)
        or run.preemptions >= MAX_PREEMPTIONS
        or any(board.runs[caller].holds for caller in run.callers)
    )
