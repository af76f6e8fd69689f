"""Work that one event can cause for every run on the board, and that is done a slice at a time.

A reload, a `resume` or an instant at which many timers fall due can touch 50,000 runs, and agents
wait 200 ms for an answer. So each kind of work stops after `Board.slice_size` runs. The board is
then *behind*: it is whole and serves requests, and each `Tick` does one more slice.

Nothing is overtaken meanwhile. Runs start in their order, and a newcomer joins the line. Timers
fire in their order and at their own times, since the clock stands at the first that has yet to.
"""

from skilld.kernel import configuring, parking
from skilld.kernel.board import Board


def is_behind(board: Board) -> bool:
    has_allowances = board.starts_left and board.timers_left and board.offers_left
    return bool(not has_allowances or board.stale_trees or board.stale_parked)


def next_slice(board: Board) -> None:
    board.starts_left = board.timers_left = board.offers_left = board.slice_size
    configuring.review_some(board)
    parking.review_some(board)
    board.unsettled = True
