"""How runs are told to stop, and how they end."""

from typing import Final

from skilld.kernel import advisory, alerts, jobs, moves, parking, wall
from skilld.kernel.board import Board
from skilld.kernel.dispatch import pass_slot
from skilld.kernel.events import Ended, Woken
from skilld.kernel.records import record_of
from skilld.kernel.run import Ending, Run, Stop
from skilld.kernel.turns import closing
from skilld.model import Outcome, Partial, Spend

MAX_PARTIALS: Final = 64

PARENT_ENDED: Final = Stop("parent_ended", "cancelled", "The run that called this one has ended.")
LOST: Final = Stop("lost", "lost", "The run's client went away, or was silent for a whole lease.")
KILLED: Final = Stop("killed", "cancelled", "An operator stopped this run. Hand in what you have.")


def stop(board: Board, run: Run, why: Stop) -> None:
    """Fail soft: deny more work, and leave a grace period to hand in a partial result."""
    if run.stop is not None or run.state == "done":
        return
    if board.observing and why is not KILLED:
        if run.would_stop is None:
            run.would_stop = why.reason
            board.tell(run, f"Would have been stopped: {why.message}")
        return
    run.stop, run.stopped_ms = why, board.now_ms
    board.tell(run, f"Stopped: {why.message}")
    announce(board, run, why)
    if run.state == "queued":
        end(board, run, why.outcome)
        return
    if run.state == "blocked":
        withdraw(board, run)
    if run.parked is not None:
        parking.release(board, run)
    end_hold(board, run)
    if run.pause not in (None, "approval"):
        wall.pause(board, run, None)
    board.timers.cancel(run.id, "wall")
    board.timers.set(run.id, "grace", board.after(board.config.stop_grace_seconds))
    board.effects.append(Woken(run.id))
    board.unsettled = True


def stop_with_dependents(board: Board, run: Run, why: Stop) -> None:
    """Stop the run and whatever spends on its account. A skill that only followed it goes on."""
    stopped = {run.id: run}
    for member in board.descendants(run, detached=True):
        if any(payer in stopped for payer in (*member.sponsors, *member.pasted_with)):
            stopped[member.id] = member
    for member in stopped.values():
        stop(board, member, why)


def announce(board: Board, run: Run, why: Stop) -> None:
    """Tell the operator of a stop, once for all the runs that it reaches."""
    if why.reason not in alerts.TOLD_REASONS and why.reason != "deadlock":
        return
    jobs.note_stop(board, run, why)
    ancestors = board.ancestry(run)[:-1]
    is_told = any(other.stop and other.stop.reason == why.reason for other in ancestors)
    if not is_told and why.reason != "deadlock":
        alerts.stopped(board, run, why)


def end_hold(board: Board, run: Run) -> None:
    if run.held is not None:
        run.held = None
        del board.held[run]
        board.timers.cancel(run.id, "held")
        board.touch(run)
        parking.review(board)


def withdraw(board: Board, run: Run) -> None:
    """Take back a blocked run's request for locks."""
    moves.delist(board, run)
    run.wants = ()
    moves.move(board, run, "suspended")


def lose(board: Board, run: Run) -> None:
    board.counts["lost"] += 1
    for member in (run, *board.descendants(run, detached=False)):
        member.stop = member.stop or LOST
        for path in member.holds:
            board.abandoned.put(path, member.title, board.now_ms)
    end(board, run, "lost")


def end(board: Board, run: Run, outcome: Outcome, partial: str | None = None) -> None:
    """End the run and the children that it waits for. An earlier stop decides each outcome."""
    slots_in_use = len(board.runners)
    if run.awaited_children:
        for child in reversed(board.descendants(run, detached=False)):
            child.stop = child.stop or PARENT_ENDED
            _close(board, child, child.stop.outcome)
    outcome = run.stop.outcome if run.stop else outcome
    _close(board, run, outcome)

    parent = None if run.parent is None else board.live(run.parent)
    if parent is None:
        return
    if partial:
        partials = board.partials.setdefault(parent.id, [])
        partials.append(Partial(run.id, run.skill, outcome, partial))
        del partials[:-MAX_PARTIALS]
    if run.detached:
        return
    if not parent.awaited_children:
        moves.move(board, parent, "suspended")
    if len(board.runners) < slots_in_use:
        pass_slot(board, [parent, *board.descendants(parent, detached=False)])


def publish(board: Board, run: Run, outcome: Outcome) -> None:
    """Write the run's one line, and remember it for those who still ask."""
    record = record_of(board, run, outcome)
    ending = Ending(record, run.story, run.shares, run.sponsors, run.permitted)
    board.endings.put(run.id, ending, board.now_ms)
    if run.key is not None:
        board.admit_keys.pop(run.key, None)
        board.keys.put(f"admit {run.key}", run.id, board.now_ms)
    if record.reason == "deferred":
        board.counts["deferrals"] += 1
    # A deferred run leaves no line, unless that would lose something charged to it.
    if record.reason != "deferred" or run.spend != Spend():
        board.effects.append(Ended(record))
    if run.job_run == run.id:
        jobs.end(board, run, outcome)
    if run.turn is not None:
        closing.run_ended(board, run)


def _close(board: Board, run: Run, outcome: Outcome) -> None:
    had_started = run.state != "queued"
    moves.move(board, run, "done")
    run.wants = ()
    if run.holds:
        moves.free_locks(board, run, run.holds)
    if had_started:
        advisory.free(board, run)
        moves.leave_lane(board, run)
    publish(board, run, outcome)
    for table in (board.leases, board.pins, board.partials, board.fingerprints, board.scores):
        table.pop(run.id, None)
    if run.parent is not None:
        root = board.ancestry(run)[0]
        root.live_descendants -= 1
        board.touch(root)
    if run.callers:
        caller = board.runs[run.callers[0]]
        caller.awaited_children -= 1
        if run.stop is not None and run.stop.reason == "deferred":
            # The run has no line, so its wait would be lost.
            caller.wait_ms += run.wait_ms
            caller.lock_wait_ms += run.lock_wait_ms
        board.touch(caller)
    _prune(board, run)


def _prune(board: Board, run: Run) -> None:
    """A done run stays while a detached descendant still draws on it and counts it an ancestor."""
    while run.state == "done" and not run.children:
        end_hold(board, run)
        del board.runs[run.id]
        board.changed[run.id] = None
        board.timers.cancel_all(run.id)
        if run.parent is None:
            return
        parent = board.runs[run.parent]
        parent.children = tuple(child for child in parent.children if child != run.id)
        board.touch(parent)
        run = parent
