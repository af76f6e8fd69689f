"""What the operator is told of a run: what happened, what it cost, and the command to use."""

from shlex import quote
from typing import Final

from skilld.kernel.amounts import Meter, spelled
from skilld.kernel.board import Board
from skilld.kernel.events import Alert
from skilld.kernel.run import Run, Stop
from skilld.model import EventName, Spend
from skilld.text import for_a_person

# A deadlock has an event of its own, and an operator knows of a kill.
TOLD_REASONS: Final = (
    *("budget_exceeded", "cap_exceeded", "loop", "queue_timeout"),
    *("lock_held_too_long", "too_many_locks", "queue_full", "too_deep"),
)


def stopped(board: Board, run: Run, why: Stop) -> None:
    text = f"was stopped. {finding(why)}"
    advice = f"`skilld why {run.id}` tells more."
    tell(board, run, "run_stopped", text, advice, reason=why.reason)


def held(board: Board, run: Run, why: Stop, seconds: float) -> None:
    flag = "wall-seconds" if why.budget_field == "wall_ms" else why.budget_field or ""
    advice = (
        f"Within {spelled('wall_ms', round(seconds * 1000))}, `skilld extend {run.id} "
        f"--{flag.replace('_', '-')} AMOUNT` lets it go on, and `skilld kill {run.id}` ends it."
    )
    tell(board, run, "run_held", f"is held. {finding(why)}", advice, reason=why.reason)


def unusual(board: Board, run: Run, kind: str, text: str) -> None:
    advice = f"Nothing was stopped. `skilld top` shows it, and {_pause_or_kill(run)}."
    tell(board, run, "unusual_spend", text, advice, reason=kind)


def tell(
    board: Board, run: Run, event: EventName, text: str, advice: str, **details: object
) -> None:
    spend = _spend(board, run)
    meter: Meter = "cost_nano_usd" if spend.cost_nano_usd else "billed_tokens"
    cost = f"It has cost {spelled(meter, getattr(spend, meter))}." if spend.billed_tokens else ""
    whose = {name: getattr(run, name) for name in ("skill", "job", "profile", "origin", "host")}
    details = {"run": run.id, **whose, "cost_usd": spend.cost_usd, **details}
    message = " ".join(filter(None, (_subject(run), text, cost, advice)))
    board.effects.append(Alert(event, message, details))


def finding(why: Stop) -> str:
    return for_a_person(why.message)


def _subject(run: Run) -> str:
    if run.job is not None:
        return f"The job {run.job} (profile {run.profile})"
    what = "A turn" if run.skill is None else f"The skill {run.skill}"
    return f"{what} (profile {run.profile})"


def _pause_or_kill(run: Run) -> str:
    if run.job is not None:
        return f"`skilld pause --job {quote(run.job)}` holds it"
    return f"`skilld pause --profile {quote(run.profile)}` holds its profile"


def _spend(board: Board, run: Run) -> Spend:
    """Of the job's whole run, or else of this run and what it has called."""
    if job_run := board.runs.get(run.job_run or ""):
        return job_run.job_spend or Spend()
    spend = Spend()
    for member in (run, *board.descendants(run, detached=True)):
        spend.add(member.spend)
    return spend
