"""`turn.model`, `turn.tool`, `turn.poll` and `turn.end`."""

from msgspec import structs

from skilld.kernel import answers, budgets, dollars, permits
from skilld.kernel.board import Board
from skilld.kernel.dispatch import settle
from skilld.kernel.events import Checkpoint
from skilld.kernel.turns import frames, opening, replies, reports, unseen
from skilld.kernel.turns.events import AskModel, AskTool, EndTurn, PollTurn, TurnEvent
from skilld.kernel.turns.state import Turn
from skilld.model import Answer, TurnAnswer


def ask(board: Board, event: TurnEvent) -> TurnAnswer:
    turn = opening.restate(board, event.turn)
    if not isinstance(turn, Turn):
        return replies.unheard(answers.standing(board, turn))
    if turn.stop is None and turn.id not in board.turns:
        return replies.OVER
    for report in event.reports:
        reports.take(board, turn, report)
    if turn.said is not None and turn.said[0] == event.key:
        frames.heed_stops(board, turn)
        if turn.stop is None or turn.said[1].verdict in ("wrap_up", "stop"):
            return structs.replace(turn.said[1])
    if type(event) is AskModel:
        answer = _before_model(board, turn, event)
    elif type(event) is AskTool:
        answer = _before_tool(board, turn, event)
    else:
        assert type(event) is PollTurn
        answer = _poll(board, turn, event)
    return replies.completed(board, turn, answer, event.key)


def end(board: Board, event: EndTurn) -> TurnAnswer:
    turn = board.find_turn(event.turn.id)
    is_known = turn and (turn.id in board.turns or turn.stop or opening.is_over(turn, event.turn))
    if turn is None or not is_known:
        turn = unseen.record(board, turn or opening.new_turn(event.turn), event)
    else:
        for report in event.reports:
            reports.take(board, turn, report)
    if event.outcome is not None and event.turn.round >= turn.round:
        turn.round = event.turn.round
        opening.end(board, turn, event.outcome)
    return replies.stopped(turn) if turn.stop else TurnAnswer("go")


def _before_model(board: Board, turn: Turn, event: AskModel) -> TurnAnswer:
    is_repeat = board.is_repeat("model", turn.id, event.key)
    if not is_repeat:
        opening.let_go_of_children(board, turn)
    call = Checkpoint("", reserve=event.reserve, provider=event.provider, model=event.model)
    call.price = event.price
    dollars.note_price(board, turn.id, is_free=event.price == "free")
    answer = _checkpoint(board, turn, None if is_repeat else call)
    if is_repeat or answer.verdict == "wait":
        return answer
    if answer.verdict == "stop":
        if turn.has_wrapped_up or not turn.has_work:
            return answer
        turn.has_wrapped_up, answer = True, replies.wrap_up(turn)
    board.remember("model", turn.id, event.key)
    # Nobody came back for these refusals, and a later load is a new request.
    turn.has_work, turn.refusals = True, {}
    for frame in turn.frames if turn.stop is None else ():
        frame.is_withheld = False
    reports.expect(board, turn, event.key, replies.last_run(board, turn))
    return answer


def _before_tool(board: Board, turn: Turn, event: AskTool) -> TurnAnswer:
    reports.note_work(board, turn)
    is_counted = event.tool is None or board.is_repeat("tool", turn.id, event.key)
    is_asked_again = event.load is not None and turn.awaits(event.load.name)
    if is_counted and is_asked_again:
        return _load(board, turn, event)
    answer = _checkpoint(board, turn, None if is_counted else Checkpoint("", True, name=event.tool))
    if answer.verdict != "go":
        return answer
    if not is_counted:
        board.remember("tool", turn.id, event.key)
    if event.load is None or board.is_repeat("load", turn.id, event.key):
        return answer
    if not is_asked_again:
        frames.load(board, turn, event.load, is_withheld=True)
    return _load(board, turn, event)


def _load(board: Board, turn: Turn, event: AskTool) -> TurnAnswer:
    """How the request for a skill stands. On `go` the model gets the body."""
    assert event.load is not None
    name = event.load.name
    waiting = frames.catch_up(board, turn)
    if why := turn.refusals.pop(name, None):
        board.touch_turn(turn)
        if turn.stop is None:
            return replies.refused(why)
    if turn.stop is not None:
        return replies.stopped(turn)
    if frame := turn.frame(name):
        run = board.live(frame.run or "")
        if waiting is not None and run in (None, waiting):
            return replies.of(answers.standing(board, waiting))
        frame.is_withheld = False
    turn.deferred = tuple(skill for skill in turn.deferred if skill != name)
    board.remember("load", turn.id, event.key)
    board.touch_turn(turn)
    return TurnAnswer("go")


def _poll(board: Board, turn: Turn, event: PollTurn) -> TurnAnswer:
    if event.approval is not None and (run := frames.active(board, turn)):
        permits.await_approval(board, run, event.approval)
        settle(board)
    answer = _checkpoint(board, turn, Checkpoint("") if event.idle else None)
    if answer.verdict == "go" and not board.observing and (run := frames.active(board, turn)):
        answer.out_of_calls = budgets.is_out_of_calls(board, run)
    return answer


def _checkpoint(board: Board, turn: Turn, call: Checkpoint | None) -> TurnAnswer:
    """Bring the turn's runs up to date, and ask leave for the call, if there is one."""
    answer: Answer | None = None
    if waiting := frames.catch_up(board, turn):
        answer = answers.standing(board, waiting)
    elif turn.stop is None and call is not None:
        top = frames.runs(board, turn)[-1]
        call.run = top.id
        if top.state != "calling":
            answer = permits.checkpoint(board, top, call)
        elif call.tool:
            # A host runs a reply's tools side by side, so none of them waits for a subagent.
            permits.count_tool(board, top, call)
    frames.heed_stops(board, turn)
    if turn.stop is not None:
        return replies.stopped(turn)
    return replies.of(answer) if answer and answer.verdict == "wait" else TurnAnswer("go")
