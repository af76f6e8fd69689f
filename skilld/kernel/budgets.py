"""Puts spend on the accounts that pay for it, and stops those that are overdrawn."""

from typing import Final

from skilld.kernel import amounts, dollars, endings, reservations, wall
from skilld.kernel.amounts import Amounts, Meter, spelled
from skilld.kernel.board import Board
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
    spent = Spent(run.skill, run.tier, run.profile, run.origin, model, spend, run.host, run.job)
    board.effects.append(spent)


def is_near_limit(board: Board, run: Run) -> bool:
    """Whether a few more calls could reach a limit, so that it matters how soon usage is told."""
    rooms = [(meter, unspent) for _, meter, unspent in board.caps.unspent(run.shares)]
    for payer in board.payers(run):
        rooms += (
            (meter, limit - payer.drawn.get(meter, 0)) for meter, limit in payer.limits.items()
        )
    call = run.reservation or {}
    return any(
        room < NEAR[meter] + NEAR_CALLS * call.get(meter, 0)
        for meter, room in rooms
        if meter in NEAR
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
    endings.stop_with_dependents(board, payer, why)


def stop_if_capped(board: Board, run: Run, least_unspent: int = 0) -> None:
    for share, meter, unspent in board.caps.unspent(reservations.shares_paying(board, run)):
        if unspent < least_unspent and dollars.binds(board, run, meter):
            stop_for_cap(board, run, share, meter)
            return


def stop_for_cap(board: Board, run: Run, share: Share, meter: Meter) -> None:
    why, alerts = board.caps.refuse(share, meter)
    board.effects += alerts
    endings.stop_with_dependents(board, run, why)
