"""Puts spend on the accounts that pay for it, and stops those that are overdrawn."""

from typing import Final

from skilld.kernel import alerts, amounts, dollars, endings, jobs, reservations, wall
from skilld.kernel.amounts import Amounts, Meter, spelled
from skilld.kernel.board import Board
from skilld.kernel.caps import WARNING_PERCENT, Target
from skilld.kernel.events import Spent
from skilld.kernel.run import Run, Share, Stop
from skilld.model import NANO_PER_USD, Spend

MAX_MODELS: Final = 16
OTHER_MODELS: Final = "(other)"
# A limit is near with less room than one large call takes, and this many like the one in flight.
NEAR: Final[Amounts] = {"tokens": 50_000, "billed_tokens": 200_000, "cost_nano_usd": NANO_PER_USD}
NEAR_CALLS: Final = 3


def used(board: Board, payer: Run, meter: Meter) -> int:
    return wall.budgeted_ms(board, payer) if meter == "wall_ms" else payer.drawn.get(meter, 0)


def book(board: Board, run: Run, spend: Spend, model: str | None = None) -> None:
    """Add to the run's own account, and draw on its budget and its sponsors'."""
    run.spend.add(spend)
    if model is not None:
        if model not in run.models and len(run.models) >= MAX_MODELS:
            model = OTHER_MODELS
        run.models.setdefault(model, Spend()).add(spend)
    if run.would_stop is not None:
        run.would_save_tokens += spend.tokens
        run.would_save_nano_usd += spend.cost_nano_usd
    if run.limits:
        amounts.draw(run.drawn, spend, run.limits)
    for sponsor in run.sponsors:
        if (payer := board.runs.get(sponsor)) and payer.limits:
            amounts.draw(payer.drawn, spend, payer.limits)
            board.touch(payer)
    if run.job_run is not None:
        jobs.book(board, run, spend)
    spent = Spent(run.skill, run.tier, run.profile, run.origin, model, spend, run.host, run.job)
    board.effects.append(spent)


def is_near_limit(board: Board, run: Run) -> bool:
    """Whether a few more calls could reach a limit, so that it matters how soon usage is told."""
    call = run.reservation or {}
    for payer in board.payers(run):
        for meter, limit in payer.limits.items():
            if meter in NEAR and _is_near(meter, limit - payer.drawn.get(meter, 0), call):
                return True
    for _, meter, unspent in board.caps.unspent(run.shares) if run.shares else ():
        if meter in NEAR and _is_near(meter, unspent, call):
            return True
    return False


def _is_near(meter: Meter, room: int, call: Amounts) -> bool:
    return room < NEAR[meter] + NEAR_CALLS * call.get(meter, 0)


def is_out_of_calls(board: Board, run: Run) -> bool:
    """Whether a budget has no model call left for the run."""
    return any(
        used(board, payer, "model_calls") >= payer.limits["model_calls"]
        for payer in board.payers(run)
        if "model_calls" in payer.limits
    )


def stop_overdrawn(board: Board, payers: list[Run]) -> None:
    for payer in payers:
        for meter, limit in payer.limits.items():
            if payer.drawn.get(meter, 0) > limit:
                exhaust(board, payer, meter)
                break


def exhaust(board: Board, payer: Run, meter: Meter) -> None:
    whose = "This task" if payer.skill is None else payer.skill
    message = (
        f"{whose} has used {spelled(meter, used(board, payer, meter))}, and its budget is "
        f"{spelled(meter, payer.limits[meter])}. Stop and hand in what you have."
    )
    why = Stop("budget_exceeded", "budget_exceeded", message, amounts.field_of(meter))
    if payer.hold_ms is None or payer.stop is not None or board.observing:
        endings.stop_with_dependents(board, payer, why)
    elif payer.held is None:
        payer.held, board.held[payer] = (why, board.now_ms + payer.hold_ms), None
        board.timers.set(payer.id, "held", board.now_ms + payer.hold_ms)
        board.tell(payer, f"Held: {alerts.finding(why)}")
        alerts.held(board, payer, why, payer.hold_ms / 1000)


def give_up_hold(board: Board, payer: Run) -> None:
    """Nobody came to extend the budget."""
    assert payer.held is not None
    why, _ = payer.held
    endings.stop_with_dependents(board, payer, why)
    endings.end_hold(board, payer)


def warn_if_low(board: Board, run: Run) -> None:
    """Tell the model once when most of a budget is gone, so that it can finish in time."""
    for payer in board.payers(run):
        for meter, limit in () if payer.is_warned_of_budget else payer.limits.items():
            if (amount := used(board, payer, meter)) and amount * 100 >= limit * WARNING_PERCENT:
                payer.is_warned_of_budget = True
                board.touch(payer)
                board.warn(
                    run,
                    f"{payer.skill or 'This task'} has used {spelled(meter, amount)} of its "
                    f"{spelled(meter, limit)}. Finish the most important part now.",
                )
                return


def stop_if_capped(
    board: Board, run: Run, least_unspent: int = 0, target: Target | None = None
) -> None:
    shares = board.caps.of_call(reservations.all_shares(board, run), target)
    for share, meter, unspent in board.caps.unspent(shares):
        if unspent < least_unspent and dollars.binds(board, run, meter):
            stop_for_cap(board, run, share, meter)
            return


def stop_for_cap(board: Board, run: Run, share: Share, meter: Meter) -> None:
    why, alerts = board.caps.refuse(share, meter)
    board.effects += alerts
    endings.stop_with_dependents(board, run, why)
