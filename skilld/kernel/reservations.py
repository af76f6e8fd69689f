"""Room in budgets and caps that a model call sets aside until it is charged."""

from skilld.kernel import amounts, rooms, throttle
from skilld.kernel.amounts import Amounts
from skilld.kernel.board import Board
from skilld.kernel.run import Run, Share


def shares_paying(board: Board, run: Run) -> tuple[Share, ...]:
    """For the model call that the run last asked for."""
    return board.caps.of_call(all_shares(board, run), run.target)


def all_shares(board: Board, run: Run) -> tuple[Share, ...]:
    if not run.pasted_with:
        return run.shares
    return tuple(dict.fromkeys(share for payer in board.payers(run) for share in payer.shares))


def take(board: Board, run: Run, reservation: Amounts) -> None:
    run.reservation = reservation
    _apply(board, run, reservation, 1)


def release(board: Board, run: Run) -> None:
    throttle.release(board, run)
    if run.reservation is not None:
        _apply(board, run, run.reservation, -1)
        run.reservation = None
        if board.room_lines:
            rooms.mark(board, *(payer.id for payer in board.payers(run)), *all_shares(board, run))


def _apply(board: Board, run: Run, reservation: Amounts, sign: int) -> None:
    board.touch(run)
    for payer in board.payers(run):
        if payer.limits:
            amounts.add(payer.reserved, reservation, sign, payer.limits)
            board.touch(payer)
    if not board.caps.sections:
        return
    shares = shares_paying(board, run)
    board.caps.reserve(shares, reservation, sign)
    if board.caps.shared:
        for share, pool, meter in board.caps.pools(shares):
            board.allowances.touched[share] = None
            board.allowances.take(pool, sign * reservation.get(meter, 0))
