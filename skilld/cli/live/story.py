"""A run's story in plain words, for `why` and the detail pane of `top`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Final, NamedTuple

from skilld import figures
from skilld.cli.live import meters
from skilld.cli.live.remote import title
from skilld.cli.live.roots import cost_text, job_of
from skilld.model import Outcome, Record, State
from skilld.protocol.status import Explanation, RunStatus, Subtree
from skilld.text import counted, for_a_person, plain

MAX_RELATIVES: Final = 10

_STATES: Final[dict[State, str]] = {
    "queued": "has not started",
    "running": "is running",
    "calling": "is waiting for a run that it called",
    "blocked": "is blocked on a lock",
    "suspended": "is paused",
    "done": "has ended",
}
_OUTCOMES: Final[dict[Outcome, str]] = {
    "ok": "finished",
    "error": "ended with an error",
    "cancelled": "was cancelled",
    "budget_exceeded": "ran out of budget",
    "cycle": "was stopped for going in circles",
    "deadlock": "was stopped to break a deadlock",
    "refused": "was refused",
    "lost": "was lost",
}


class Story(NamedTuple):
    headline: str
    # A label and its text. An empty label continues the one before.
    facts: list[tuple[str, str]]


def tell(
    found: Explanation,
    blockers: Sequence[RunStatus] = (),
    under: Sequence[Record] = (),
    whole: Subtree | None = None,
) -> Story:
    """A run's story, with the `blockers` of a live run or the runs `under` an ended one.

    `whole` is the run together with everything under it.
    """
    run = found.live or found.record
    assert run is not None
    if isinstance(run, RunStatus):
        headline, facts = _standing(run), [*_live_facts(run, blockers)]
    else:
        headline, facts = _ending(run), [*_ended_facts(run, under)]
    if whole is not None and (whole.runs > 1 or under):
        facts = [*_tree_facts(run, whole, under), *facts]
        if (setback := whole.setback) and setback.run != run.run:
            name = setback.skill or "a subagent"
            headline += f" Under it, {name} {_OUTCOMES[setback.outcome]}."
    history = [f"+{_lasting(line.after_ms):<7} {line.text}" for line in found.story]
    facts += _listed("History", history)
    return Story(plain(headline), [(label, plain(for_a_person(text))) for label, text in facts])


def _subject(run: RunStatus | Record) -> str:
    job = job_of(run) if run.parent is None else None
    if job is None:
        return title(run)
    return f"The job {job} ({f'{run.skill}, ' if run.skill else ''}run {run.run})"


def _tree_facts(
    run: RunStatus | Record, whole: Subtree, under: Sequence[Record]
) -> Iterator[tuple[str, str]]:
    if (setback := whole.setback) and setback.run != run.run:
        message = next((each.message for each in under if each.run == setback.run), None)
        why = message or setback.reason or setback.outcome
        yield "Why", f"{setback.skill or 'A subagent'} (run {setback.run}): {why}"
    others = f", with {counted(whole.runs - 1, 'run')} under it" if whole.runs > 1 else ""
    yield "In all", f"{cost_text(whole)}, {counted(whole.tokens, 'token')}{others}"


def _standing(run: RunStatus) -> str:
    if run.stopped:
        return f"{_subject(run)} was told to stop, and has yet to finish."
    is_paused = run.state == "running" and run.reason is not None
    return f"{_subject(run)} {'is waiting' if is_paused else _STATES[run.state]}."


def _live_facts(run: RunStatus, blockers: Sequence[RunStatus]) -> Iterator[tuple[str, str]]:
    if run.message:
        yield "Why", run.message
    if run.position is not None:
        yield "Position", f"number {run.position:,} in line, after {_lasting(run.wait_ms)}"
    yield from _listed("Behind", [_blocker(blocker) for blocker in blockers])
    lent = f", raised to {run.effective_priority} by work that waits on it"
    yield "Priority", f"{run.priority}{lent if run.effective_priority > run.priority else ''}"
    limits = [
        f"{meters.used_of(field, run.used[field], limit)} "
        f"({meters.share(run.used[field], limit):.0%})"
        for field, limit in run.limits.items()
    ]
    yield "Budget", ", ".join(limits) or "no limits of its own"
    yield from _account(run, figures.dollars(run.cost_usd, run.unpriced, run.estimated))
    yield from _listed("Holds", run.holds)
    yield from _listed("Wants", run.wants)


def _blocker(run: RunStatus) -> str:
    return (
        f"{_subject(run)} of profile {run.profile}, {run.state} at priority "
        f"{run.effective_priority}, {_lasting(run.age_ms)} old"
    )


def _ending(record: Record) -> str:
    how = "was put off until later" if record.reason == "deferred" else _OUTCOMES[record.outcome]
    when = f" on {local_time(record.t, '%Y-%m-%d at %H:%M:%S')}" if record.t else ""
    return f"{_subject(record)} {how}{when}."


def _ended_facts(record: Record, under: Sequence[Record]) -> Iterator[tuple[str, str]]:
    if why := record.message or record.reason or record.budget_field:
        yield "Why", why
    if record.cycle:
        yield "Cycle", " -> ".join(record.cycle)
    if record.would_stop:
        yield "Observed", f"enforcing would have stopped it ({record.would_stop})"
    if record.would_wait:
        yield "Observed", f"enforcing would have made it wait ({record.would_wait})"
    yield "Priority", str(record.priority)
    yield from _account(record, cost_of(record))
    if record.model:
        yield "Model", ", ".join(record.models or [record.model])
    late = [f"{_spent(line)}, reported after it ended" for line in under if line.source == "late"]
    yield from _listed("Late", late)
    called = [f"{title(c)}: {c.outcome}, {_spent(c)}" for c in under if c.source != "late"]
    yield from _listed("Children", called, MAX_RELATIVES)


def _account(run: RunStatus | Record, cost: str) -> Iterator[tuple[str, str]]:
    counts = ((run.tokens, "token"), (run.model_calls, "model call"), (run.tool_calls, "tool call"))
    yield "Spent", ", ".join([*(counted(*count) for count in counts), cost])
    times = f"ran {_lasting(run.wall_ms)}, waited {_lasting(run.wait_ms)}"
    preempted = f", preempted {counted(run.preemptions, 'time')}"
    yield "Time", times + preempted if run.preemptions else times
    tier = f", tier {run.tier}" if run.tier else ""
    parent = f", under run {run.parent}" if run.parent else ""
    yield "From", f"profile {run.profile}, origin {run.origin}{tier}{parent}"
    owners = {"host": run.host, "project": run.project, "conversation": run.conversation}
    if known := [f"{name} {value}" for name, value in owners.items() if value]:
        yield "", ", ".join(known)


def _spent(record: Record) -> str:
    return f"{counted(record.tokens, 'token')}, {cost_of(record)}"


def _listed(label: str, texts: Sequence[str], limit: int | None = None) -> list[tuple[str, str]]:
    if limit is not None and len(texts) > limit:
        texts = [*texts[:limit], f"and {len(texts) - limit:,} more"]
    return [("" if index else label, text) for index, text in enumerate(texts)]


def _lasting(ms: int) -> str:
    return figures.duration(ms) if ms else "0s"


def cost_of(record: Record) -> str:
    is_partial = record.unpriced_calls > 0
    return figures.dollars(record.cost_usd, is_partial, record.estimated)


def local_time(t: str, layout: str) -> str:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(t).astimezone().strftime(layout)
    return t
