"""Finds loops by counting a lane's model calls since it last did something new.

A *step* is a model call and the tool calls that it asks for. Its best tool call sets its weight:
a new result that succeeded clears the lane's score, and anything less adds to it. Time spent
inside tools takes off again, so a patient wait costs nothing. `docs/budgets.md` has the evidence.

A restart forgets the scores, which only delays a stop.
"""

from typing import Final

from skilld.kernel import endings, unusual
from skilld.kernel.board import Board
from skilld.kernel.events import Result
from skilld.kernel.run import Run, Stop
from skilld.kernel.score import Score

# What a step adds for each of its model calls, by its best tool call.
NEW: Final = 0.0
NEW_CALL: Final = 1 / 30
NEW_NUMBERS: Final = 1 / 6
NEW_FAILURE: Final = 1 / 3
NOTHING_NEW: Final = 1.0

MAX_RETURNS: Final = 3
# Steps that only load skills are weighed with the next, unless there are this many in a row.
MAX_UNWEIGHED_CALLS: Final = 4
MAX_NAMED_TOOLS: Final = 3

ADVICE: Final = "An operator can raise max_calls_without_progress under [loops] in skilld.toml."


def is_judged(board: Board, run: Run) -> bool:
    """Whether this rule holds for the run. A client that sends no `shape` has repeats counted."""
    if run.turn is not None:
        return True
    score = board.scores.get(_head(board, run).id)
    return score is not None and score.has_shapes


def count_call(board: Board, run: Run) -> None:
    """A model call begins a step, and is part of the step of each lane that waits for it."""
    head = _head(board, run) if run.callers else run
    score = _score(board, head)
    score.calls += 1
    score.all_calls += 1
    while head.callers:
        head = _head(board, board.runs[head.callers[0]])
        score = _score(board, head)
        score.delegated_calls += 1
        score.all_calls += 1
    unusual.note_calls(board, run, score.all_calls)


def forget_call(board: Board, run: Run) -> None:
    """The call failed, and a provider's outage is no loop."""
    score = _score(board, run)
    score.calls = max(score.calls - 1, 0)


def note_tool(board: Board, run: Run, tool: str | None) -> None:
    tools = _score(board, run).tools
    if tool and len(tools) < MAX_NAMED_TOOLS:
        tools[tool] = None


def note_load(board: Board, run: Run) -> None:
    """Loading or finishing a skill is no evidence either way."""
    _score(board, run).has_load = True


def note_result(board: Board, run: Run, result: Result) -> bool:
    """Weigh one tool call. Returns whether the lane has model calls to be judged by."""
    assert result.shape is not None
    score = _score(board, run)
    score.has_shapes = True
    is_new_shape = score.is_new("shape", result.shape)
    is_new_text = score.is_new("text", result.fingerprint)
    is_new_call = result.arguments is not None and score.is_new("call", result.arguments)
    if is_new_shape:
        weight = NEW_FAILURE if result.failed else NEW
    elif is_new_text and not (result.failed or score.delegated_calls):
        weight = NEW_CALL if is_new_call else NEW_NUMBERS
    else:
        weight = NOTHING_NEW
    if weight < NOTHING_NEW:
        score.returns.clear()
    score.weight = weight if score.weight is None else min(score.weight, weight)
    score.has_failed = result.failed
    score.tool_ms += result.duration_ms
    return score.all_calls > 0


def count_return(board: Board, run: Run, skill: str) -> None:
    """The model goes back to a skill that it had left."""
    returns = _score(board, run).returns
    returns[skill] = count = returns.get(skill, 0) + 1
    if count >= MAX_RETURNS:
        cycle = (skill, run.name, skill)
        message = (
            f"{' -> '.join(cycle)}: these skills have sent you back and forth {count} times, "
            "with no new work in between. Stop and hand in what you have."
        )
        endings.stop_with_dependents(board, run, Stop("loop", "cycle", message, cycle=cycle))


def judge(board: Board, run: Run) -> None:
    """The step is over, since the next model call is about to be made."""
    score = _score(board, run)
    if score.weight is None and (
        not score.calls or (score.has_load and score.calls < MAX_UNWEIGHED_CALLS)
    ):
        score.has_load = False
        return
    loops = board.config.loops
    score.close_step(loops.seconds_per_free_call)
    # A program that only calls a model, over and over, may well be meant to.
    if not (score.has_shapes or (run.turn is not None and run.host is not None)):
        score.points = 0
    limit = loops.max_calls_without_progress
    if score.points < limit / 2:
        score.is_warned = False
    elif not score.is_warned:
        # One long subagent must not carry a lane past the limit unwarned.
        score.is_warned, score.points = True, min(score.points, limit * 3 / 4)
        if not board.observing:
            board.warn(run, f"{_finding(score)} Try something else, or this run will be stopped.")
    elif round(score.points, 6) >= limit:
        message = f"{_finding(score)} Stop and hand in what you have. {ADVICE}"
        endings.stop_with_dependents(board, run, Stop("loop", "cycle", message))


def resume(board: Board, turn_id: str) -> None:
    """Another round of a turn is no new prompt, so its score goes on."""
    if score := board.closed_scores.pop(turn_id, None):
        board.scores[turn_id] = score


def _finding(score: Score) -> str:
    tools = " and ".join(score.tools)
    if not tools:
        what = "they have called no tool that did anything"
    elif score.has_failed:
        what = f"{tools} keeps failing"
    else:
        what = f"{tools} keeps giving the same results"
    return f"The last {score.idle_calls} model calls have brought nothing new: {what}."


def _head(board: Board, run: Run) -> Run:
    """The first run of this stay in the lane, which began with a prompt."""
    for caller in run.callers:
        if (above := board.runs[caller]).lane != run.lane:
            break
        run = above
    return run


def _score(board: Board, run: Run) -> Score:
    key = run.turn or (_head(board, run) if run.callers else run).id
    score = board.scores.get(key)
    if score is None:
        score = board.scores[key] = Score()
    return score
