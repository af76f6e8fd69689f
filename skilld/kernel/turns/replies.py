"""A turn's answers, with text that an adapter hands to the model as it is."""

from typing import Final

from msgspec import structs

from skilld.kernel import budgets
from skilld.kernel.board import Board
from skilld.kernel.run import Stop
from skilld.kernel.turns import frames
from skilld.kernel.turns.state import Turn
from skilld.model import Answer, TurnAnswer, TurnSkill, TurnVerdict

OVER: Final = TurnAnswer(
    "over", reason="finished", message="This turn has ended. Raise `round` to go on.", unheard=True
)


def of(wait: Answer) -> TurnAnswer:
    """For a host that cannot wait any longer, `text` refuses the call for now."""
    answer = _worded("wait", wait.reason, wait.message, " This call was not made. Make it again.")
    answer.run = wait.run
    return answer


def unheard(wait: Answer) -> TurnAnswer:
    return structs.replace(of(wait), unheard=True)


def refused(why: Stop) -> TurnAnswer:
    advice = " Do not ask for it again until it is offered." if why.reason == "deferred" else ""
    return _of_stop("refuse", why, advice)


def stopped(turn: Turn) -> TurnAnswer:
    assert turn.stop is not None
    return _of_stop("stop", turn.stop, " This call was not made. Call no more tools.")


def wrap_up(turn: Turn) -> TurnAnswer:
    assert turn.stop is not None
    advice = (
        "\nThis is your last reply in this turn, and you have no tools. Give the most useful "
        "answer that you can from the work so far, and say briefly what is left."
    )
    return _of_stop("wrap_up", turn.stop, advice)


def last_run(board: Board, turn: Turn) -> str:
    """The active run, or the one that was when the turn was stopped."""
    if turn.stop is None and (run := frames.active(board, turn)):
        return run.id
    return next((frame.run for frame in reversed(turn.frames) if frame.run), "")


def completed(board: Board, turn: Turn, answer: TurnAnswer, key: str | None) -> TurnAnswer:
    """Add how the turn stands, and what the model is to be told once."""
    answer.run = answer.run or last_run(board, turn) or None
    for frame in turn.frames[1:]:
        if not frame.is_withheld:
            answer.skills += (TurnSkill(frame.name, frame.is_pasted),)
    answer.deferred = turn.deferred
    if answer.verdict == "wait":
        return answer
    runs = frames.runs(board, turn)
    answer.interrupt = turn.stop is not None and not any(run.stop for run in runs)
    answer.near_limit = bool(runs) and budgets.is_near_limit(board, runs[-1])
    for run in runs:
        if run.warning is not None:
            turn.note(run.warning)
            run.warning = None
            board.touch(run)
    if turn.notes or answer.verdict in ("refuse", "wrap_up"):
        answer.notes, turn.notes = tuple(f"[skilld] {note}" for note in turn.notes), ()
        turn.said = None if key is None else (key, structs.replace(answer))
        board.touch_turn(turn)
    return answer


def _of_stop(verdict: TurnVerdict, why: Stop, advice: str) -> TurnAnswer:
    answer = _worded(verdict, why.reason, why.message, advice)
    answer.budget_field, answer.cycle = why.budget_field, why.cycle
    return answer


def _worded(
    verdict: TurnVerdict, reason: str | None, message: str | None, advice: str
) -> TurnAnswer:
    marker = f"[skilld: {reason}] {message}"
    return TurnAnswer(verdict, reason=reason, message=message, marker=marker, text=marker + advice)
