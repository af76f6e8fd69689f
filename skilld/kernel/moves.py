"""The steps that change a run's place on the board, each leaving every index true.

None of them decides anything. They mark what `dispatch.settle` has to look at again.
"""

from skilld.kernel import advisory, reservations, wall
from skilld.kernel.board import Board
from skilld.kernel.events import Waited, Woken
from skilld.kernel.paths import overlap
from skilld.kernel.queue import Sorted, WaitQueue
from skilld.kernel.run import MOVES, Run
from skilld.model import State


def move(board: Board, run: Run, state: State) -> None:
    if state not in MOVES[run.state]:
        raise AssertionError(f"{run.id} cannot go from {run.state} to {state}")
    if run.state == "running":
        _leave_slot(board, run)
    elif run.state != "calling":
        _leave_queues(board, run)
    run.state, run.since_ms = state, board.now_ms
    if run.parked is not None:
        del board.parked[run]
        # The end of a job's run is no failure if it came while the run was put off.
        run.parked = run.parked if state == "done" else None
    if state == "running":
        run.preempted = False
        board.runners.add(run)
        wall.tick(board, run, 1)
    elif state in ("suspended", "blocked"):
        enlist(board, run)
    mark_lane(board, run)
    board.touch(run)
    board.effects.append(Woken(run.id))


def start(board: Board, run: Run) -> None:
    """Give the run a slot and, if it is new, its lane and locks in the same step."""
    waited_ms = board.now_ms - run.since_ms
    is_new = run.state == "queued"
    if is_new or waited_ms:
        board.effects.append(Waited(run.origin, run.profile, waited_ms, is_new and run.met_lock))
    if waited_ms:
        board.tell(run, "Started." if is_new else "Resumed.")
    if not is_new:
        move(board, run, "running")
        return
    run.started_ms = board.now_ms
    move(board, run, "running")
    board.timers.cancel(run.id, "queue")
    board.timers.cancel(run.id, "defer")
    stack = board.lanes.setdefault(run.lane, [])
    run.height = stack[-1].height + 1 if stack else 0
    stack.append(run)
    if len(stack) > 1 or run.lane in board.lane_waiters:
        board.stale_priorities.update(dict.fromkeys(stack[-2:]))
    if run.advisory:
        advisory.note_overlap(board, run)
        advisory.take(board, run)
    take_locks(board, run)


def leave_lane(board: Board, run: Run) -> None:
    stack = board.lanes[run.lane]
    index = stack.index(run)
    del stack[index]
    if stack:
        board.stale_priorities[stack[min(index, len(stack) - 1)]] = None
        board.stale_lanes[run.lane] = None
    else:
        del board.lanes[run.lane]


def enlist(board: Board, run: Run) -> None:
    """Put a waiting run in the queue of each thing that it wants."""
    if run.parked is not None:
        return
    if run.state == "queued":
        board.lane_waiters.setdefault(run.lane, WaitQueue()).add(run)
    for path in run.wants:
        board.lock_waiters.open(path).add(run)
    for waiters in _inner_waiters_around(board, run):
        waiters.add(run)
    _mark_borrowers(board, run)
    board.stale_runs[run] = None
    board.unsettled = True


def delist(board: Board, run: Run) -> None:
    """Undo `enlist`, if it was done. Whoever stood behind the run gets another look."""
    was_ready = board.ready.discard(run)
    lane_queue = board.lane_waiters.get(run.lane)
    if lane_queue is not None and lane_queue.discard(run) and not lane_queue:
        del board.lane_waiters[run.lane]
    for path in run.wants:
        path_queue = board.lock_waiters.values.get(path)
        if path_queue is not None and path_queue.discard(run):
            board.lock_waiters.close_if_empty(path)
            for _, queue in board.lock_waiters.overlapping(path):
                board.stale_runs[queue.by_rank[0]] = None
    for waiters in _inner_waiters_around(board, run):
        waiters.discard(run)
    _mark_borrowers(board, run)
    # Only a ready run can have been chosen over others, so only then are whole queues searched.
    if was_ready:
        mark_queues(board, run)
    board.unsettled = True


def mark_lane(board: Board, run: Run) -> None:
    """What a started run does can open its lane to waiters."""
    if run.started_ms is not None and run.lane in board.lane_waiters:
        board.stale_lanes[run.lane] = None
    board.unsettled = True


def mark_queues(board: Board, run: Run) -> None:
    if run.lane in board.lane_waiters:
        board.stale_lanes[run.lane] = None
    for path in run.wants:
        board.stale_paths[path] = None
    board.unsettled = True


def take_locks(board: Board, run: Run) -> None:
    paths, run.wants = run.wants, ()
    if not paths:
        return
    if not run.holds:
        run.holding_since_ms = board.now_ms
    run.holds += paths
    for path in paths:
        board.lock_holders.open(path).append(run)
    _warn_of_abandoned(board, run, paths)
    _mark_holder(board, run)


def free_locks(board: Board, run: Run, paths: tuple[str, ...]) -> None:
    for path in paths:
        board.lock_holders.values[path].remove(run)
        board.lock_holders.close_if_empty(path)
        board.inner_waiters.pop(path, None)
        board.stale_paths[path] = None
    run.holds = tuple(path for path in run.holds if path not in paths)
    _mark_holder(board, run)


def arm_hold_timer(board: Board, run: Run) -> None:
    limit = board.config.max_lock_hold_seconds
    if run.holds and limit is not None:
        board.timers.set(run.id, "hold", board.after(limit, run.holding_since_ms))
    else:
        board.timers.cancel(run.id, "hold")


def _leave_slot(board: Board, run: Run) -> None:
    if run.pause is not None:
        wall.pause(board, run, None)
    wall.tick(board, run, -1)
    # Room held across another wait would keep others waiting for a call that is not being made.
    reservations.release(board, run)
    board.runners.discard(run)


def _leave_queues(board: Board, run: Run) -> None:
    waited_ms = board.now_ms - run.since_ms
    run.wait_ms += waited_ms
    if run.state == "blocked" or (run.state == "queued" and run.met_lock):
        run.lock_wait_ms += waited_ms
    # Most runs start as they are admitted, and stand in no queue.
    if run.state != "queued" or run.lane in board.lane_waiters:
        delist(board, run)


def _inner_waiters_around(board: Board, run: Run) -> list[Sorted]:
    inner = board.inner_waiters
    if not inner:
        return []
    folders = (held for path in run.wants for held, _ in board.lock_holders.around(path))
    return [inner[held] for held in folders if held in inner]


def _mark_borrowers(board: Board, run: Run) -> None:
    if run.wants:
        for _, holder in board.holders(run.wants):
            board.stale_priorities[holder] = None
    if run.state == "queued" and (top := board.top(run.lane)) is not None:
        board.stale_priorities[top] = None


def _mark_holder(board: Board, run: Run) -> None:
    """Locks decide who lends to a run, and whether it and its descendants can be preempted."""
    for member in (run, *board.descendants(run, detached=False)):
        board.stale_priorities[member] = None
        board.stale_lanes[member.lane] = None
    arm_hold_timer(board, run)
    board.unsettled = True
    board.touch(run)


def _warn_of_abandoned(board: Board, run: Run, paths: tuple[str, ...]) -> None:
    for path, (_, holder) in list(board.abandoned.entries.items()):
        if holder and any(overlap(path, taken) for taken in paths):
            run.warning = f"{holder} was lost while it held {path}, which may be half written."
            board.abandoned.put(path, "", board.now_ms)
            board.tell(run, run.warning)
