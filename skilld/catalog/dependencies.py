"""Cycles in the `depends_on` graph, found once so that a request only looks them up."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

Edges = Mapping[str, Sequence[str]]


def find_cycles(edges: Edges) -> dict[str, tuple[str, ...]]:
    """For each node that lies on a cycle or leads to one, that cycle, with its start repeated.

    The work is linear in the graph, and the nodes of one tangle share one tuple.
    """
    # Most libraries have no cycle, and importing networkx takes longer than an adapter waits.
    with suppress(CycleError):
        TopologicalSorter(edges).prepare()
        return {}
    inner = [(node, target) for node in edges for target in edges[node] if edges.get(target)]
    import networkx as nx

    graph: nx.DiGraph[str] = nx.DiGraph(inner)
    cycles: dict[str, tuple[str, ...]] = {}
    for tangle in sorted(nx.strongly_connected_components(graph), key=min):
        start = min(tangle)
        if len(tangle) > 1 or graph.has_edge(start, start):
            steps = nx.bfs_edges(graph.subgraph(tangle), start)
            routes = {target: source for source, target in steps}
            last = next(node for node in (start, *routes) if graph.has_edge(node, start))
            cycles |= dict.fromkeys(sorted(tangle), closed_route(start, last, routes))
    reached = list(cycles)
    for node in reached:
        for dependant in graph.predecessors(node):
            if dependant not in cycles:
                cycles[dependant] = cycles[node]
                reached.append(dependant)
    return cycles


def starting_at(node: str, cycle: tuple[str, ...]) -> tuple[str, ...]:
    """The same cycle, told from `node` if that lies on it."""
    start = cycle.index(node) if node in cycle else 0
    return (*cycle[start:-1], *cycle[: start + 1])


def closed_route(start: str, last: str, routes: dict[str, str]) -> tuple[str, ...]:
    """From `start` to `last` and back to `start`. `routes` has the node before each."""
    backwards = [start, last]
    while backwards[-1] != start:
        backwards.append(routes[backwards[-1]])
    return tuple(reversed(backwards))
