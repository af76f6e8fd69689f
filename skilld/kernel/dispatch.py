"""Hands out lanes, locks and slots until nothing that could be granted is left waiting.

The work done is in proportion to what changed. When a lane or a path comes free, only the first
of its waiters that could use it are made ready; if one of those drops out, it marks its queues
and the next gets a look.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile

from skilld.kernel import inheritance, moves, preemption, rooms, throttle
from skilld.kernel.board import Board
from skilld.kernel.events import Waited
from skilld.kernel.queue import PathQueue, WaitQueue, rank
from skilld.kernel.run import Run
from skilld.kernel.waits import can_cover, lacks_only_slot


def settle(board: Board) -> None:
    while board.unsettled:
        board.unsettled = False
        inheritance.refresh(board)
        if board.stale_runs or board.stale_lanes or board.stale_paths:
            for run in sorted(_take_candidates(board), key=rank):
                _consider(board, run)
        if board.unsettled:
            continue
        if board.ready and board.starts_left and board.has_free_slot():
            board.starts_left -= 1
            _start_next(board)
        else:
            preemption.plan(board)
    if board.stale_rooms and board.offers_left:
        rooms.review(board)
    if board.stale_providers:
        throttle.review(board)


def pass_slot(board: Board, heirs: Iterable[Run]) -> None:
    """A slot stays in its call tree if it can, so that nobody slips in between parent and child."""
    for heir in heirs:
        if heir.state != "blocked" and lacks_only_slot(board, heir):
            moves.start(board, heir)
            return


def _consider(board: Board, run: Run) -> None:
    if not lacks_only_slot(board, run):
        # An earlier candidate has just taken one of its paths; the others are still to be had.
        moves.mark_queues(board, run)
    elif run.state == "blocked":
        # A lock goes straight to the run that asked, which then borrows its way to a slot.
        board.effects.append(Waited(run.origin, run.profile, board.now_ms - run.since_ms, True))
        moves.move(board, run, "suspended")
        moves.delist(board, run)
        moves.take_locks(board, run)
        moves.enlist(board, run)
    else:
        board.ready.add(run)


def _start_next(board: Board) -> None:
    run = board.ready.next()
    if lacks_only_slot(board, run):
        moves.start(board, run)
    else:
        board.ready.discard(run)
        moves.mark_queues(board, run)


def _take_candidates(board: Board) -> dict[Run, None]:
    candidates = [run for run in board.stale_runs if lacks_only_slot(board, run)]
    for lane in board.stale_lanes:
        candidates += _lane_candidates(board, lane)
    for stale in board.stale_paths:
        for path, queue in board.lock_waiters.overlapping(stale):
            candidates += _path_candidates(board, path, queue)
    board.stale_runs, board.stale_lanes, board.stale_paths = {}, {}, {}
    return dict.fromkeys(candidates)


def _lane_candidates(board: Board, lane: str) -> Iterator[Run]:
    top, queue = board.top(lane), board.lane_waiters.get(lane)
    if top is None:
        yield from _front(board, queue) if queue else ()
        return
    yield from _able(board, [top])
    if queue:
        yield from _able(board, board.descendants(top, detached=False))
        higher = takewhile(lambda run: can_cover(board, top, run), queue.by_urgency)
        yield from islice(_able(board, higher), 1)


def _path_candidates(board: Board, path: str, queue: PathQueue) -> Iterator[Run]:
    for _, holder in board.holders((path,)):
        # While a path is held, only the holder's own family can use it.
        return _able(board, [holder, *board.descendants(holder, detached=False)])
    return chain(_able(board, [queue.by_rank[0]]), _front(board, queue.overtakers))


def _front(board: Board, queue: WaitQueue) -> Iterator[Run]:
    """Whose turn it is, and who has the best claim to preempt."""
    yield from islice(_able(board, queue.by_rank), 1)
    yield from islice(_able(board, queue.by_urgency), 1)


def _able(board: Board, runs: Iterable[Run]) -> Iterator[Run]:
    return (run for run in runs if lacks_only_slot(board, run))
