"""The ledger's runs, put back together as trees."""

from collections.abc import Iterable, Iterator
from typing import Final

from msgspec import Struct

from skilld.history.spends import total_of
from skilld.ledger.reader import Line
from skilld.model import Origin, Outcome, Spend, Tier

# Far beyond what the daemon admits. A run deeper than this is taken as a root.
MAX_DEPTH: Final = 100


class PastRun(Struct, gc=False, eq=False):
    id: str
    skill: str | None
    tier: Tier | None
    profile: str
    origin: Origin
    lane: str | None
    outcome: Outcome
    end_ms: int
    wall_ms: int
    spend: Spend
    parent: str | None
    # The run whose budget this one drew on.
    sponsor: str | None
    follows: bool
    detached: bool
    estimated: bool
    imported: bool
    children: "list[PastRun]"

    def tree(self) -> "Iterator[PastRun]":
        """This run and all under it, parents first."""
        stack = [self]
        while stack:
            yield (run := stack.pop())
            stack += reversed(run.children)

    def drawn(self) -> Spend:
        """What its budget had to cover: its own spend, and that of the runs it called."""
        payers, spends = {self.id}, [self.spend]
        for run in self.tree():
            if run is not self and run.sponsor in payers:
                payers.add(run.id)
                spends.append(run.spend)
        return total_of(spends)


def roots_of(lines: Iterable[Line]) -> list[PastRun]:
    """Oldest first. A run whose parent is not among `lines` is a root."""
    runs: list[PastRun] = []
    late: list[PastRun] = []
    for line in lines:
        (late if line.source == "late" else runs).append(_past_run(line))
    by_id = {run.id: run for run in runs if run.id}
    for addition in late:
        if ended := by_id.get(addition.parent or ""):
            ended.spend.add(addition.spend)
    runs.sort(key=lambda run: run.end_ms - run.wall_ms)
    roots: list[PastRun] = []
    for run in runs:
        parent = by_id.get(run.parent or "")
        (parent.children if parent and _is_rooted(run, by_id) else roots).append(run)
    return roots


def _is_rooted(run: PastRun, by_id: dict[str, PastRun]) -> bool:
    """Damaged lines can name each other as parents."""
    for _ in range(MAX_DEPTH):
        if (parent := by_id.get(run.parent or "")) is None:
            return True
        run = parent
    return False


def _past_run(line: Line) -> PastRun:
    return PastRun(
        id=line.run,
        skill=line.skill,
        tier=line.tier,
        profile=line.profile,
        origin=line.origin,
        lane=line.lane,
        outcome=line.outcome,
        end_ms=round(line.t.timestamp() * 1000),
        wall_ms=line.wall_ms,
        spend=line.spend(),
        parent=line.parent,
        sponsor=line.parent if line.sponsor is None else line.sponsor or None,
        follows=line.follows,
        detached=line.detached,
        estimated=line.estimated,
        imported=line.source == "import",
        children=[],
    )
