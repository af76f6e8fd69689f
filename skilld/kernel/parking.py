"""Runs that wait for the operator or for a provider's window, and hold no slot meanwhile.

A run is parked at a checkpoint, or as a root before it starts. It keeps its lane and its locks,
and stands in line for a slot again when the cause has gone.
"""

from itertools import islice
from typing import Final

from skilld.config import fits
from skilld.kernel import moves
from skilld.kernel.amounts import spelled
from skilld.kernel.board import Board
from skilld.kernel.events import Quota, Woken
from skilld.kernel.run import Parking, Run
from skilld.model import PauseRule, QuotaReading

MAX_QUOTAS: Final = 64


def cause(board: Board, run: Run, *, is_model_call: bool) -> Parking | None:
    if board.observing:
        return None
    if board.pauses and any(_fits(rule, run) for rule in board.pauses):
        return "paused"
    if holder(board, run):
        return "held"
    return "quota" if is_model_call and board.quotas and _quota(board, run) else None


def holder(board: Board, run: Run) -> Run | None:
    """The run whose spent budget holds this one."""
    if not board.held:
        return None
    family = (*board.payers(run), *map(board.runs.__getitem__, run.callers))
    return next((member for member in family if member in board.held), None)


def park(board: Board, run: Run, why: Parking) -> None:
    if run.state == "running":
        moves.move(board, run, "suspended")
    run.parked, board.parked[run] = why, None
    _arm(board, run)
    board.tell(run, message(board, run))


def review(board: Board) -> None:
    """Let go of the runs whose cause has gone."""
    board.stale_parked.update(board.parked)
    review_some(board)


def review_some(board: Board) -> None:
    for run in list(islice(board.stale_parked, board.slice_size)):
        del board.stale_parked[run]
        if run not in board.parked:
            continue
        why = cause(board, run, is_model_call=run.parked == "quota")
        if why is None:
            release(board, run)
        elif why != run.parked:
            run.parked = why
            board.touch(run)
        _arm(board, run)


def release(board: Board, run: Run) -> None:
    moves.delist(board, run)
    run.parked = None
    del board.parked[run]
    moves.enlist(board, run)
    board.touch(run)
    board.effects.append(Woken(run.id))


def resume(board: Board, lifted: PauseRule) -> None:
    """Lift each pause that names all that `lifted` does."""
    board.pauses = [rule for rule in board.pauses if not _fits(lifted, rule)]
    board.has_new_holds = True
    review(board)


def note_quota(board: Board, event: Quota) -> None:
    resets_ms = board.unix_ms + event.resets_in_ms
    reading = QuotaReading(event.provider, event.window, event.used_percent, resets_ms)
    others = (r for r in board.quotas if (r.provider, r.window) != (event.provider, event.window))
    board.quotas = [*(r for r in others if r.resets_ms > board.unix_ms), reading][-MAX_QUOTAS:]
    board.has_new_holds = True
    review(board)


def message(board: Board, run: Run) -> str:
    if run.parked == "held" and (payer := holder(board, run)):
        return f"Held, since {payer.title} has spent its budget, until `skilld extend` or `kill`."
    if run.parked == "quota" and (reading := _quota(board, run)):
        left = spelled("wall_ms", reading.resets_ms - board.unix_ms)
        return (
            f"{reading.provider}'s {reading.window} window is {reading.used_percent:g}% used, and "
            f"the rest is kept for other work. It resets in {left}."
        )
    return "Paused until `skilld resume`."


def _arm(board: Board, run: Run) -> None:
    if run.parked == "quota" and (reading := _quota(board, run)):
        board.timers.set(run.id, "quota", board.now_ms + reading.resets_ms - board.unix_ms)


def _quota(board: Board, run: Run) -> QuotaReading | None:
    """The reading that keeps the run from its model call."""
    provider, model = run.target or (None, None)
    for reserve in board.config.quota_reserves:
        if not (reserve.fits_run(run) and reserve.fits_call(provider, model)):
            continue
        for reading in board.quotas:
            is_full = reading.used_percent > reserve.above_percent
            is_current = reading.resets_ms > board.unix_ms and fits(reading.window, reserve.window)
            if reading.provider == provider and is_full and is_current:
                return reading
    return None


def _fits(rule: PauseRule, work: Run | PauseRule) -> bool:
    return (
        fits(work.origin, rule.origin)
        and fits(work.profile, rule.profile)
        and fits(work.job, rule.job)
    )
