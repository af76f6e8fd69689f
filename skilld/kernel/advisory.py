"""Advisory paths, which make nobody wait. An overlap is only recorded, as `would_wait`."""

from skilld.kernel.board import Board
from skilld.kernel.run import Run


def note_overlap(board: Board, run: Run) -> None:
    """For a run that is starting. Its callers would have shared their locks with it."""
    for index in (board.advisory_holders, board.lock_holders):
        holders = (
            holder
            for path in run.advisory
            for _, each in index.overlapping(path)
            for holder in each
        )
        if any(holder.id not in run.callers for holder in holders):
            run.would_wait = run.would_wait or "lock"


def take(board: Board, run: Run) -> None:
    for path in run.advisory:
        board.advisory_holders.open(path).append(run)


def free(board: Board, run: Run) -> None:
    for path in run.advisory:
        board.advisory_holders.values[path].remove(run)
        board.advisory_holders.close_if_empty(path)
