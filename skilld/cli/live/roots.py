"""How a row names and counts a root, which stands for its whole call tree."""

import os
from typing import NamedTuple

from skilld import figures
from skilld.hosts import read_lane
from skilld.model import Outcome, Record
from skilld.protocol.status import RunStatus, Subtree
from skilld.report.subtrees import joined, of_ended
from skilld.text import NO_SKILL


def job_of(run: RunStatus | Record) -> str | None:
    return run.job or read_lane(run.conversation or run.lane or "")[1]


def row_name(run: RunStatus | Record) -> str:
    """A child's skill. A root has its job too, or failing both its project's folder."""
    if run.parent is not None:
        return run.skill or NO_SKILL
    job = job_of(run)
    if run.skill:
        return run.skill if job in (None, run.skill) else f"{job}: {run.skill}"
    return job or (f"{os.path.basename(run.project)}/" if run.project else NO_SKILL)


def cost_text(spent: Subtree) -> str:
    return figures.dollars(spent.cost_usd, spent.unpriced, spent.estimated)


class EndedRow(NamedTuple):
    """An ended run, and for a root what ended under it."""

    record: Record
    below: Subtree | None = None

    @property
    def spent(self) -> Subtree:
        return joined(of_ended(self.record), self.below)

    @property
    def outcome(self) -> Outcome:
        setback = self.spent.setback
        return setback.outcome if setback else self.record.outcome

    @property
    def reason(self) -> str:
        """Why it ended so, and in which run if that was another."""
        setback = self.spent.setback
        if setback is None or setback.run == self.record.run:
            return self.record.budget_field or self.record.reason or ""
        return f"{setback.reason or setback.outcome} in {setback.skill or 'a subagent'}"
