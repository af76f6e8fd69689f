"""Read-only views of the board, for operators."""

from collections.abc import Iterable, Iterator
from itertools import islice

from skilld.kernel import answers, budgets, throttle, wall
from skilld.kernel.accounts import Account
from skilld.kernel.amounts import Amounts, published
from skilld.kernel.board import Board
from skilld.kernel.run import Ending, Run
from skilld.protocol.status import CapStatus, Explanation, LockStatus, RunStatus, Status, StoryLine

PAUSES = {
    "approval": "Waiting for a person's approval.",
    "reserved": "Waiting for room that calls in flight have reserved.",
    "allowance": "Waiting for an allowance under a cap that the fleet shares.",
    "provider": "Its turn under the provider limits has come, and it has yet to ask again.",
}


def status(board: Board) -> Status:
    runs = [run_status(board, run) for run in board.runs.values() if run.state != "done"]
    held = locks(board, board.lock_holders.values)
    return status_with(board, runs, held)


def status_with(board: Board, runs: list[RunStatus], held: list[LockStatus]) -> Status:
    quotas = [reading for reading in board.quotas if reading.resets_ms > board.unix_ms]
    config = board.config
    return Status(
        runs, held, config.slots, len(board.runners), config.mode, {}, board.pauses, quotas
    )


def locks(board: Board, paths: Iterable[str]) -> list[LockStatus]:
    """Those of `paths` that are held."""
    return [
        LockStatus(
            path,
            [holder.id for holder in holders],
            sum(len(queue) for _, queue in board.lock_waiters.overlapping(path)),
        )
        for path in paths
        if (holders := board.lock_holders.values.get(path))
    ]


def run_status(board: Board, run: Run) -> RunStatus:
    is_waiting = run.state not in ("running", "calling") or run.pause not in (None, "approval")
    row = RunStatus(
        run=run.id,
        skill=run.skill,
        profile=run.profile,
        state=run.state,
        priority=run.priority,
        tokens=run.spend.tokens,
        tool_calls=run.spend.tool_calls,
        effective_priority=run.effective_priority,
        tier=run.tier,
        origin=run.origin,
        parent=run.parent,
        lane=run.lane,
        model_calls=run.spend.model_calls,
        cost_usd=run.spend.cost_usd,
        wall_ms=wall.used_ms(board, run),
        wait_ms=run.wait_ms + (board.now_ms - run.since_ms if is_waiting else 0),
        age_ms=board.now_ms - run.submitted_ms,
        preemptions=run.preemptions,
        limits=published(run.limits),
        used=published({meter: budgets.used(board, run, meter) for meter in run.limits}),
        holds=run.holds,
        wants=run.wants,
        host=run.host,
        job=run.job,
        conversation=run.conversation,
        project=run.project,
        provider=run.provider,
        unpriced=run.spend.unpriced_calls > 0,
        estimated=run.estimated,
    )
    if run.stop is not None:
        row.stopped, row.reason, row.message = True, run.stop.reason, run.stop.message
    elif run.pause is not None:
        row.reason, row.message = run.pause, PAUSES[run.pause]
        if run.pause == "provider":
            row.message = throttle.obstacle(board, run) or row.message
    elif run.state != "running":
        row.reason, row.message, blocker, row.position = answers.wait_of(board, run)
        row.blocker = blocker.id if blocker else None
    return row


def explain(board: Board, run_id: str) -> Explanation:
    run = board.find(run_id)
    story = [StoryLine(*line) for line in run.story]
    if isinstance(run, Ending):
        return Explanation(story, record=run.record)
    return Explanation(story, live=run_status(board, run))


def caps(board: Board, slice_size: int) -> Iterator[list[CapStatus]]:
    """Every account of every cap, in slices between which events may come.

    A cap with `each` that nothing has drawn on yet is shown once, with no `each`.
    """
    caps = board.caps
    for name in list(caps.sections):
        values = iter(caps.values_of_each(name) or [""] if name in caps.sections else ())
        while name in caps.sections and (some := list(islice(values, slice_size))):
            yield [_cap_status(board, caps.account((name, each))) for each in some]


def _cap_status(board: Board, account: Account) -> CapStatus:
    limits = board.caps.limits(account)
    set_aside = board.caps.reserved.get((account.cap, account.each), {})
    spent: Amounts = {meter: board.caps.spent(account, meter) for meter in limits}
    reserved: Amounts = {meter: set_aside.get(meter, 0) for meter in limits}
    left: Amounts = {
        meter: max(limit - spent[meter] - reserved[meter] - board.caps.stranded(account, meter), 0)
        for meter, limit in limits.items()
    }
    return CapStatus(
        account.cap,
        account.each or None,
        account.per,
        board.caps.sections[account.cap].scope,
        board.caps.resets_at(account),
        published(limits),
        published(spent),
        published(reserved),
        published(left),
        action=board.caps.sections[account.cap].action,
        estimated_calls=board.caps.spent(account, "estimated_calls"),
        uncounted_calls=board.caps.spent(account, "uncounted_calls"),
    )
