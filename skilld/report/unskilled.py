"""Adds up the work outside any skill by job, project and conversation, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Final, NamedTuple

from skilld.ledger.reader import Line
from skilld.model import NANO_PER_USD
from skilld.report.owners import Owners
from skilld.report.sums import Amount

MAX_CONVERSATIONS: Final = 20_000


class Breakdown(NamedTuple):
    jobs: defaultdict[str | None, Amount]
    projects: defaultdict[str | None, Amount]
    conversations: defaultdict[str | None, Amount]
    # Each conversation's job, or else its project.
    parts_of: dict[str | None, str | None]


# A conversation or a lane, a job and a project, as a line has them.
_Place = tuple[str | None, str | None, str | None]


class Unskilled:
    """
    Attributes:
        is_pruned: cheap conversations were forgotten, so one that went on may have too little.
    """

    def __init__(self) -> None:
        self.is_pruned = False
        self._places: defaultdict[_Place, Amount] = defaultdict(Amount)
        self._forgotten: defaultdict[_Place, Amount] = defaultdict(Amount)

    def add(self, lines: Iterable[Line]) -> None:
        places = self._places
        for line in lines:
            amount = places[line.conversation or line.lane, line.job, line.project]
            if not line.cost_usd or line.unpriced_calls or line.estimated or line.source == "late":
                amount.add_line(line)
                continue
            # The usual line, without the calls that `add_line` costs.
            amount.runs += 1
            amount.tokens += line.tokens
            amount.nano_usd += round(line.cost_usd * NANO_PER_USD)
            if line.subscription_usd:
                amount.subscription_nano_usd += round(line.subscription_usd * NANO_PER_USD)

    def absorb(self, other: "Unskilled") -> None:
        self.is_pruned |= other.is_pruned
        for ours, theirs in ((self._places, other._places), (self._forgotten, other._forgotten)):
            for place, amount in theirs.items():
                if (known := ours.setdefault(place, amount)) is not amount:
                    known.absorb(amount)

    def prune(self, owners: Owners) -> None:
        """Past the limit, keep only the job and project of the cheaper half."""
        if len(self._places) <= MAX_CONVERSATIONS:
            return
        self.is_pruned = True
        ranked = sorted(self._places.items(), key=lambda item: (item[1].nano_usd, item[1].tokens))
        for place, amount in ranked[: -MAX_CONVERSATIONS // 2]:
            del self._places[place]
            lane, job, project = place
            self._forgotten[None, job or (lane and owners.of(lane)[1]), project].absorb(amount)

    def breakdown(self, owners: Owners) -> Breakdown:
        found = Breakdown(defaultdict(Amount), defaultdict(Amount), defaultdict(Amount), {})
        for (lane, job, project), amount in (*self._places.items(), *self._forgotten.items()):
            if lane:
                _, job_of_lane, conversation = owners.of(lane)
                job = job or job_of_lane
                found.conversations[conversation].absorb(amount)
                found.parts_of[conversation] = found.parts_of.get(conversation) or job or project
            found.jobs[job].absorb(amount)
            found.projects[project].absorb(amount)
        return found
