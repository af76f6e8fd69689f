"""Puts a configuration in force: at once for new work, and for live runs one call tree at a time.

A tree that has yet to be reviewed keeps its caps and deadlines, as if the reload had come a moment
later. Its timers wait, since their rules may be gone.
"""

from collections import deque

from skilld.config import Config
from skilld.kernel import leases, moves, parking, reservations, rooms, throttle, wall
from skilld.kernel.admission import arm_queue_timers, end_waits
from skilld.kernel.board import Board
from skilld.kernel.events import Woken
from skilld.kernel.run import Run


def configure(board: Board, config: Config) -> None:
    board.adopt(config)
    board.caps.configure(config.caps)
    board.caps.reserved.clear()
    board.providers.configure(config.provider_limits)
    calling = [run for run in board.runs.values() if run.reservation or run.permit or run.asking]
    for run in calling:
        throttle.reconsider(board, run)
    _reserve(board, calling, 1)
    board.mark_providers()
    board.stale_trees = deque(board.runs.values())
    parking.review(board)
    review_some(board)
    board.unsettled = True


def review_some(board: Board) -> None:
    left = board.slice_size
    while board.stale_trees and left > 0:
        root = board.stale_trees.popleft()
        if root.parent is None and root.id in board.runs:
            tree = [root, *board.descendants(root, detached=True)]
            _review(board, tree)
            left -= len(tree)


def _review(board: Board, tree: list[Run]) -> None:
    """Parents come before their children, whose shares follow from theirs."""
    _reserve(board, tree, -1)
    for run in tree:
        inherited = board.runs[run.sponsors[0]].shares if run.sponsors else ()
        if (shares := board.caps.shares_of(run, inherited)) != run.shares:
            rooms.mark(board, *run.shares)
            run.shares = shares
            board.touch(run)
        wall.arm(board, run)
        if run.state != "done":
            _arm(board, run)
    _reserve(board, tree, 1)
    if board.observing:
        end_waits(board, tree)


def _reserve(board: Board, runs: list[Run], sign: int) -> None:
    for run in runs:
        if run.reservation is not None:
            board.caps.reserve(reservations.shares_paying(board, run), run.reservation, sign)


def _arm(board: Board, run: Run) -> None:
    """The run gets a whole lease under the new configuration, even if that is shorter."""
    board.leases.pop(run.id, None)
    leases.renew(board, run)
    moves.arm_hold_timer(board, run)
    if run.state == "queued":
        arm_queue_timers(board, run)
    if run.stop is not None:
        grace_seconds = board.config.stop_grace_seconds
        board.timers.set(run.id, "grace", board.after(grace_seconds, run.stopped_ms))
    board.effects.append(Woken(run.id))
