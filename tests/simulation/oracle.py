"""The scheduling rules once more, by brute force over the runs alone, with no index."""

import networkx as nx
from msgspec import structs


def overlap(one, other):
    return one == other or _covers(one, other) or _covers(other, one)


def _covers(folder, path):
    return path.startswith(folder.rstrip("/") + "/")


def clash(paths, others):
    return any(overlap(path, other) for path in paths for other in others)


class Oracle:
    def __init__(self, runs):
        self.runs = {run.id: run for run in runs}
        self.live = [run for run in self.runs.values() if run.state != "done"]
        self.started = sorted((r for r in self.live if r.state != "queued"), key=lambda r: r.height)
        self.callers = {run.id: self._callers(run) for run in self.live}

    def copy(self):
        return Oracle([structs.replace(run) for run in self.runs.values()])

    def _callers(self, run):
        found = []
        while run.parent and not run.detached:
            run = self.runs[run.parent]
            found.append(run.id)
        return found

    def stack(self, lane):
        return [run for run in self.started if run.lane == lane]

    def awaited(self, run):
        return [child for child in self.live if child.parent == run.id and not child.detached]

    def holders_against(self, run):
        mine = (run.id, *self.callers[run.id])
        return [r for r in self.started if r.id not in mine and clash(r.holds, run.wants)]

    def frames_against(self, run):
        stack, mine = self.stack(run.lane), (run.id, *self.callers[run.id])
        own = [index for index, frame in enumerate(stack) if frame.id in mine]
        return stack[own[-1] + 1 :] if own else stack

    def waiters_ahead(self, run):
        if run.parent or run.state != "queued":
            return []
        return [
            r
            for r in self.live
            if not r.parked and _rank(r) < _rank(run) and clash(r.wants, run.wants)
        ]

    def is_protected(self, run):
        family = (run, *(self.runs[caller] for caller in self.callers[run.id]))
        return run.preemptions >= 3 or any(member.holds for member in family)

    def wait_graph(self):
        graph = nx.DiGraph()
        for run in self.live:
            blockers = self.awaited(run) + self.frames_against(run)
            if run.wants:
                blockers += self.holders_against(run) + self.waiters_ahead(run)
            graph.add_edges_from((run.id, blocker.id) for blocker in blockers)
        return graph

    def lacks_only_slot(self, run):
        if run.state in ("running", "calling") or run.parked:
            return False
        if run.wants and (self.holders_against(run) or self.waiters_ahead(run)):
            return False
        frames = self.frames_against(run)
        return not frames or (
            run.state == "queued"
            and not run.parent
            and frames[-1].state != "running"
            and frames[-1].effective_priority < run.effective_priority
            and not self.is_protected(frames[-1])
        )

    def effective_priorities(self):
        loans = [loan for run in self.live for loan in self._loans(run)]
        borrowed = dict.fromkeys(self.runs, 0)
        for _ in range(len(self.live)):
            before = dict(borrowed)
            for lender, borrower, lends_own in loans:
                own = lender.priority if lends_own else 0
                borrowed[borrower.id] = max(borrowed[borrower.id], borrowed[lender.id], own)
            if borrowed == before:
                break
        return {run.id: max(run.priority, borrowed[run.id]) for run in self.live}

    def _loans(self, run):
        if run.parked and run.state == "queued":
            return
        for child in self.awaited(run):
            yield run, child, run.skill is not None
        if run.wants:
            for holder in self.holders_against(run):
                yield run, holder, True
        frames = self.frames_against(run)
        if frames and run.state == "queued":
            if self.is_protected(frames[-1]):
                yield run, frames[-1], True
        elif frames and run.id not in self.callers[frames[0].id]:
            yield run, frames[0], True


def _rank(run):
    return (run.submitted_ms - 30_000 * run.effective_priority, run.serial)
