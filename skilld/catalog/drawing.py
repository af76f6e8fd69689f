"""The `depends_on` graph, as text, DOT or Mermaid."""

from collections.abc import Callable, Iterable
from typing import Final, Literal, NamedTuple

import networkx as nx

from skilld.catalog.catalog import Catalog
from skilld.catalog.deadlocks import Deadlock, Wait, find_deadlocks
from skilld.catalog.for_commands import chain
from skilld.catalog.skill import Skill
from skilld.text import plain


class Node(NamedTuple):
    name: str
    kind: Literal["skill", "tool", "unknown"]
    # Two skills may share a name.
    path: str = ""

    @property
    def label(self) -> str:
        return plain(self.name) + ("" if self.kind == "skill" else f" ({self.kind})")


def _node(skill: Skill) -> Node:
    return Node(skill.name, "skill", skill.real_path)


class Drawing:
    def __init__(self, catalogs: Iterable[Catalog], lock_root: str | None) -> None:
        self._graph: nx.DiGraph[Node] = nx.DiGraph()
        self._refused: dict[frozenset[str], tuple[tuple[str, ...], dict[str, None]]] = {}
        self._deadlocks: dict[frozenset[Wait], Deadlock] = {}
        for catalog in catalogs:
            self._add(catalog)
            for deadlock in find_deadlocks(catalog, lock_root).values():
                self._deadlocks.setdefault(frozenset(deadlock.waits), deadlock)
        tangles = enumerate(nx.strongly_connected_components(self._graph))
        self._tangle = {node: number for number, tangle in tangles for node in tangle}
        self._ids = {node: f"n{number}" for number, node in enumerate(self._graph)}

    def text(self) -> list[str]:
        if not self._graph:
            return ["No skill declares depends_on."]
        lines = [
            f"{node.label} -> {', '.join(target.label for target in self._graph[node])}"
            for node in sorted(self._graph)
            if self._graph[node]
        ]
        for cycle, refused in self._refused.values():
            lines += [
                "",
                plain(f"Cycle: {chain(cycle)}"),
                plain(f"  refuses: {', '.join(refused)}"),
            ]
        for deadlock in self._deadlocks.values():
            lines += ["", plain(f"Can deadlock: {chain(deadlock.cycle)}")]
            lines += (plain(f"  {wait.story}") for wait in deadlock.waits)
        return lines if self._refused or self._deadlocks else [*lines, "", "No cycles."]

    def dot(self) -> list[str]:
        styles = {
            "skill": "shape=box",
            "tool": "shape=ellipse",
            "unknown": "shape=box style=dashed",
        }
        lines = ["digraph skills {", "  rankdir=LR"]
        for node, node_id in self._ids.items():
            label = node.label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            lines.append(f'  {node_id} [label="{label}" {styles[node.kind]}]')
        for source, target, in_cycle in self._edges():
            style = " [color=red penwidth=2]" if in_cycle else ""
            lines.append(f"  {source} -> {target}{style}")
        for source, target in self._lock_waits():
            lines.append(f'  {source} -> {target} [color=red style=dashed label="can deadlock"]')
        return [*lines, "}"]

    def mermaid(self) -> list[str]:
        shapes = {"skill": '["{}"]', "tool": '(["{}"])', "unknown": '[/"{}"/]'}
        lines = ["flowchart LR"]
        for node, node_id in self._ids.items():
            label = "".join(
                c if c.isalnum() or c in " -./()" else f"#{ord(c)};" for c in node.label
            )
            lines.append(f"  {node_id}{shapes[node.kind].format(label)}")
        for source, target, in_cycle in self._edges():
            lines.append(f"  {source} {'==>|cycle|' if in_cycle else '-->'} {target}")
        return lines + [f"  {one} -.->|can deadlock| {other}" for one, other in self._lock_waits()]

    def _lock_waits(self) -> list[tuple[str, str]]:
        """From each skill that would wait for a lock in a deadlock, to the one that holds it."""
        waits = (wait for deadlock in self._deadlocks.values() for wait in deadlock.waits)
        ids = ((self._ids[_node(w.calls[-1])], self._ids[_node(w.holder)]) for w in waits)
        return list(dict.fromkeys(ids))

    def _add(self, catalog: Catalog) -> None:
        for skill in catalog.skills:
            targets = [
                *map(_node, catalog.dependencies(skill)),
                *(Node(name, "tool") for name in catalog.required_tools(skill)),
                *(Node(name, "unknown") for name in catalog.unknown_dependencies(skill)),
            ]
            self._graph.add_edges_from((_node(skill), target) for target in targets)
            if cycle := catalog.cycle_from(skill):
                _, refused = self._refused.setdefault(frozenset(cycle), (cycle, {}))
                refused[skill.name] = None

    def _edges(self) -> list[tuple[str, str, bool]]:
        return [
            (self._ids[source], self._ids[target], self._tangle[source] == self._tangle[target])
            for source, target in self._graph.edges
        ]


FORMATS: Final[dict[str, Callable[[Drawing], list[str]]]] = {
    "text": Drawing.text,
    "dot": Drawing.dot,
    "mermaid": Drawing.mermaid,
}
