"""Scheduled jobs: one run at a time, a record of failures, and what is usual for each.

A job's *run* is the first run in a tree to carry its name, with all that it calls.
"""

from shlex import quote
from statistics import median
from typing import Final

from skilld.kernel import alerts
from skilld.kernel.amounts import spelled
from skilld.kernel.board import Board
from skilld.kernel.run import JobRecord, Run, Stop
from skilld.model import Outcome, PauseRule, Spend

FAILURES_TO_TELL: Final = 3
REMEMBERED_RUNS: Final = 15
MIN_RUNS_FOR_MEDIAN: Final = 3
UNUSUAL_FACTOR: Final = 3


def key_of(run: Run) -> str:
    """Two profiles may each have a job of one name."""
    return f"{len(run.profile)} {run.profile} {run.job}"


def overlap(board: Board, run: Run) -> Stop | None:
    earlier = board.job_runs.get(key_of(run))
    if not earlier or board.config.job_section(run.job).overlap != "skip":
        return None
    message = f"The job {run.job} skips this tick, since its run {next(iter(earlier))} is live."
    return Stop("overlap", "refused", message)


def begin(board: Board, run: Run) -> None:
    board.job_runs.setdefault(key_of(run), {})[run.id] = None


def book(board: Board, run: Run, spend: Spend) -> None:
    """Add to the job's run, and say once if that is far above the job's usual."""
    job_run = board.runs.get(run.job_run or "")
    if job_run is None:
        return
    total = job_run.job_spend = job_run.job_spend or Spend()
    total.add(spend)
    board.touch(job_run)
    record = board.jobs.get(key_of(job_run)) if spend.billed_tokens else None
    if record is None or len(record.spends) < MIN_RUNS_FOR_MEDIAN:
        return
    costs, tokens = zip(*record.spends, strict=True)
    meter = "cost_nano_usd" if all(costs) else "billed_tokens"
    usual = round(median(costs if all(costs) else tokens))
    if (
        getattr(total, meter) - getattr(spend, meter)
        < UNUSUAL_FACTOR * usual
        <= getattr(total, meter)
    ):
        usual_text = spelled("cost_nano_usd" if all(costs) else "billed_tokens", usual)
        text = f"has spent {UNUSUAL_FACTOR} times its usual {usual_text} in one run."
        alerts.unusual(board, run, "job", text)


def note_stop(board: Board, run: Run, why: Stop) -> None:
    """A host tells a job's owner that all went well when only one of its skills was stopped."""
    job_run = board.runs.get(run.job_run or "")
    if job_run is not None and job_run.job_stop is None:
        job_run.job_stop = why
        board.touch(job_run)


def end(board: Board, run: Run, outcome: Outcome) -> None:
    key = key_of(run)
    if (live := board.job_runs.get(key)) is not None:
        live.pop(run.id, None)
        if not live:
            del board.job_runs[key]
    why = run.job_stop or run.stop
    is_put_off = run.parked is not None or (why is not None and why.reason == "overlap")
    if is_put_off or (outcome == "cancelled" and run.job_stop is None):
        return
    record = board.jobs.get(key) or JobRecord()
    if outcome == "ok" and why is None:
        spend = run.job_spend or Spend()
        spends = (*record.spends, (spend.cost_nano_usd, spend.billed_tokens))
        record = JobRecord(0, spends[-REMEMBERED_RUNS:] if spend.billed_tokens else record.spends)
    else:
        record = _count_failure(board, run, JobRecord(record.failures + 1, record.spends), why)
    board.jobs.put(key, record, board.now_ms)


def _count_failure(board: Board, run: Run, record: JobRecord, why: Stop | None) -> JobRecord:
    name, failures = quote(run.job or ""), record.failures
    limit = board.config.job_section(run.job).pause_after_failures
    is_paused = limit is not None and failures >= limit and not board.observing
    if is_paused or failures == FAILURES_TO_TELL:
        last = alerts.finding(why) if why else "It ended in an error."
        text = f"has been stopped or has failed {failures} times in a row. The last time: {last}"
        advice = f"`skilld why {name}` tells more, and `skilld pause --job {name}` holds it."
        if is_paused:
            advice = f"It is paused until `skilld resume --job {name}`."
            board.pause(PauseRule(profile=run.profile, job=run.job))
        reason = why.reason if why else "error"
        details = {"reason": reason, "failures": failures, "paused": is_paused}
        alerts.tell(board, run, "job_failing", text, advice, **details)
    # A job that is resumed gets as many tries again.
    return JobRecord(0, record.spends) if is_paused else record
