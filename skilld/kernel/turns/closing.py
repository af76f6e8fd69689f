"""What the end of a run means for its turn."""

from typing import Final

from skilld.kernel import wall
from skilld.kernel.board import Board
from skilld.kernel.run import Run, Stop
from skilld.kernel.turns.state import MAX_NOTES, Frame, Turn

# These say nothing against the work, so a turn that is still at it gets new runs.
INTERRUPTIONS: Final = ("lost", "parent_ended")
# Another round follows at once or never, so few are needed.
MAX_CLOSED_SCORES: Final = 256


def run_ended(board: Board, run: Run) -> None:
    turn = board.turns.get(run.turn or "")
    frame = turn.frame(run.skill or "") if turn else None
    if turn is None or frame is None:
        return
    frame.run = run.id
    if run.started_ms is not None:
        turn.remember_drawn(frame.name, wall.all_drawn(board, run))
    if run.stop is not None and run.stop.reason not in INTERRUPTIONS:
        # The turn can go on without a skill that the model chose, but not without a pasted one.
        if run.started_ms is None and frame.skill is not None and not frame.is_pasted:
            _refuse(turn, frame, run.stop)
        else:
            turn.stop = turn.stop or run.stop
    if frame.skill is None:
        _close(board, turn, run.lane)
    board.touch_turn(turn)


def _refuse(turn: Turn, frame: Frame, why: Stop) -> None:
    turn.frames.remove(frame)
    if frame.is_withheld:
        turn.refusals[frame.name] = why
    else:
        turn.note(f'Do not follow the skill "{frame.name}". {why.message}')
    if why.reason == "deferred" and frame.name not in turn.deferred:
        turn.deferred = (*turn.deferred, frame.name)[-MAX_NOTES:]


def _close(board: Board, turn: Turn, lane: str) -> None:
    del board.turns[turn.id]
    board.changed_turns[turn.id] = None
    if score := board.scores.pop(turn.id, None):
        board.closed_scores[turn.id] = score
        if len(board.closed_scores) > MAX_CLOSED_SCORES:
            del board.closed_scores[next(iter(board.closed_scores))]
    if board.lane_turns.get(turn.place.lane or "") is turn:
        del board.lane_turns[turn.place.lane or ""]
    if turn.deferred:
        board.deferred.put(lane, turn.deferred, board.now_ms)
        turn.deferred = ()
