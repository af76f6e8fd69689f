"""What happens when each kind of timer fires."""

from collections.abc import Callable
from typing import Final

from skilld.kernel import budgets, endings, leases, parking, preemption, throttle, waits
from skilld.kernel.board import Board
from skilld.kernel.dispatch import settle
from skilld.kernel.run import Run, Stop
from skilld.kernel.timers import Kind

# How often a condition that did not hold when its time came is looked at again.
RECHECK_SECONDS: Final = 1


def advance(board: Board, now_ms: int) -> None:
    if (next_ms := board.timers.next_ms) is not None and next_ms <= now_ms:
        now_ms = _fire(board, now_ms)
    if now_ms > board.now_ms:
        board.now_ms = now_ms


def _fire(board: Board, now_ms: int) -> int:
    """Each due timer at its own time, so that a late driver changes no outcome.

    Returns how far the clock may go.
    """
    board.timers_left = board.slice_size if board.timers_left and not board.stale_trees else 0
    while board.timers_left and (timer := board.timers.pop_due(now_ms)):
        board.timers_left -= 1
        at_ms, run_id, kind = timer
        board.now_ms = max(board.now_ms, at_ms)
        run = board.runs[run_id]
        if run.state != "done" or kind in ("wall", "held"):
            _ON_EXPIRY[kind](board, run)
            settle(board)
    if not board.timers_left and (next_ms := board.timers.next_ms) is not None:
        return min(now_ms, next_ms)
    return now_ms


def _wall_spent(board: Board, run: Run) -> None:
    budgets.exhaust(board, run, "wall_ms")


def _grace_over(board: Board, run: Run) -> None:
    assert run.stop is not None
    if any(child.stop is None for child in board.descendants(run, detached=False)):
        # A skill that followed this one is still at work, and would be ended with it.
        grace_seconds = max(board.config.stop_grace_seconds, RECHECK_SECONDS)
        board.timers.set(run.id, "grace", board.after(grace_seconds))
    else:
        endings.end(board, run, run.stop.outcome)


def _queued_too_long(board: Board, run: Run) -> None:
    message = f"{run.name} waited {board.config.max_queue_seconds:g} s to start. Try again later."
    endings.stop(board, run, Stop("queue_timeout", "refused", message))


def _person_kept_waiting(board: Board, run: Run) -> None:
    for path, holder in waits.lock_blockers(board, run):
        message = (
            f"{run.name} is deferred: it writes to {path}, held by {holder.title}. "
            "Tell the user, and load it again later."
        )
        endings.stop(board, run, Stop("deferred", "refused", message))
        return
    board.timers.set(run.id, "defer", board.after(RECHECK_SECONDS))


def _held_too_long(board: Board, run: Run) -> None:
    for held in run.holds:
        for path, queue in board.lock_waiters.overlapping(held):
            for waiter in queue.by_rank:
                if waiter is not run and run.id not in waiter.callers:
                    _stop_holder(board, run, f"{waiter.title} needs {path}")
                    return
    board.timers.set(run.id, "hold", board.after(RECHECK_SECONDS))


def _stop_holder(board: Board, run: Run, need: str) -> None:
    seconds = board.config.max_lock_hold_seconds
    message = f"{run.name} has held its locks for over {seconds:g} s, and {need}. Finish now."
    why = Stop("lock_held_too_long", "cancelled", message)
    for member in (run, *board.descendants(run, detached=False)):
        endings.stop(board, member, why)


_ON_EXPIRY: Final[dict[Kind, Callable[[Board, Run], None]]] = {
    "lease": leases.check,
    "wall": _wall_spent,
    "grace": _grace_over,
    "queue": _queued_too_long,
    "defer": _person_kept_waiting,
    "overdraft": preemption.overdraw,
    "hold": _held_too_long,
    "room": lambda board, _: board.mark_providers(),
    "turn": throttle.miss_turn,
    "held": budgets.give_up_hold,
    "quota": lambda board, _: parking.review(board),
}
