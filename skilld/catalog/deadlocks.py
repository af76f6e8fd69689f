"""The deadlocks that `depends_on` and `writes_to` allow, found before anything runs.

A skill holds its locks while it calls its dependencies, so it can wait for another skill that holds
what one of them needs. A cycle of such waits is a deadlock if all its holders can run at once,
which they cannot if any two of them lock the same path.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Final, NamedTuple

from skilld.catalog import lock_paths
from skilld.catalog.catalog import Catalog
from skilld.catalog.dependencies import closed_route
from skilld.catalog.for_commands import chain
from skilld.catalog.skill import Skill

if TYPE_CHECKING:
    import networkx as nx

# Without a bound, one long chain of dependencies would take quadratic time.
MAX_CALL_DEPTH: Final = 16
MAX_WAITS_TOLD: Final = 4


class Wait(NamedTuple):
    """The first of `calls` holds locks, and the last needs `path`, which `holder` has."""

    calls: tuple[Skill, ...]
    path: str
    holder: Skill

    @property
    def story(self) -> str:
        calls = ", which calls ".join(skill.name for skill in self.calls[1:])
        needs = f"needs {self.path}, held by {self.holder.name}"
        return f"{self.calls[0].name} calls {calls}, which {needs}"


class Deadlock(NamedTuple):
    waits: tuple[Wait, ...]

    @property
    def cycle(self) -> tuple[str, ...]:
        """The runs that would wait for each other, the first repeated last."""
        names = [skill.name for wait in self.waits for skill in wait.calls]
        return (*names, names[0])

    @property
    def story(self) -> str:
        told = "; ".join(wait.story for wait in self.waits[:MAX_WAITS_TOLD])
        more = "; ..." if len(self.waits) > MAX_WAITS_TOLD else ""
        return f"{chain(self.cycle)} ({told}{more})"


def find_deadlocks(catalog: Catalog, lock_root: str | None) -> dict[str, Deadlock]:
    """A deadlock for each skill that can be a holder in one, by the skill's path."""
    locks = _Locks(catalog, lock_root)
    if len(locks.holders) < 2:
        return {}
    import networkx as nx

    waits: nx.DiGraph[str] = nx.DiGraph()
    for skill in locks.holders.values():
        for wait in locks.waits_of(skill):
            waits.add_edge(skill.path, wait.holder.path, wait=wait)
    found: dict[str, Deadlock] = {}
    for tangle in nx.strongly_connected_components(waits):
        rivals = {path: locks.rivals(locks.holders[path]) for path in tangle}
        for start in sorted(tangle):
            if start not in found and (cycle := _cycle_through(start, waits, rivals)):
                deadlock = Deadlock(tuple(waits.edges[step]["wait"] for step in pairwise(cycle)))
                found |= {path: deadlock for path in cycle if path not in found}
    return dict(sorted(found.items()))


def _cycle_through(
    start: str, waits: "nx.DiGraph[str]", rivals: dict[str, set[str]]
) -> tuple[str, ...] | None:
    """A short cycle among the keys of `rivals`, with no two rivals on it."""
    import networkx as nx

    usable = nx.subgraph_view(waits, filter_node=lambda n: n in rivals and n not in rivals[start])
    routes = {}
    for source, last in nx.bfs_edges(usable, start):
        routes[last] = source
        if waits.has_edge(last, start):
            cycle = closed_route(start, last, routes)
            members = set(cycle)
            if all(rivals[path].isdisjoint(members) for path in cycle):
                return cycle
    return None


class _Locks:
    """Who locks what. Advisory paths make nobody wait, and a skill that is refused never locks."""

    def __init__(self, catalog: Catalog, lock_root: str | None) -> None:
        self._catalog, self._lock_root = catalog, lock_root
        self._paths: dict[str, list[str]] = {}
        callers = (s for s in catalog.skills if catalog.dependencies(s) and self._paths_of(s))
        self.holders = {skill.path: skill for skill in callers if not catalog.cycle_from(skill)}
        self._at: defaultdict[str, set[str]] = defaultdict(set)
        self._below: defaultdict[str, set[str]] = defaultdict(set)
        for skill in self.holders.values():
            for path in self._paths_of(skill):
                self._at[path].add(skill.path)
                for folder in PurePosixPath(path).parents:
                    self._below[str(folder)].add(skill.path)

    def rivals(self, skill: Skill) -> set[str]:
        """The other holders that cannot run beside the skill."""
        return set().union(*map(self._holding, self._paths_of(skill))) - {skill.path}

    def waits_of(self, skill: Skill) -> Iterator[Wait]:
        """One for each holder that the skill's calls can wait for, by the shortest way."""
        passed = self.rivals(skill) | {skill.path}
        seen = {skill.path}
        chains: list[tuple[Skill, ...]] = [(skill,)]
        for calls in chains:
            for callee in self._catalog.dependencies(calls[-1]):
                if callee.path in seen or len(calls) > MAX_CALL_DEPTH:
                    continue
                seen.add(callee.path)
                chains.append((*calls, callee))
                for path in self._paths_of(callee):
                    for holder in sorted(self._holding(path) - passed):
                        passed.add(holder)
                        yield Wait(chains[-1], path, self.holders[holder])

    def _holding(self, path: str) -> set[str]:
        above = (self._at[str(folder)] for folder in PurePosixPath(path).parents)
        return self._at[path].union(self._below[path], *above)

    def _paths_of(self, skill: Skill) -> list[str]:
        if skill.path not in self._paths:
            manifest = lock_paths.resolved(skill.manifest, os.getcwd(), self._lock_root)
            self._paths[skill.path] = [p for p in manifest.writes_to if p not in manifest.advisory]
        return self._paths[skill.path]
