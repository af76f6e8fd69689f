"""Finds the turn that a statement names, and opens it if it is new or was interrupted."""

from typing import Final

from msgspec import structs

from skilld.kernel import admission, endings, leases, locks, progress
from skilld.kernel.board import Board
from skilld.kernel.dispatch import settle
from skilld.kernel.run import Run
from skilld.kernel.turns import frames
from skilld.kernel.turns.events import Statement
from skilld.kernel.turns.state import Frame, Turn, admit_event
from skilld.model import Outcome

_INHERITED: Final = ("host", "profile", "origin", "job", "conversation", "project")


def is_over(turn: Turn, statement: Statement) -> bool:
    return turn.is_ended and statement.round <= turn.round


def restate(board: Board, statement: Statement) -> Turn | Run:
    """The turn, closed only if it is stopped or over; or an ancestor's run that it waits for."""
    turn = board.find_turn(statement.id)
    if turn is not None and turn.id in board.turns:
        _follow(board, turn, statement)
    if turn is None or not (turn.id in board.turns or turn.stop or is_over(turn, statement)):
        return _open(board, turn or new_turn(statement), statement)
    if run := board.live(turn.frames[0].run or ""):
        leases.renew(board, run)
    return turn


def new_turn(statement: Statement) -> Turn:
    skills = {skill.name: skill for skill in statement.skills}.values()
    return Turn(statement.id, statement.place, [Frame(), *map(Frame, skills)])


def end(board: Board, turn: Turn, outcome: Outcome) -> None:
    root = board.live(turn.frames[0].run or "")
    caller = board.live(root.parent or "") if root and turn.place.fork else None
    is_stopped_fork = caller and caller.stop and frames.has_fork(board, caller)
    frames.heed_stops(board, turn)
    frames.end_runs(board, turn, outcome)
    turn.is_ended = True
    board.touch_turn(turn)
    # The stopped skill ends with its fork, and the turn that loaded it goes on.
    parent = board.turns.get(caller.turn or "") if caller and is_stopped_fork else None
    if caller and parent and parent.stop is None and parent.frames[-1].run == caller.id:
        parent.frames.pop()
        board.touch_turn(parent)
        endings.end(board, caller, outcome)
        settle(board)


def let_go_of_children(board: Board, turn: Turn) -> None:
    """A turn that calls its model waits for nothing, whatever it started.

    So those children are in the background, or their end was lost. One that is still at work
    finds its run ended, and goes on beside the turn.
    """
    for run in frames.runs(board, turn):
        for child in (
            tuple(map(board.runs.__getitem__, run.children)) if run.awaited_children else ()
        ):
            if child.detached or child.state == "done" or child.turn == turn.id:
                continue
            if subagent := board.turns.get(child.turn or ""):
                _detach(board, subagent)
            else:
                endings.end(board, child, "cancelled")
                settle(board)


def admit_root(board: Board, turn: Turn, parent: Run | None, *, is_subagent: bool) -> None:
    place, root = turn.place, turn.frames[0]
    board.turns[turn.id] = turn
    board.closed_turns.discard(turn.id)
    if place.lane is not None:
        board.lane_turns[place.lane] = turn
    event = admit_event(place)
    event.turn, event.drawn = turn.id, turn.drawn.get("")
    event.continues = is_subagent or root.run is not None
    if parent is not None:
        # A subagent works beside its siblings, so it never shares its parent's lane.
        event.parent, event.detached, event.lane = parent.id, place.detached, place.lane or turn.id
    root.run = admission.admit(board, event).run
    if run := board.live(root.run):
        # Kept for a later round, and for subagents, in case the parent is gone by then.
        inherited = {name: getattr(run, name) for name in _INHERITED}
        turn.place = structs.replace(place, **inherited)
    board.touch_turn(turn)


def _open(board: Board, turn: Turn, statement: Statement) -> Turn | Run:
    lane = turn.place.lane
    if earlier := board.lane_turns.get(lane or ""):
        end(board, earlier, "cancelled")
    place = structs.replace(
        turn.place,
        detached=turn.place.detached or statement.place.detached,
        fork=turn.place.fork or statement.place.fork,
    )
    parent = board.live(place.caller or "")
    if statement.parent is not None:
        found = _parent(board, statement.parent, is_awaited=not place.detached)
        if isinstance(found, Run):
            return found  # Nothing is journaled, so the turn must be as it was.
        turn.place = place
        parent = _descend(board, turn, found, statement.parent)
    else:
        turn.place = place
    if parent is not None and parent.state == "queued":
        parent = None
    if turn.stop is None:
        turn.round, turn.is_ended = max(turn.round, statement.round), False
        if lane is not None and (deferred := board.deferred.get(lane)):
            turn.offer_again(deferred)
            board.deferred.put(lane, (), board.now_ms)
        progress.resume(board, turn.id)
        admit_root(board, turn, parent, is_subagent=statement.parent is not None)
        _take_over_locks(board, turn)
    board.touch_turn(turn)
    return turn


def _parent(board: Board, statement: Statement, *, is_awaited: bool) -> Turn | Run | None:
    """A parent that does not wait for its child may have ended unseen, so it is not opened."""
    if not is_awaited:
        return board.find_turn(statement.id)
    parent = restate(board, statement)
    if isinstance(parent, Turn):
        waiting = frames.catch_up(board, parent)
        if waiting is not None and waiting.skill is None:
            return waiting
    return parent


def _descend(board: Board, turn: Turn, parent: Turn | None, statement: Statement) -> Run | None:
    """The run that calls the turn. Without one, the turn still belongs to its parent's work."""
    above = parent.place if parent else statement.place
    inherited = {name: getattr(turn.place, name) or getattr(above, name) for name in _INHERITED}
    inherited["conversation"] = inherited["conversation"] or above.lane
    turn.place = structs.replace(turn.place, **inherited)
    if parent is None:
        return None
    started = [run for run in frames.runs(board, parent) if run.state != "queued"]
    if not (started or turn.place.detached):
        turn.stop = parent.stop
    if started and turn.place.fork:
        # The fork's line has the skill's spend. A second run of the skill would be a cycle.
        turn.place = structs.replace(turn.place, carried_skill=started[-1].skill)
    return started[-1] if started else None


def _follow(board: Board, turn: Turn, statement: Statement) -> None:
    """Take in what an adapter can learn only after a turn has begun."""
    stated = statement.place
    if statement.round > turn.round:
        turn.round = statement.round
        board.touch_turn(turn)
    if stated.detached and not turn.place.detached:
        _detach(board, turn)
    elif stated.fork and not turn.place.fork:
        turn.place = structs.replace(turn.place, fork=True)
        board.touch_turn(turn)
        _take_over_locks(board, turn)


def _detach(board: Board, turn: Turn) -> None:
    turn.place = structs.replace(turn.place, detached=True)
    frames.heed_stops(board, turn)
    frames.end_runs(board, turn, "ok")
    board.touch_turn(turn)


def _take_over_locks(board: Board, turn: Turn) -> None:
    """A skill that forks into the background ends with the launch, so its fork keeps the locks."""
    root = board.live(turn.frames[0].run or "")
    if root is None or root.parent is None or not turn.place.fork:
        return
    parent = board.runs[root.parent]
    root.carried_skill = parent.skill or root.carried_skill
    board.touch(root)
    if root.detached:
        locks.acquire(board, root, parent.holds)
        settle(board)
