"""How a run stands, in words that a person or a model can act on."""

from typing import NamedTuple

from skilld.kernel import parking, waits
from skilld.kernel.board import Board
from skilld.kernel.run import Ending, Run
from skilld.model import Answer


class Wait(NamedTuple):
    reason: str
    message: str
    blocker: Run | None = None
    position: int | None = None


def standing(board: Board, run: Run | Ending, *, may_wait: bool = True) -> Answer:
    if not isinstance(run, Run):
        record = run.record
        reason = record.reason or "finished"
        message = record.message or "This run has finished. Admit a new one."
        return Answer(
            record.run, "stop", "done", reason, message, record.budget_field, record.cycle
        )
    if why := run.stop:
        return Answer(
            run.id, "stop", run.state, why.reason, why.message, why.budget_field, why.cycle
        )
    if run.state == "running" or not may_wait or board.observing:
        return Answer(run.id, "go", run.state)
    wait = wait_of(board, run)
    return Answer(run.id, "wait", run.state, wait.reason, wait.message)


def with_news(board: Board, answer: Answer) -> Answer:
    """Add what is to be said only once."""
    run = board.live(answer.run)
    if run is not None:
        if run.warning is not None:
            answer.warning, run.warning = run.warning, None
            board.touch(run)
        if board.partials:
            answer.partials = board.partials.pop(run.id, None)
    return answer


def wait_of(board: Board, run: Run) -> Wait:
    """Why a live run is not running."""
    if run.state == "calling":
        child = next(waits.edges(board, run)).target
        return Wait("calling", f"Waiting for its child {child.title} to finish.", child)
    if run.parked is not None:
        return Wait(run.parked, parking.message(board, run), parking.holder(board, run))
    if not waits.has_locks(board, run):
        return _lock_wait(board, run)
    top = board.top(run.lane)
    if top is not None and not waits.has_lane(board, run):
        if run.state == "queued":
            position = board.lane_waiters[run.lane].position(run)
            return Wait("lane", f"Waiting for its lane, in use by {top.title}.", top, position)
        reason = "preempted" if run.preempted else "lane"
        return Wait(reason, f"Paused until {top.title}, which is more urgent, finishes.", top)
    return _slot_wait(board, run)


def _lock_wait(board: Board, run: Run) -> Wait:
    queues = board.lock_waiters.values
    position = max((queues[path].position(run) for path in run.wants if path in queues), default=1)
    held = next(waits.lock_blockers(board, run), None)
    found = held or waits.earlier_waiter(board, run)
    assert found is not None
    path, blocker = found
    how = "held by" if held else "asked for first by"
    return Wait("lock", f"Waiting for {path}, {how} {blocker.title}.", blocker, position)


def _slot_wait(board: Board, run: Run) -> Wait:
    position = board.ready.position(run)
    if board.has_free_slot():
        message = f"Starting, after others that were freed with it (number {position} in line)."
        return Wait("slot", message, None, position)
    victim = next((victim for victim, waiter in board.victims.items() if waiter is run), None)
    if victim is not None:
        message = f"Waiting for {victim.title} to give up its slot at its next checkpoint."
        return Wait("slot", message, victim, position)
    blocker = board.runners[0] if board.runners else None
    line = f"all {board.slots} in use, number {position} in line"
    if run.preempted:
        return Wait("preempted", f"Paused for more urgent work (slots: {line}).", blocker, position)
    return Wait("slot", f"Waiting for a slot ({line}).", blocker, position)
