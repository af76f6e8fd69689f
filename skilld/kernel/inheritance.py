"""Priority inheritance.

Low holds a lock, High wants it, and Middle keeps Low from a slot: High now waits for Middle. So a
run borrows the priority of whatever waits on it. The loan is worked out from the current waiters
each time they change, and no old value is ever put back.
"""

from collections.abc import Iterable

from skilld.kernel import moves, rooms, throttle
from skilld.kernel.board import Board
from skilld.kernel.queue import Sorted, urgency
from skilld.kernel.run import Run
from skilld.kernel.waits import is_protected


def refresh(board: Board) -> None:
    """Deadlocks are broken before this runs, so loans flow along an acyclic graph and settle."""
    while board.stale_priorities:
        stale, board.stale_priorities = board.stale_priorities, {}
        for run in stale:
            if run.state != "done" and (borrowed := _borrowed(board, run)) != run.borrowed:
                reprioritize(board, run, run.priority, borrowed)


def loan_to_children(run: Run) -> int:
    """A turn's own priority is a default, and must not lift a skill that asked for less."""
    return run.borrowed if run.skill is None else run.effective_priority


def reprioritize(board: Board, run: Run, priority: int, borrowed: int) -> None:
    is_listed = run.state in ("queued", "suspended", "blocked")
    if is_listed:
        moves.delist(board, run)
    run.priority, run.borrowed = priority, borrowed
    if is_listed:
        moves.enlist(board, run)
    elif board.runners.discard(run):
        board.runners.add(run)
        throttle.reorder(board, run)
        rooms.reorder(board, run)

    board.stale_priorities.update(dict.fromkeys(map(board.runs.__getitem__, run.children)))
    if run.state != "queued":
        stack = board.lanes[run.lane]
        if stack[-1] is not run:
            board.stale_priorities[stack[stack.index(run) + 1]] = None
    moves.mark_lane(board, run)
    board.touch(run)


def _borrowed(board: Board, run: Run) -> int:
    loans = [loan_to_children(board.runs[run.callers[0]]) if run.callers else 0]
    for path in run.holds:
        loans += [_best_loan(queue.by_urgency, run) for _, queue in board.lock_waiters.around(path)]
        loans.append(_best_loan(_inner_waiters(board, path), run))
    if run.state != "queued":
        stack = board.lanes[run.lane]
        index = stack.index(run)
        if index and stack[index - 1].id not in run.callers:
            loans.append(stack[index - 1].effective_priority)
        # A waiter that could preempt the top must not lift it out of its own reach.
        if stack[-1] is run and run.lane in board.lane_waiters and is_protected(board, run):
            loans.append(_best_loan(board.lane_waiters[run.lane].by_urgency, run))
    return max(loans)


def _inner_waiters(board: Board, held: str) -> Iterable[Run]:
    """Gathered once for a held folder. `moves` keeps them up to date from then on."""
    if held not in board.inner_waiters:
        for _, queue in board.lock_waiters.inside(held):
            waiters = board.inner_waiters.setdefault(held, Sorted(urgency))
            for waiter in queue.by_urgency:
                waiters.add(waiter)
    return board.inner_waiters.get(held, ())


def _best_loan(by_urgency: Iterable[Run], holder: Run) -> int:
    for waiter in by_urgency:
        if waiter is not holder and holder.id not in waiter.callers:
            return waiter.effective_priority
    return 0
