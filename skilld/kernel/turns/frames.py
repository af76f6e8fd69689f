"""Keeps a turn's runs in step with its frames, as skills are loaded, returned to and done."""

from msgspec import structs

from skilld.kernel import admission, deadlock, endings, moves, progress
from skilld.kernel.board import Board
from skilld.kernel.dispatch import settle
from skilld.kernel.events import Admit
from skilld.kernel.run import Run
from skilld.kernel.turns.state import Frame, Skill, Turn
from skilld.model import Outcome


def runs(board: Board, turn: Turn) -> list[Run]:
    """The live ones, from the turn's own upwards. Only the last can be queued."""
    live = []
    for frame in turn.frames:
        if (run := board.runs.get(frame.run or "")) and run.state != "done":
            live.append(run)
    return live


def active(board: Board, turn: Turn) -> Run | None:
    """The run that pays: the top, unless the model has yet to get that skill."""
    for frame in reversed(turn.frames):
        run = board.live(frame.run or "")
        if run is not None and not (frame.is_withheld and run.state == "queued"):
            return run
    return None


def heed_stops(board: Board, turn: Turn) -> None:
    """A stop of any of its runs stops the whole turn, unless a fork is doing that run's work."""
    for frame in turn.frames if turn.stop is None else ():
        run = board.runs.get(frame.run or "")
        if run and run.stop and run.state != "done" and not has_fork(board, run):
            turn.stop = run.stop
            board.touch_turn(turn)
            return


def has_fork(board: Board, run: Run) -> bool:
    """Whether it is a skill's, and waits for a subagent that carries that skill out."""
    children = (board.runs[child] for child in run.children if run.skill is not None)
    turns = (board.turns.get(child.turn or "") for child in children if not child.detached)
    return any(turn and turn.id != run.turn and turn.place.fork for turn in turns)


def catch_up(board: Board, turn: Turn) -> Run | None:
    """Admit each frame once the one below it has started. Returns the run that has yet to."""
    below = None
    for frame in list(turn.frames):
        run = board.live(frame.run or "")
        if run is None and below is not None:
            heed_stops(board, turn)
            if turn.stop is not None:
                break
            run = _admit(board, turn, frame, below)
        if run is not None and run.state == "queued":
            return run
        below = run or below
    heed_stops(board, turn)
    return None


def load(board: Board, turn: Turn, skill: Skill, *, is_withheld: bool = False) -> None:
    """Make the skill the active one: as a new frame, or by going back to the one that it has."""
    if (run := active(board, turn)) is None:
        return
    progress.note_load(board, run)
    frame = turn.frame(skill.name)
    if frame is None:
        if skill.name in turn.drawn:
            progress.count_return(board, run, skill.name)
        turn.frames.append(Frame(skill, is_withheld=is_withheld))
    elif frame.is_withheld:
        frame.is_withheld = is_withheld
    elif skill.pasted_tokens is None:
        _go_back(board, turn, frame, run)
    board.touch_turn(turn)


def finish_skill(board: Board, turn: Turn, outcome: Outcome) -> None:
    """The next load of the skill is new work, with a whole budget."""
    if len(turn.frames) == 1 or (run := active(board, turn)) is None:
        return
    progress.note_load(board, run)
    turn.drawn.pop(_pop(board, turn, outcome).name, None)
    turn.offer_again(turn.deferred)
    turn.deferred = ()
    board.touch_turn(turn)


def end_runs(board: Board, turn: Turn, outcome: Outcome) -> None:
    """From the top down, or the skills would be `cancelled` with their parent."""
    for run in reversed(runs(board, turn)):
        _end(board, run, outcome)


def _admit(board: Board, turn: Turn, frame: Frame, below: Run) -> Run | None:
    skill = frame.skill
    assert skill is not None
    if frame.run is not None and skill.pasted_tokens:
        # An earlier run paid for the body.
        skill = frame.skill = structs.replace(skill, pasted_tokens=0)
    answer = admission.admit(
        board,
        Admit(
            skill.name,
            skill.manifest,
            parent=below.id,
            follows=True,
            load=True,
            pasted_tokens=skill.pasted_tokens,
            dependency_cycle=skill.dependency_cycle,
            turn=turn.id,
            drawn=turn.drawn.get(skill.name),
        ),
    )
    board.touch_turn(turn)
    if answer.read:
        turn.frames.remove(frame)
        return None
    frame.run = answer.run
    return board.live(answer.run)


def _go_back(board: Board, turn: Turn, frame: Frame, top: Run) -> None:
    """End the frames above. Their locks stay with the turn, since the model still knows them."""
    frames, height = turn.frames, turn.frames.index(frame) + 1
    while frame.is_pasted and height < len(frames) and frames[height].is_pasted:
        height += 1
    heir = board.live(frames[height - 1].run or "")
    if height == len(frames) or heir is None or heir.state == "queued":
        return
    progress.count_return(board, top, frame.name)
    heed_stops(board, turn)
    while turn.stop is None and len(frames) > height:
        if (run := board.live(frames[-1].run or "")) and run.holds:
            heir.wants = tuple(path for path in run.holds if path not in heir.holds)
            moves.take_locks(board, heir)
        _pop(board, turn, "ok")
    # Whoever waited for those locks now waits for all that the heir does.
    for waiter in board.descendants(heir, detached=False):
        deadlock.break_deadlocks(board, waiter)
    settle(board)


def _pop(board: Board, turn: Turn, outcome: Outcome) -> Frame:
    frame = turn.frames[-1]
    if run := board.live(frame.run or ""):
        _end(board, run, outcome)
    return turn.frames.pop()


def _end(board: Board, run: Run, outcome: Outcome) -> None:
    endings.end(board, run, "cancelled" if run.state == "queued" else outcome)
    settle(board)
