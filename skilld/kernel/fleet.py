"""Caps with `scope = "fleet"`: what other machines' spend means here, and when a call must wait."""

from msgspec import structs

from skilld.kernel import dollars, reservations, rooms
from skilld.kernel.accounts import Account, greater
from skilld.kernel.amounts import Amounts
from skilld.kernel.board import Board
from skilld.kernel.events import Allot, CutOff, HandBack, Standing
from skilld.kernel.run import Lack, Run


def lacks_allowance(board: Board, run: Run, reservation: Amounts) -> Lack | None:
    """Noted even if it is covered, so that it stays covered while the call waits for a provider."""
    allowances, caps = board.allowances, board.caps
    if allowances.outage is not None:
        return None
    allowances.asking[run] = reservation
    for share, pool, meter in caps.pools(reservations.shares_paying(board, run)):
        wanted, stops = max(reservation.get(meter, 0), 1), caps.sections[pool.name].action == "stop"
        if stops and dollars.binds(board, run, meter) and not allowances.covers(pool, wanted):
            allowances.is_short = True
            message = f"Waiting for an allowance under the fleet's cap '{pool.name}'."
            return Lack("allowance", message, share)
    return None


def hand_back(board: Board, event: HandBack) -> None:
    allowances = board.allowances
    for pool, amount in event.in_hand.items():
        allowances.hold(pool, amount)
    allowances.asking = {run: call for run, call in allowances.asking.items() if run.pause}
    board.mark_providers()


def cut_off(board: Board, event: CutOff) -> None:
    board.allowances.cut_off(event.rule)
    _wake(board)


def allot(board: Board, event: Allot) -> None:
    allowances = board.allowances
    allowances.outage, allowances.paused, allowances.stranded = None, event.paused, event.stranded
    for pool, amount in event.drawn.items():
        allowances.hold(pool, allowances.in_hand.get(pool, 0) + amount)
    if event.machines != allowances.machines:
        allowances.machines, board.has_new_fleet = event.machines, True
    for standing in event.standings:
        account = board.caps.account((standing.cap, standing.each))
        if account.each == standing.each and (merged := _merged(account, standing)) != account:
            board.caps.keep(merged)
            was_raised = merged.extra_elsewhere != account.extra_elsewhere
            if was_raised or merged.forgiven != account.forgiven:
                board.caps.rearm(merged)
    _wake(board)


def _wake(board: Board) -> None:
    rooms.mark_all(board)
    board.mark_providers()


def _merged(account: Account, standing: Standing) -> Account:
    """Totals only grow, so whichever side has lost data, the greater figure is the true one."""
    return structs.replace(
        account,
        spent=greater(account.spent, standing.settled),
        settled=greater(account.settled, standing.settled),
        spent_elsewhere=greater(account.spent_elsewhere, standing.spent_elsewhere),
        extra_elsewhere=greater(account.extra_elsewhere, standing.extra_elsewhere),
        forgiven=greater(account.forgiven, standing.forgiven),
    )
