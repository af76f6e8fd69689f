"""The live runs at one moment, and what follows from them: their tree, the queue and the locks."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

from skilld.cli.live.roots import job_of
from skilld.kernel.paths import PathIndex
from skilld.protocol.status import RunStatus, Subtree
from skilld.report.subtrees import joined, of_live
from skilld.text import NO_SKILL

# Tokens arrive in lumps, once a model call, so a rate is an average over about this long.
RATE_MS: Final = 30_000
MIN_RATE_MS: Final = 1_000
MAX_BLOCKERS: Final = 8
MAX_DRAWN_DEPTH: Final = 8


@dataclass(slots=True)
class LiveRun:
    status: RunStatus
    tokens_per_second: float
    # Its own, and for a root that of its whole tree.
    spent: Subtree
    blocker: RunStatus | None = None
    # The lines that join it to its parent in the tree.
    branch: str = ""


class Lock(NamedTuple):
    path: str
    holder: RunStatus
    waiters: int


class Snapshot:
    def __init__(self, runs: Iterable[RunStatus], before: "Snapshot | None" = None) -> None:
        earlier = before.entries if before else {}
        self.entries: dict[str, LiveRun] = {
            run.run: LiveRun(run, _rate(run, earlier.get(run.run)), of_live(run)) for run in runs
        }
        for entry in self.entries.values():
            entry.blocker = self.get(entry.status.blocker)
            self._add_to_root(entry.status)

    def _add_to_root(self, run: RunStatus) -> None:
        root = run
        while (parent := self.get(root.parent)) is not None:
            root = parent
        if root is not run or run.ended_below:
            entry = self.entries[root.run]
            entry.spent = joined(
                entry.spent, run.ended_below, None if root is run else of_live(run)
            )

    def get(self, run_id: str | None) -> RunStatus | None:
        entry = self.entries.get(run_id or "")
        return entry.status if entry else None

    def tree(self, keep: Callable[[LiveRun], bool] | None = None) -> list[LiveRun]:
        """Parents before their children. The ancestors of a run that is kept are kept too."""
        entries = list(self.entries.values())
        if keep is not None:
            kept = self._with_ancestors(filter(keep, entries))
            entries = [entry for entry in entries if entry.status.run in kept]
        children: dict[str | None, list[LiveRun]] = defaultdict(list)
        for entry in entries:
            parent = entry.status.parent
            children[parent if parent in self.entries else None].append(entry)
        rows, stack = [], [(root, "") for root in reversed(children[None])]
        while stack:
            entry, branch = stack.pop()
            rows.append(replace(entry, branch=branch) if branch else entry)
            if below := children.get(entry.status.run):
                stem = branch.replace("├", "│").replace("└", " ")[2 - 2 * MAX_DRAWN_DEPTH :]
                stack.append((below[-1], stem + "└ "))
                stack += ((child, stem + "├ ") for child in reversed(below[:-1]))
        return rows

    def waiters(self) -> list[LiveRun]:
        """The runs that wait. A caller is not one, since the work that it waits for is its own."""
        waiting = [entry for entry in self.entries.values() if is_waiting(entry.status)]
        return sorted(waiting, key=lambda e: (e.status.position or 0, -e.status.wait_ms))

    def locks(self) -> list[Lock]:
        runs = [entry.status for entry in self.entries.values()]
        wanted = PathIndex[set[str]](set)
        for run in runs:
            for path in run.wants if run.reason == "lock" else ():
                wanted.open(path).add(run.run)
        locks = [
            Lock(path, run, len({w for _, waiters in wanted.overlapping(path) for w in waiters}))
            for run in runs
            for path in run.holds
        ]
        return sorted(locks, key=lambda lock: (-lock.waiters, lock.path))

    def descendants(self, run_id: str) -> int:
        family = {run_id}
        for entry in self.tree():
            if entry.status.parent in family:
                family.add(entry.status.run)
        return len(family) - 1

    def _with_ancestors(self, entries: Iterable[LiveRun]) -> set[str]:
        found: set[str] = set()
        for entry in entries:
            run: RunStatus | None = entry.status
            while run is not None and run.run not in found:
                found.add(run.run)
                run = self.get(run.parent)
        return found


def is_waiting(run: RunStatus) -> bool:
    return not run.stopped and run.reason not in (None, "calling")


def blockers(run: RunStatus, get: Callable[[str], RunStatus | None]) -> list[RunStatus]:
    """What the run waits on, what that waits on, and so on."""
    chain = {run.run: run}
    while run.blocker and run.blocker not in chain and len(chain) <= MAX_BLOCKERS:
        if (blocker := get(run.blocker)) is None:
            break
        chain[blocker.run] = run = blocker
    return list(chain.values())[1:]


def words_of(run: RunStatus) -> str:
    """What a filter looks at."""
    state = "stopping" if run.stopped else run.state
    parts = (run.run, run.skill or NO_SKILL, run.profile, state, run.origin, run.tier, run.reason)
    return " ".join(filter(None, (*parts, job_of(run), os.path.basename(run.project or ""))))


def matcher(text: str) -> Callable[[str], bool]:
    """A filter. Every word must occur, in any case, and a word after `!` must not."""
    words = text.casefold().split()
    wanted = [word for word in words if not word.startswith("!")]
    unwanted = [word[1:] for word in words if word.startswith("!") and word != "!"]

    def matches(words_of_row: str) -> bool:
        folded = words_of_row.casefold()
        return all(w in folded for w in wanted) and not any(w in folded for w in unwanted)

    return matches


def _rate(run: RunStatus, before: LiveRun | None) -> float:
    if before is None or run.age_ms < RATE_MS:
        return run.tokens * 1000 / max(run.age_ms, MIN_RATE_MS)
    elapsed_ms = max(run.age_ms - before.status.age_ms, 1)
    kept = math.exp(-elapsed_ms / RATE_MS)
    latest = max(run.tokens - before.status.tokens, 0) * 1000 / elapsed_ms
    return kept * before.tokens_per_second + (1 - kept) * latest
