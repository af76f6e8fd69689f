"""Whether a request to start a skill is a run, a read or a refusal."""

from typing import Final

from msgspec import structs

from skilld.kernel import dollars, jobs, progress
from skilld.kernel.board import Board
from skilld.kernel.events import Admit
from skilld.kernel.run import Run, Stop
from skilld.model import DEFAULT_PRIORITY

MAX_RUNS: Final = 50_000
MAX_LOCKS: Final = 256
DEFAULT_MAX_ACTIVATIONS: Final = 25

TOO_MANY_LOCKS: Final = Stop(
    "too_many_locks", "refused", f"A run may hold {MAX_LOCKS} locks. Lock a folder instead."
)


def earlier_run(board: Board, parent: Run, skill: str | None) -> Run | None:
    """The nearest run of the skill, from the parent upwards."""
    if skill is None:
        return None
    return next((run for run in reversed(board.ancestry(parent)) if run.skill == skill), None)


def is_read(board: Board, parent: Run, skill: str | None) -> bool:
    """Whether a model that opens a skill already in its ancestry only wants to see it again."""
    earlier = earlier_run(board, parent, skill)
    if skill is None or earlier is None:
        return False
    # A subagent starts without its ancestors' skills.
    if earlier is parent or earlier.id in parent.pasted_with or earlier.depth < parent.depth:
        return True
    chain = board.ancestry(parent)
    if progress.is_judged(board, parent):
        # Each return is one more run, and a long plan must not use up the room for subagents.
        return chain[0].live_descendants >= board.config.max_descendants // 2
    turn = next(run for run in chain if run.depth == parent.depth)
    if skill in turn.reread:
        return False
    turn.reread += (skill,)
    board.touch(turn)
    return True


def impossible(board: Board, run: Run, parent: Run | None) -> Stop | None:
    """What even `observe` mode cannot let pass."""
    if len(board.runs) >= MAX_RUNS:
        message = f"The daemon already has {MAX_RUNS:,} live runs. Try again later."
        return Stop("queue_full", "refused", message)
    if len(run.wants) > MAX_LOCKS:
        return TOO_MANY_LOCKS
    if parent is not None and parent.stop is not None:
        message = f"{run.name} was not started, since its parent was stopped. {parent.stop.message}"
        return structs.replace(parent.stop, outcome="refused", message=message)
    sponsor = board.live(run.sponsors[0]) if run.sponsors else None
    if sponsor is not None and (stop := sponsor.stop) and stop.reason == "budget_exceeded":
        message = f"{run.name} was not started, since {sponsor.name} was stopped. {stop.message}"
        return structs.replace(stop, outcome="refused", message=message)
    if parent is not None and parent.state == "queued":
        message = f"{parent.name} has not started, so it cannot call {run.name} yet."
        return Stop("parent_not_started", "refused", message)
    return None


def forbidden(board: Board, event: Admit, run: Run, parent: Run | None) -> Stop | None:
    if event.dependency_cycle:
        chain = " -> ".join(event.dependency_cycle)
        message = f"The depends_on of {run.name} reaches a cycle: {chain}. Remove one link."
        return Stop("cycle", "cycle", message, cycle=event.dependency_cycle)
    if parent is not None:
        ancestry = board.ancestry(parent)
        is_judged = progress.is_judged(board, parent)
        why = _too_large(board, run, ancestry[0], is_judged)
        if not (event.load and is_judged and earlier_run(board, parent, run.skill)):
            why = _cycle(run, ancestry) or why or _deferral(run, parent)
        if why:
            return why
    if run.job_run == run.id and not event.continues and (why := jobs.overlap(board, run)):
        return why
    for share, meter, unspent in board.caps.unspent(board.caps.of_call(run.shares, None)):
        if unspent <= 0 and dollars.binds_at_start(board, run, meter):
            why, alerts = board.caps.refuse(share, meter)
            board.effects += alerts
            return why
    return None


def activation_key(run: Run) -> str:
    return f"{run.lane} {run.skill}"


def _cycle(run: Run, ancestry: list[Run]) -> Stop | None:
    skills = [ancestor.skill for ancestor in ancestry if ancestor.skill is not None]
    if run.skill is None or run.skill not in skills:
        return None
    cycle = (*skills[skills.index(run.skill) :], run.skill)
    message = (
        f"Refused a cycle: {' -> '.join(cycle)}. {run.name} is already active, "
        "so go on with what you have and do not load it again."
    )
    return Stop("cycle", "cycle", message, cycle=cycle)


def _too_large(board: Board, run: Run, root: Run, is_judged: bool) -> Stop | None:
    config = board.config
    most = config.max_activations or (None if is_judged else DEFAULT_MAX_ACTIVATIONS)
    if root.live_descendants >= config.max_descendants:
        reason, limit = "too_many_descendants", f"{config.max_descendants} live runs"
    elif run.depth >= config.max_depth:
        reason, limit = "too_deep", f"{config.max_depth} levels of delegation"
    elif most is not None and root.activations.get(activation_key(run), 0) >= most:
        reason, limit = "too_many_activations", f"{most} runs of it in one lane"
    else:
        return None
    message = f"{run.name} was refused: one task may have {limit}. Go on without it."
    return Stop(reason, "refused", message)


def _deferral(run: Run, active: Run) -> Stop | None:
    """Queueing the load would park the only thread that can finish the active skill."""
    if not run.follows or run.pasted or active.skill is None or run.skill in active.depends_on:
        return None
    ours, theirs = (r.priority if r.declares_priority else DEFAULT_PRIORITY for r in (run, active))
    if ours >= theirs:
        return None
    message = (
        f"{run.name} (priority {ours}) is deferred while {active.name} (priority {theirs}) is "
        f"active. Finish {active.name} first, then load {run.name} again."
    )
    return Stop("deferred", "refused", message)
