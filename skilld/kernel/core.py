"""The kernel's one door."""

from collections.abc import Callable, Iterable
from typing import Any, Final, get_args

from skilld.config import Config
from skilld.kernel import (
    admission,
    answers,
    backlog,
    budgets,
    charges,
    configuring,
    endings,
    expiry,
    fleet,
    inheritance,
    leases,
    locks,
    parking,
    permits,
    rooms,
    stored,
    throttle,
    wall,
)
from skilld.kernel import events as e
from skilld.kernel.allowances import Allowances
from skilld.kernel.amounts import Amounts, spelled
from skilld.kernel.board import Board
from skilld.kernel.caps import Caps
from skilld.kernel.dispatch import settle
from skilld.kernel.run import Run
from skilld.kernel.turns import events as turn_events
from skilld.kernel.turns import requests as turns
from skilld.model import Answer, TurnAnswer

RunEvent = e.Renew | e.Poll | e.Acquire | e.Release | e.Kill | e.Renice | e.Extend


class Kernel:
    """Pure and deterministic: the same events at the same times give the same effects.

    Args:
        id_prefix: makes run ids unique across restarts and machines.
        history: what `stored.snapshot` and `stored.take_changes` returned before a restart.
        slice_size: the most runs that one event starts, times out, wakes or reviews. A driver that
            gives it must send `Tick` for as long as `backlog.is_behind`.

    With caps configured, a `Calendar` must come before the first request.
    """

    def __init__(
        self,
        config: Config,
        id_prefix: str = "r",
        history: Iterable[stored.Stored] = (),
        slice_size: int | None = None,
    ) -> None:
        allowances = Allowances(id_prefix)
        self.board = board = Board(config, id_prefix, allowances, Caps(allowances))
        stored.restore(board, history)
        configuring.configure(board, config)
        settle(board)
        board.slice_size = board.offers_left = slice_size or board.slice_size

    def handle(self, event: e.Event, now_ms: int) -> list[e.Effect]:
        """Apply one event. If it is a request about a run or turn, the last effect is its answer.

        Raises:
            UnknownRunError: effects of timers that fell due come with the next event's.
        """
        board = self.board
        if type(event) is e.Tick:
            backlog.next_slice(board)
            settle(board)
        elif board.starts_left:
            # Work that is behind stays so, or a burst of requests would each do a slice of it.
            board.starts_left = board.slice_size
        expiry.advance(board, now_ms)
        answer = _HANDLERS.get(type(event), _apply_to_board)(board, event)
        settle(board)
        effects, board.effects = board.effects, []
        if answer is not None:
            effects.append(answer)
        return effects


def _admit(board: Board, event: e.Admit) -> Answer:
    return answers.with_news(board, admission.admit(board, event))


def _checkpoint(board: Board, event: e.Checkpoint) -> Answer:
    run = board.find(event.run)
    if not isinstance(run, Run):
        return answers.standing(board, run)
    leases.renew(board, run)
    return answers.with_news(board, permits.checkpoint(board, run, event))


def _charge(board: Board, event: e.Charge) -> Answer:
    run = board.find(event.run)
    leases.renew(board, run)
    charges.charge(board, run, event)
    return answers.with_news(board, _settled(board, event.run, may_wait=False))


def _finish(board: Board, event: e.Finish) -> Answer:
    if isinstance(run := board.find(event.run), Run):
        leases.renew(board, run)
        endings.end(board, run, event.outcome, event.partial)
    return _settled(board, event.run)


def _apply_to_run(board: Board, event: RunEvent) -> Answer:
    run = board.find(event.run)
    if not isinstance(run, Run):
        return answers.standing(board, run)
    is_from_client = isinstance(event, e.Renew | e.Poll | e.Acquire | e.Release)
    if is_from_client:
        leases.renew(board, run)
    match event:
        case e.Renew(approval=approval) if approval is not None:
            permits.await_approval(board, run, approval)
        case e.Poll():
            permits.catch_up(board, run)
        case e.Acquire():
            locks.acquire(board, run, event.paths)
        case e.Release():
            locks.release(board, run, event.paths)
        case e.Kill():
            for member in (run, *board.descendants(run, detached=True)):
                endings.stop(board, member, endings.KILLED)
        case e.Renice():
            board.tell(run, f"An operator changed its priority to {event.priority}.")
            run.declares_priority = True
            inheritance.reprioritize(board, run, event.priority, run.borrowed)
        case e.Extend():
            _extend(board, run, event.amounts)
    answer = _settled(board, run.id)
    # A renewal often comes from a thread on the side, which would swallow the news.
    has_news = is_from_client and not isinstance(event, e.Renew)
    return answers.with_news(board, answer) if has_news else answer


def _apply_to_board(board: Board, event: e.Event) -> None:
    match event:
        case e.Pin() if run := board.live(event.run):
            leases.pin(board, run, event.change)
        case e.Lose() if run := board.live(event.run):
            endings.lose(board, run)
        case e.Backfill():
            charges.backfill(board, event)
        case e.Calendar():
            board.caps.turn_to(event)
            rooms.mark_all(board)
        case e.RealTime():
            board.unix_offset_ms = event.unix_offset_ms
            throttle.follow_real_time(board, event.unix_offset_ms)
            parking.review(board)
        case e.Pause():
            board.pause(event.rule)
        case e.Resume():
            parking.resume(board, event.rule)
        case e.Quota():
            parking.note_quota(board, event)
        case e.AdjustCap():
            board.caps.adjust(event)
            rooms.mark_all(board)
        case e.PassOver():
            rooms.pass_over(board)
        case e.HandBack():
            fleet.hand_back(board, event)
        case e.Allot():
            fleet.allot(board, event)
        case e.CutOff():
            fleet.cut_off(board, event)
        case e.Configure():
            configuring.configure(board, event.config)
        case e.Tick():
            for table in board.recents().values():
                table.forget(board.now_ms)


def _settled(board: Board, run_id: str, *, may_wait: bool = True) -> Answer:
    settle(board)
    return answers.standing(board, board.find(run_id), may_wait=may_wait)


def _extend(board: Board, named: Run, amounts: Amounts) -> None:
    """Naming any run of a held tree will do, since an operator may know only the job's."""
    family = (named, *board.descendants(named, detached=True)) if board.held else ()
    run = next(filter(None, (parking.holder(board, member) for member in family)), named)
    for meter, amount in amounts.items():
        if meter in run.limits:
            run.limits[meter] += amount
            run.is_warned_of_budget = False
            board.tell(run, f"An operator added {spelled(meter, amount)} to its budget.")
    if not any(budgets.used(board, run, meter) > limit for meter, limit in run.limits.items()):
        endings.end_hold(board, run)
    wall.arm(board, run)
    rooms.mark_all(board)


_HANDLERS: Final[dict[type[e.Event], Callable[[Board, Any], Answer | TurnAnswer]]] = {
    e.Admit: _admit,
    e.Checkpoint: _checkpoint,
    e.Charge: _charge,
    e.Finish: _finish,
    **dict.fromkeys(get_args(RunEvent), _apply_to_run),
    turn_events.AskModel: turns.ask,
    turn_events.AskTool: turns.ask,
    turn_events.PollTurn: turns.ask,
    turn_events.EndTurn: turns.end,
}
