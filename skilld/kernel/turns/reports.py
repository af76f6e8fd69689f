"""Takes in what a turn has done since the daemon last heard from it, in the order given."""

from operator import attrgetter
from typing import Final

from skilld.kernel import amounts, budgets, charges, progress
from skilld.kernel.board import Board
from skilld.kernel.dispatch import settle
from skilld.kernel.events import Charge, Ungoverned
from skilld.kernel.run import Run
from skilld.kernel.turns import frames
from skilld.kernel.turns.events import CalledTool, Done, Loaded, Report, Returned, Used
from skilld.kernel.turns.state import ModelCall, Turn
from skilld.model import Spend

MAX_REMEMBERED_CALLS: Final = 4


def kind_of(report: Report) -> str:
    """A request that may have arrived is reported under its own key, and then counts once."""
    return _KINDS[type(report)]


_KINDS: Final[dict[type[Report], str]] = {
    Used: "usage",
    Returned: "result",
    CalledTool: "tool",
    Loaded: "load",
    Done: "done",
}


def take(board: Board, turn: Turn, report: Report) -> None:
    kind = kind_of(report)
    if board.is_repeat(kind, turn.id, report.key):
        return
    board.remember(kind, turn.id, report.key)
    frames.catch_up(board, turn)
    run = frames.active(board, turn)
    if type(report) is Used:
        _charge(board, turn, run, report)
    elif type(report) is Returned and run is not None:
        charges.watch_for_loop(board, run, report.result)
    elif type(report) is CalledTool and run is not None:
        note_work(board, turn)
        progress.note_tool(board, run, report.tool)
        budgets.book(board, run, Spend(tool_calls=1))
        board.touch(run)
        budgets.stop_overdrawn(board, board.payers(run))
    elif type(report) is Loaded and turn.stop is None:
        frames.load(board, turn, report.skill)
    elif type(report) is Done and turn.stop is None:
        frames.finish_skill(board, turn, report.outcome)
    settle(board)


def expect(board: Board, turn: Turn, key: str | None, run_id: str) -> None:
    """A model call has been let through, and its usage will follow."""
    turn.calls = [*turn.calls[1 - MAX_REMEMBERED_CALLS :], ModelCall(key, run_id)]
    board.touch_turn(turn)


def note_work(board: Board, turn: Turn) -> None:
    if not turn.has_work:
        turn.has_work = True
        board.touch_turn(turn)


def _charge(board: Board, turn: Turn, run: Run | None, report: Used) -> None:
    """The call that loads a skill is not that skill's, however late its usage comes."""
    if not report.call.is_side:
        note_work(board, turn)
    if report.asked is not None and not board.is_repeat("model", turn.id, report.asked):
        board.effects.append(Ungoverned(report.call.spend, turn.place.job))
        # Should the request for the call still be on its way, it must not count it again.
        board.remember("model", turn.id, report.asked)
    call = _call_of(turn, report)
    ids = [call.run] if call else []
    ids += [run.id] if run else [frame.run or "" for frame in reversed(turn.frames)]
    for payer_id in ids:
        if payer := board.live(payer_id) or board.endings.get(payer_id):
            break
    else:
        charges.charge_unowned(board, turn.place, report.call)
        return
    event = Charge(payer_id, report.call, retry_after_ms=report.retry_after_ms)
    event.is_overtaken = report.call.is_side  # It must not use up another call's permit.
    if call is not None:
        later = () if call is turn.calls[-1] else turn.calls[turn.calls.index(call) + 1 :]
        event.is_overtaken = call.is_reported or call.run in map(attrgetter("run"), later)
        call.is_reported = True
        board.touch_turn(turn)
    charges.charge(board, payer, event)
    top = turn.frames[-1]
    if call is None and run is not None and not (top.is_withheld or board.live(top.run or "")):
        # The skill that did this work cannot be admitted yet, and must not get its budget back.
        drawn = dict(turn.drawn.get(top.name, {}))
        for each in (report.call, *report.call.side_calls):
            amounts.draw(drawn, each.spend, amounts.REPORTED)
        turn.remember_drawn(top.name, drawn)
        board.touch_turn(turn)


def _call_of(turn: Turn, report: Used) -> ModelCall | None:
    if report.call.is_side:
        return None
    if report.asked is not None:
        for call in turn.calls:
            if call.key == report.asked:
                return call
    elif turn.calls and not turn.calls[-1].is_reported:
        return turn.calls[-1]
    return None
