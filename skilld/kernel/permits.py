"""`checkpoint`: the safe point at which a run is preempted, or permitted its next call."""

from skilld.kernel import (
    answers,
    budgets,
    dollars,
    fleet,
    locks,
    parking,
    preemption,
    progress,
    reservations,
    rooms,
    throttle,
    wall,
)
from skilld.kernel.amounts import Amounts, Meter, spelled
from skilld.kernel.board import Board
from skilld.kernel.dispatch import settle
from skilld.kernel.events import Checkpoint
from skilld.kernel.run import Lack, Room, Run
from skilld.model import Answer, Spend


def checkpoint(board: Board, run: Run, event: Checkpoint) -> Answer:
    if run.stop is None and not board.is_repeat("checkpoint", run.id, event.key):
        catch_up(board, run)
        if event.reserve is not None and (board.caps.names_calls or board.config.quota_reserves):
            reservations.release(board, run)  # It was taken under the caps of the last target.
            run.target = event.provider, event.model
            board.touch(run)
        # The plan to preempt the run may be older than a lock that it has just taken.
        settle(board)
        if run.state == "running" and run.stop is None and not board.observing:
            preemption.yield_if_asked(board, run)
        if (
            run.state == "running"
            and run.stop is None
            and (board.pauses or board.held or board.quotas)
        ):
            _park_if_due(board, run, event)
        if run.stop is None and (run.state == "running" or board.observing):
            wall.pause(board, run, None)
            if (event.tool or event.reserve is not None) and (lack := _permit(board, run, event)):
                return _keep_waiting(board, run, lack)
            if board.held and run.stop is None:
                _park_if_due(board, run, event)
        settle(board)
    return answers.standing(board, board.find(run.id))


def catch_up(board: Board, run: Run) -> None:
    """See to what changed while the run waited, before it is told to go on."""
    # A cap that would now refuse the run also stops it if it has yet to do anything.
    if run.shares and run.stop is None:
        budgets.stop_if_capped(board, run, least_unspent=int(run.spend == Spend()))
    if run.will_want:
        locks.resume_acquire(board, run)


def count_tool(board: Board, run: Run, event: Checkpoint) -> None:
    """Count a tool call, or stop the run, whatever its state."""
    _permit(board, run, event)
    settle(board)


def await_approval(board: Board, run: Run, is_awaited: bool) -> None:
    """A person is asked, or has answered. The wall clock stands still in between."""
    if run.state == "running":
        wall.pause(board, run, "approval" if is_awaited else None)
        if is_awaited:
            throttle.release(board, run)


def _keep_waiting(board: Board, run: Run, lack: Lack) -> Answer:
    wall.pause(board, run, lack.pause)
    if lack.room is not None:
        rooms.join(board, run, lack.room)
    return Answer(run.id, "wait", run.state, lack.pause, lack.message)


def _park_if_due(board: Board, run: Run, event: Checkpoint) -> None:
    if why := parking.cause(board, run, is_model_call=event.reserve is not None):
        parking.park(board, run, why)


def _permit(board: Board, run: Run, event: Checkpoint) -> Lack | None:
    """Count the call, or stop the run, or return why the call must wait for room."""
    is_model_call = event.reserve is not None
    if is_model_call:
        # One run makes one model call at a time, so a second means that the first failed.
        reservations.release(board, run)
        progress.judge(board, run)
    else:
        # The model has answered, or there would be no tool to call.
        throttle.release(board, run)
        run.asking = None
    if event.price == "unknown":
        dollars.refuse_unpriced(board, run, event.model)
    counted = _whose_turn(board, run, "model_calls" if is_model_call else "tool_calls")
    _stop_if_spent(board, run, counted, event)
    if run.state == "running" and not board.observing and board.held and parking.holder(board, run):
        return None
    if event.reserve is not None and run.stop is None:
        reservation = _cut_to_budgets(board, run, event.reserve)
        if board.caps.sections:
            _stop_if_past_cap(board, run, reservation)
        if run.stop is None and (lack := _take_room(board, run, event, reservation)):
            return lack
    if run.stop is None:
        if is_model_call:
            run.permitted = True
            progress.count_call(board, run)
            if board.caps.counts_calls:
                shares = reservations.shares_paying(board, run)
                board.effects += board.caps.charge(shares, Spend(model_calls=1))
        else:
            progress.note_tool(board, run, event.name)
        budgets.book(board, counted, Spend(0, int(event.tool), int(is_model_call)))
        board.touch(counted)
        board.touch(run)
        board.remember("checkpoint", run.id, event.key)
        if not board.observing:
            budgets.warn_if_low(board, run)
    return None


def _take_room(board: Board, run: Run, event: Checkpoint, reservation: Amounts) -> Lack | None:
    """All of it or none, so that nothing is held while the call waits for the rest."""
    if not board.observing:
        if lack := _reserved_by_others(board, run, reservation):
            return lack
        if board.caps.shared and (lack := fleet.lacks_allowance(board, run, reservation)):
            return lack
    # Observing, even a run that should be waiting for a child may make a call.
    is_throttled = board.providers.sections and run.state == "running"
    if is_throttled and (why := throttle.ask(board, run, event)):
        return Lack("provider", why)
    if not board.observing:
        reservations.take(board, run, reservation)
    return None


def _whose_turn(board: Board, run: Run, meter: Meter) -> Run:
    """A call cannot be split, so skills pasted together count them in turn."""
    if not run.pasted_with:
        return run
    peers = [*map(board.runs.__getitem__, run.pasted_with), run]
    return min(peers, key=lambda peer: getattr(peer.spend, meter))


def _stop_if_spent(board: Board, run: Run, counted: Run, event: Checkpoint) -> None:
    for payer in board.payers(run):
        for meter, limit in payer.limits.items():
            if meter in ("tool_calls", "model_calls"):
                is_used = event.tool if meter == "tool_calls" else event.reserve is not None
                applies = is_used and (payer is counted or payer.id in counted.sponsors)
            else:
                applies = meter == "wall_ms" or event.reserve is not None
            if applies and budgets.used(board, payer, meter) >= limit:
                budgets.exhaust(board, payer, meter)
                return


def _cut_to_budgets(board: Board, run: Run, wanted: Amounts) -> Amounts:
    """An estimate is no reason to refuse a run the last of its own budget."""
    reservation = dict(wanted)
    for payer in board.payers(run):
        for meter in payer.limits:
            if meter in reservation:
                unspent = payer.limits[meter] - payer.drawn.get(meter, 0)
                if unspent < reservation[meter]:
                    reservation[meter] = max(unspent, 0)
    return reservation


def _stop_if_past_cap(board: Board, run: Run, reservation: Amounts) -> None:
    for share, meter, unspent in board.caps.unspent(reservations.shares_paying(board, run)):
        if (reservation.get(meter) or 1) > unspent and dollars.binds(board, run, meter):
            budgets.stop_for_cap(board, run, share, meter)
            return


def _reserved_by_others(board: Board, run: Run, reservation: Amounts) -> Lack | None:
    for payer in board.payers(run):
        for meter, reserved in payer.reserved.items():
            spent, limit = payer.drawn.get(meter, 0), payer.limits[meter]
            if (reservation.get(meter) or 1) > limit - spent - reserved:
                said = f"{payer.name} has spent {spelled(meter, spent)} of {spelled(meter, limit)}."
                return _set_aside(payer.id, said, meter, reserved)
    caps = board.caps
    if not caps.reserved:
        return None
    for share, meter, unspent in caps.unspent(reservations.shares_paying(board, run)):
        reserved = caps.reserved.get(share, {}).get(meter, 0)
        if (reservation.get(meter) or 1) > unspent - reserved and dollars.binds(board, run, meter):
            return _set_aside(share, caps.standing(caps.account(share), meter), meter, reserved)
    return None


def _set_aside(room: Room, standing: str, meter: Meter, reserved: int) -> Lack:
    waiting = f"Calls in flight have reserved {spelled(meter, reserved)}; waiting for one to end."
    return Lack("reserved", f"{standing} {waiting}", room)
