"""Preemption is a plan, made again whenever the board changes and carried out at checkpoints."""

from collections import deque
from itertools import islice
from typing import Final

from skilld.kernel import moves
from skilld.kernel.board import Board
from skilld.kernel.paths import overlap
from skilld.kernel.run import Run
from skilld.kernel.waits import has_locks, is_protected, lacks_only_slot

# Waiters further back get their victims as these are served.
MAX_PLANNED: Final = 64


def plan(board: Board) -> None:
    """Pair the most urgent waiters with the least urgent runners.

    A waiter found to lack more than a slot is taken out of `ready`, which unsettles the board.
    """
    before = board.claimants
    if board.slots is None and not (before or board.victims):
        return
    board.victims, board.claimants = {}, {}
    if board.runners and not board.has_free_slot():
        _pair(board)
    for waiter in board.claimants:
        if waiter not in before:
            at_ms = board.after(board.config.overdraft_after_seconds)
            board.timers.set(waiter.id, "overdraft", at_ms)
    for waiter in before:
        if waiter not in board.claimants:
            board.timers.cancel(waiter.id, "overdraft")


def yield_if_asked(board: Board, run: Run) -> None:
    """The run is at a safe point. Its slot passes to the preemptor in this step."""
    if run.lane in board.lane_waiters and (waiter := _lane_preemptor(board, run)):
        _preempt(board, run, waiter)
    elif run in board.victims:
        _preempt(board, run, board.victims[run])
    elif board.claimants and (person := _waiting_person(board, run)):
        _preempt(board, run, person)


def overdraw(board: Board, waiter: Run) -> None:
    """No victim has checked in: a model call can take minutes, and the waiter cannot."""
    board.counts["overdrafts"] += 1
    board.tell(waiter, "Was lent a slot, since no less urgent run had given one up in time.")
    moves.start(board, waiter)


def _preempt(board: Board, victim: Run, waiter: Run | None) -> None:
    board.counts["preemptions"] += 1
    victim.preemptions += 1
    victim.preempted = True
    board.stale_priorities[victim] = None
    moves.move(board, victim, "suspended")
    if waiter is None:
        board.tell(victim, "Preempted, to repay a slot that was lent to more urgent work.")
        return
    priorities = f"priority {waiter.effective_priority} over {victim.effective_priority}"
    board.tell(victim, f"Preempted by {waiter.title}, {priorities}.")
    board.tell(waiter, f"Preempted {victim.title}, {priorities}.")
    moves.start(board, waiter)


def _lane_preemptor(board: Board, top: Run) -> Run | None:
    if is_protected(board, top):
        return None
    for waiter in board.lane_waiters[top.lane].by_urgency:
        if waiter.effective_priority <= top.effective_priority:
            break
        if has_locks(board, waiter):
            return waiter
    return None


def _waiting_person(board: Board, run: Run) -> Run | None:
    """The planned victim may be deep in a call, so a person takes the first slot that is safe.

    If that was not the least urgent run's, its owner goes on to preempt that one.
    """
    if run.origin == "interactive" or is_protected(board, run):
        return None
    people = (waiter for waiter in board.claimants if waiter.origin == "interactive")
    return next((one for one in people if one.effective_priority > run.effective_priority), None)


def _pair(board: Board) -> None:
    overdraft = len(board.runners) - (board.slots or 0)
    lowest = board.runners[0].effective_priority
    if overdraft <= 0 and not (
        board.ready and board.ready.by_urgency[0].effective_priority > lowest
    ):
        return
    highest = board.runners[-1].effective_priority
    waiters = deque(_preemptors(board, lowest))
    immune = []
    for victim in board.runners:
        if is_protected(board, victim):
            immune.append(victim)
        # Slots already lent are repaid first, so one silent victim is not borrowed against twice.
        elif overdraft > 0 and victim.effective_priority < highest:
            board.victims[victim] = None
            overdraft -= 1
        elif waiters and waiters[0].effective_priority > victim.effective_priority:
            board.victims[victim] = waiter = waiters.popleft()
            board.claimants[waiter] = None
        else:
            break
    # A person who needs none of their locks may borrow against runs that cannot be preempted.
    people = (run for run in waiters if run.origin == "interactive" and not run.wants)
    for holder, person in zip(immune[max(overdraft, 0) :], people, strict=False):
        if person.effective_priority > holder.effective_priority:
            board.claimants[person] = None


def _preemptors(board: Board, lowest_priority: int) -> list[Run]:
    """Waiters that could all start together, so that nobody is disturbed for nothing."""
    chosen: list[Run] = []
    for waiter in list(islice(board.ready.by_urgency, MAX_PLANNED)):
        if waiter.effective_priority <= lowest_priority:
            break
        if not lacks_only_slot(board, waiter):
            board.ready.discard(waiter)
            moves.mark_queues(board, waiter)
        elif waiter.stop is None and not any(_collide(waiter, other) for other in chosen):
            chosen.append(waiter)
    return chosen


def _collide(one: Run, other: Run) -> bool:
    return one.lane == other.lane or any(overlap(a, b) for a in one.wants for b in other.wants)
