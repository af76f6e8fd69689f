"""What limits in dollars do about a model that is free, and about one that has no price."""

from skilld.kernel import endings, reservations
from skilld.kernel.amounts import Meter
from skilld.kernel.board import Board
from skilld.kernel.run import Run, Stop


def binds(board: Board, run: Run, meter: Meter) -> bool:
    """Whether a cap's meter holds for the run. Dollars do not while its turn's model is free."""
    turn = board.turns.get(run.turn or "") if meter == "cost_nano_usd" else None
    return turn is None or not turn.is_free


def binds_at_start(board: Board, run: Run, meter: Meter) -> bool:
    """A turn and the skills in its prompt start before its model is known, so the call decides."""
    is_early = run.turn is not None and (run.skill is None or run.pasted)
    return not (is_early and meter == "cost_nano_usd") and binds(board, run, meter)


def note_price(board: Board, turn_id: str | None, *, is_free: bool) -> None:
    if (turn := board.turns.get(turn_id or "")) and turn.is_free != is_free:
        turn.is_free = is_free
        board.touch_turn(turn)


def refuse_unpriced(board: Board, run: Run, model: str | None) -> None:
    """Stop a run that is under a limit in dollars, if the operator wants no estimates."""
    if board.config.unknown_models.action != "refuse" or run.stop is not None:
        return
    meters = [meter for payer in board.payers(run) for meter in payer.limits]
    meters += (meter for _, meter, _ in board.caps.unspent(reservations.shares_paying(board, run)))
    if "cost_nano_usd" in meters:
        message = (
            f"{f'The model {model}' if model else 'A model call'} has no known price, so a limit "
            "in dollars cannot count it. Stop and hand in what you have. An operator can give "
            "its rates under [prices] in skilld.toml."
        )
        why = Stop("unpriced_model", "budget_exceeded", message, "cost_usd")
        endings.stop_with_dependents(board, run, why)
