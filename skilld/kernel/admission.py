"""`admit`: makes a run, and starts it, queues it or turns it away."""

from typing import Final

from msgspec import structs

from skilld.config import BudgetSection
from skilld.kernel import (
    answers,
    budgets,
    deadlock,
    endings,
    jobs,
    leases,
    moves,
    parking,
    progress,
    refusals,
    unusual,
    waits,
    wall,
)
from skilld.kernel.amounts import Amounts, limits_of
from skilld.kernel.board import Board
from skilld.kernel.dispatch import pass_slot, settle
from skilld.kernel.events import Admit
from skilld.kernel.inheritance import loan_to_children
from skilld.kernel.run import Ending, Run, Stop
from skilld.model import DEFAULT_TIER, ORIGIN_PRIORITY, UNLIMITED, Answer, Manifest

# A model that keeps asking for what it was refused spends a call on each try.
MAX_CYCLE_REFUSALS: Final = 2
MAX_REFUSALS: Final = 5
MAX_COUNTERS: Final = 512
DEFAULT_HOLD_SECONDS: Final = 900

_WHOSE: Final = ("host", "profile", "origin", "job", "conversation", "project")


def admit(board: Board, event: Admit) -> Answer:
    if event.key is not None and (known := _admitted_before(board, event.key)):
        leases.renew(board, known)
        return answers.standing(board, known)
    parent = None if event.parent is None else board.find(event.parent)
    if parent is not None:
        leases.renew(board, parent)
        if event.load and _reads(board, event, parent):
            answer = answers.standing(board, parent, may_wait=False)
            answer.read = True
            return answer
    if isinstance(parent, Ending):
        if not board.observing:
            return _refuse_orphan(board, event, parent)
        parent = None

    run = new_run(board, event, parent)
    if event.load and event.turn is None and parent is not None and parent.state != "queued":
        _note_load(board, run, parent)
    why = refusals.impossible(board, run, parent)
    if why is None and (why := refusals.forbidden(board, event, run, parent)) and board.observing:
        if why.reason == "too_many_descendants" and not (event.turn and event.follows):
            # The tree cannot grow, so the work goes on as a tree of its own, with the same owner.
            alone = structs.replace(event, **{name: getattr(run, name) for name in _WHOSE})
            run, parent = new_run(board, alone, None), None
        run.would_stop, why = why.reason, None
    if why is None:
        _enter(board, run, parent)
        if parent is None and run.skill is None and event.lane and not event.continues:
            unusual.note_turn(board, run)
        if run.drawn:
            budgets.stop_overdrawn(board, [run])
    else:
        _refuse(board, run, why)
        if parent is not None and (event.follows or event.load):
            _count_refusal(board, parent, run.name, why)
    settle(board)
    return answers.standing(board, board.find(run.id))


def new_run(board: Board, event: Admit, parent: Run | None) -> Run:
    run_id, manifest = board.new_id(), event.manifest
    run = Run(
        id=run_id,
        serial=board.serial,
        skill=event.skill,
        tier=None if event.skill is None else manifest.tier or DEFAULT_TIER,
        profile=event.profile or (parent.profile if parent else "default"),
        origin=event.origin or (parent.origin if parent else "interactive"),
        lane=event.lane or (parent.lane if parent and not event.detached else run_id),
        submitted_ms=board.now_ms,
        since_ms=board.now_ms,
        priority=0,
        declares_priority=manifest.priority is not None,
        depends_on=manifest.depends_on,
        workdir=event.workdir or (parent.workdir if parent else None),
        key=event.key,
        carried_skill=event.carried_skill,
        host=event.host,
        job=event.job,
        conversation=event.conversation
        or (parent.conversation if parent else event.lane or run_id),
        project=event.project,
        turn=event.turn,
        pasted=event.pasted_tokens is not None,
        pasted_tokens=event.pasted_tokens or 0,
        wants=manifest.writes_to,
    )
    if manifest.budget is not UNLIMITED:
        run.limits = limits_of(manifest.budget)
    if parent is not None:
        _relate(board, run, parent, event)
    if manifest.advisory and run.host and (run.turn is not None or run.follows):
        run.advisory = manifest.advisory
        run.wants = tuple(path for path in run.wants if path not in run.advisory)
    _apply_policy(board, run, manifest.priority, parent)
    if run.job is not None or manifest.on_budget or board.config.origins:
        _apply_job_and_hold(board, run, manifest, parent)
    if event.drawn:
        _go_on_from(run, event.drawn)
    if board.caps.sections:
        inherited = board.runs[run.sponsors[0]].shares if run.sponsors else ()
        run.shares = board.caps.shares_of(run, inherited)
    return run


def arm_queue_timers(board: Board, run: Run) -> None:
    config = board.config
    board.timers.set(run.id, "queue", board.after(config.max_queue_seconds, run.submitted_ms))
    if run.follows and run.wants and run.origin == "interactive":
        board.timers.set(run.id, "defer", board.after(config.defer_after_seconds, run.submitted_ms))


def end_waits(board: Board, runs: list[Run]) -> None:
    """The mode has changed to `observe`, in which nobody waits."""
    for run in runs:
        endings.end_hold(board, run)
        if run.state == "blocked":
            run.would_wait = "lock"
            endings.withdraw(board, run)
        elif run.state == "queued":
            moves.delist(board, run)
            _clear_the_way(board, run)
            moves.start(board, run)


def _admitted_before(board: Board, key: str) -> Run | Ending | None:
    run_id = board.admit_keys.get(key) or board.keys.get(f"admit {key}")
    return None if run_id is None else board.live(run_id) or board.endings.get(run_id)


def _reads(board: Board, event: Admit, parent: Run | Ending) -> bool:
    if board.is_repeat("read", event.parent or "", event.key):
        return True
    if (
        isinstance(parent, Ending)
        or parent.stop
        or not refusals.is_read(board, parent, event.skill)
    ):
        return False
    board.remember("read", parent.id, event.key)
    return True


def _note_load(board: Board, run: Run, parent: Run) -> None:
    """A return to a skill is a new run of it, under what is left of its budget."""
    progress.note_load(board, parent)
    if progress.is_judged(board, parent) and (
        earlier := refusals.earlier_run(board, parent, run.skill)
    ):
        progress.count_return(board, parent, run.name)
        _go_on_from(run, wall.all_drawn(board, earlier))


def _go_on_from(run: Run, drawn: Amounts) -> None:
    run.drawn = {meter: amount for meter, amount in drawn.items() if meter in run.limits}


def _relate(board: Board, run: Run, parent: Run, event: Admit) -> None:
    run.host, run.job = run.host or parent.host, run.job or parent.job
    run.project = parent.project or run.project
    run.parent, run.follows, run.detached = parent.id, event.follows, event.detached
    run.depth = parent.depth + (run.lane != parent.lane)
    run.would_stop = parent.would_stop
    if not run.detached:
        run.callers = (parent.id, *parent.callers)
        run.borrowed = loan_to_children(parent)
        if run.follows and run.pasted and parent.pasted:
            run.pasted_with = (*parent.pasted_with, parent.id)
    # A follower was not called by the skills before it, so it draws on whoever called them.
    sponsor, follows = parent, run.follows
    while follows and sponsor.skill is not None and run.skill not in sponsor.depends_on:
        if not sponsor.follows or sponsor.parent is None:
            run.sponsors = sponsor.sponsors
            return
        sponsor = board.runs[sponsor.parent]
    run.sponsors = (sponsor.id, *sponsor.sponsors)


def _apply_policy(board: Board, run: Run, declared: int | None, parent: Run | None) -> None:
    origin = board.config.origins.get(run.origin)
    if declared is not None:
        run.priority = declared
    elif parent is not None:
        run.priority = parent.priority
    elif origin is not None and origin.priority is not None:
        run.priority = origin.priority
    else:
        run.priority = ORIGIN_PRIORITY[run.origin]
    for section in (origin, board.config.profiles.get(run.profile)):
        if section is not None:
            run.priority = min(run.priority, section.max_priority)
    if origin is not None and (parent is None or parent.origin != run.origin):
        _limit(run, origin.budget)


def _apply_job_and_hold(board: Board, run: Run, manifest: Manifest, parent: Run | None) -> None:
    job = board.config.job_section(run.job)
    if run.job is not None:
        run.job_run = parent.job_run if parent and parent.job == run.job else run.id
    if run.job_run == run.id:
        _limit(run, job.budget)
    sources = (manifest, job, board.config.origins.get(run.origin) or job)
    if run.limits and next(filter(None, (each.on_budget for each in sources)), None) == "hold":
        seconds = next(filter(None, (each.hold_seconds for each in sources)), DEFAULT_HOLD_SECONDS)
        run.hold_ms = round(seconds * 1000)


def _limit(run: Run, budget: BudgetSection) -> None:
    for meter, limit in limits_of(budget.over(UNLIMITED)).items():
        run.limits[meter] = min(limit, run.limits.get(meter, limit))


def _enter(board: Board, run: Run, parent: Run | None) -> None:
    board.runs[run.id] = run
    board.touch(run)
    if run.key is not None:
        board.admit_keys[run.key] = run.id
    leases.renew(board, run)
    has_parents_slot = bool(run.callers) and parent is not None and parent.state == "running"
    if parent is not None:
        _adopt(board, parent, run)
    if run.job_run == run.id:
        jobs.begin(board, run)
    if board.observing:
        _clear_the_way(board, run)
    if parent is None and (why := parking.cause(board, run, is_model_call=False)):
        parking.park(board, run, why)
        arm_queue_timers(board, run)
        return
    # The board was settled, so nobody else can use a slot that is free, unless starts are behind.
    has_free_slot = board.observing or (board.starts_left > 0 and board.has_free_slot())
    if (has_parents_slot or has_free_slot) and waits.lacks_only_slot(board, run):
        moves.start(board, run)
        return
    moves.enlist(board, run)
    arm_queue_timers(board, run)
    run.met_lock = not waits.has_locks(board, run)
    board.tell(run, f"Queued. {answers.wait_of(board, run).message}")
    if parent is not None and run.callers:
        deadlock.break_deadlocks(board, run)
        if has_parents_slot:
            pass_slot(board, [run, parent])


def _adopt(board: Board, parent: Run, run: Run) -> None:
    parent.children += (run.id,)
    board.touch(parent)
    root = board.ancestry(parent)[0]
    root.live_descendants += 1
    if run.skill is not None:
        _increment(root.activations, refusals.activation_key(run))
    board.touch(root)
    if run.callers:
        parent.awaited_children += 1
        if parent.state != "calling":
            moves.move(board, parent, "calling")
            parent.will_want, parent.wants = parent.will_want + parent.wants, ()


def _clear_the_way(board: Board, run: Run) -> None:
    """Observing, a run that would wait goes on beside the others, without what it lacks."""
    slots = board.config.slots
    if slots is not None and len(board.runners) >= slots:
        run.would_wait = "slot"
    if not waits.has_lane(board, run):
        run.would_wait, run.lane = "lane", run.id
    if not waits.has_locks(board, run):
        run.would_wait, run.wants = "lock", ()


def _refuse(board: Board, run: Run, why: Stop) -> None:
    run.stop = why
    # A turn goes on without a skill that its model chose, so that is no news.
    if (run.pasted or not run.follows) and why.reason != "parent_ended":
        endings.announce(board, run, why)
    endings.publish(board, run, why.outcome)


def _refuse_orphan(board: Board, event: Admit, parent: Ending) -> Answer:
    run = new_run(board, event, None)
    run.parent, run.profile = parent.record.run, event.profile or parent.record.profile
    run.origin = event.origin or parent.record.origin
    for name in ("host", "job", "conversation", "project"):
        setattr(run, name, getattr(event, name) or getattr(parent.record, name))
    message = f"{run.name} was not started, since its parent has ended."
    _refuse(board, run, Stop("parent_ended", "refused", message))
    return answers.standing(board, board.find(run.id))


def _count_refusal(board: Board, parent: Run, skill: str, why: Stop) -> None:
    count = _increment(parent.refusals, skill)
    board.touch(parent)
    if count >= (MAX_CYCLE_REFUSALS if why.reason == "cycle" else MAX_REFUSALS):
        message = (
            f"{skill} was asked for and refused {count} times. Stop and hand in what you have."
        )
        endings.stop(board, parent, Stop("loop", "cycle", message, cycle=why.cycle))


def _increment(counters: dict[str, int], key: str) -> int:
    counters[key] = count = counters.pop(key, 0) + 1
    if len(counters) > MAX_COUNTERS:
        del counters[next(iter(counters))]
    return count
