"""Wall time, which runs while a run or anything that draws on it executes."""

from skilld.kernel import rooms
from skilld.kernel.amounts import Amounts
from skilld.kernel.board import Board
from skilld.kernel.run import Pause, Run


def used_ms(board: Board, run: Run) -> int:
    return run.wall_ms + (board.now_ms - run.ticked_ms if run.ticking else 0)


def budgeted_ms(board: Board, run: Run) -> int:
    """What counts against the run's budget, which an earlier run of its skill may have drawn on."""
    return used_ms(board, run) + run.drawn.get("wall_ms", 0)


def all_drawn(board: Board, run: Run) -> Amounts:
    """What a run that goes on from this one starts with."""
    if "wall_ms" not in run.limits:
        return dict(run.drawn)
    return {**run.drawn, "wall_ms": budgeted_ms(board, run)}


def tick(board: Board, run: Run, change: int) -> None:
    """The run began (1) or ceased (-1) to execute."""
    for payer in board.payers(run):
        if payer.ticking:
            payer.wall_ms += board.now_ms - payer.ticked_ms
        payer.ticked_ms = board.now_ms
        payer.ticking += change
        board.touch(payer)
        if "wall_ms" in payer.limits:
            arm(board, payer)


def arm(board: Board, run: Run) -> None:
    if run.ticking and run.stop is None and "wall_ms" in run.limits:
        left_ms = max(run.limits["wall_ms"] - budgeted_ms(board, run), 0)
        # One past the limit, because finishing exactly at it is within it.
        board.timers.set(run.id, "wall", board.now_ms + left_ms + 1)
    else:
        board.timers.cancel(run.id, "wall")


def pause(board: Board, run: Run, why: Pause | None) -> None:
    """Stop or restart the clock of a running run, which keeps its slot."""
    if why == run.pause:
        return
    paused_ms = board.now_ms - run.since_ms
    if run.pause == "approval":
        run.approval_ms += paused_ms
    elif run.pause is not None:
        run.wait_ms += paused_ms
        _leave_line(board, run)
    if None in (why, run.pause):
        tick(board, run, 1 if why is None else -1)
    run.pause, run.since_ms = why, board.now_ms
    join_line(board, run)
    board.touch(run)


def join_line(board: Board, run: Run) -> None:
    if run.pause == "provider":
        board.provider_waiters.add(run)
        board.mark_providers()
    elif run.pause not in (None, "approval"):
        board.room_waiters[run] = ""


def _leave_line(board: Board, run: Run) -> None:
    if run.pause == "provider":
        board.mark_providers()
        board.provider_waiters.discard(run)
    else:
        rooms.leave(board, run)
