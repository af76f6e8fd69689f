"""What `skilld context` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from skilld.catalog.loading.overhead import Overhead
from skilld.catalog.loading.results import Reason
from skilld.tables import more, table
from skilld.text import plain

_WHY: Final[dict[Reason, str]] = {
    "meta": "tier meta",
    "transport": "for this transport",
    "tools": "the tools include a shell or files",
    "dependency": "another body depends on it",
    "listed": "",
    "tier_budget": "its tier's budget is full",
    "cycle": "its depends_on reaches a cycle",
    "index_budget": "the index budget is full",
    "explicit_only": "tier creative",
    "manual_only": "disable-model-invocation",
    "other_transport": "for another transport",
    "no_tools": "no shell or file tools",
    "missing_tool": "a tool in depends_on is absent",
}


def render(overhead: Overhead, top: int) -> Iterator[str]:
    """`top` limits the skills; 0 shows all."""
    title = f"Profile {plain(overhead.profile)}" if overhead.profile else "Skills"
    yield f"{title}: estimated tokens per model call, before and after the plan"
    for section in (_totals(overhead), _tiers(overhead), _skills(overhead, top), _jobs(overhead)):
        if section:
            yield from ("", *section)
    if overhead.left_out:
        yield from ("", "Left out by the host:")
        yield from (plain(f"  {entry.path}: {entry.reason}") for entry in overhead.left_out)


def _totals(overhead: Overhead) -> list[str]:
    before, after = overhead.before, overhead.after
    return table(
        ("", "BEFORE", "AFTER"),
        [
            ("index", before.index, after.index),
            ("bodies always loaded", before.bodies, after.bodies),
            ("total", before.index + before.bodies, after.index + after.bodies),
        ],
    )


def _tiers(overhead: Overhead) -> list[str]:
    return table(
        ("TIER", "SKILLS", "HIDDEN", "BEFORE", "INDEX AFTER", "BODIES AFTER"),
        [
            (row.tier, row.skills, row.hidden, row.before.index, row.after.index, row.after.bodies)
            for row in overhead.tiers
        ],
    )


def _skills(overhead: Overhead, top: int) -> list[str]:
    shown = overhead.skills[: top or None]
    lines = table(
        ("SKILL", "TIER", "LOAD", "BEFORE", "AFTER", "BODY", "WHY"),
        [(s.name, s.tier, s.load, s.before, s.after, s.body, _WHY[s.reason]) for s in shown],
    )
    if rest := overhead.skills[len(shown) :]:
        lines += more(len(rest))
        hidden = Counter(skill.reason for skill in rest if skill.load == "hidden")
        lines += [f"    {count:,} hidden: {_WHY[reason]}" for reason, count in hidden.items()]
    return lines


def _jobs(overhead: Overhead) -> list[str]:
    rows: list[Sequence[str | int]] = []
    for job in overhead.jobs:
        pasted = [f"{name} ({tokens:,})" for name, tokens in job.skills.items()]
        skills = ", ".join([*pasted, *(f"{name} (MISSING)" for name in job.missing)]) or "-"
        schedule = job.schedule if job.enabled else "paused"
        rows.append((job.name, schedule, job.before, job.after, skills))
    return table(("CRON JOB", "SCHEDULE", "BEFORE", "AFTER", "PASTES INTO EACH RUN"), rows)
