"""What must hold after every step. One checker for each concern."""

from collections import Counter
from itertools import combinations

import networkx as nx
from msgspec import structs

from skilld.kernel import events as e
from skilld.kernel.turns.events import TurnEvent
from skilld.model import Answer, Spend
from tests.simulation.oracle import Oracle, clash
from tests.simulation.providers import ProviderAudit
from tests.simulation.turns import TurnAudit


class Audit:
    """Sees every event with its effects, and keeps books of its own."""

    def __init__(self):
        self.before = Oracle([])
        self.counts = Counter()
        self.overdraft = 0
        self.lines = {}
        self.admitted = set()
        self.deferred = set()
        self.stopped = set()
        self.usage = {}
        self.spent = Spend()
        self.recorded = Spend()
        self.providers = ProviderAudit()
        self.turns = TurnAudit()

    def restarted(self):
        self.counts = Counter()

    def check(self, board, event, effects):
        oracle = Oracle(board.runs.values())
        check_states(board, oracle)
        check_indexes(board, oracle)
        check_locks(oracle)
        check_progress(board, oracle)
        check_priorities(oracle)
        check_reservations(board, oracle)
        check_deadlines(board, oracle)
        self.check_slots(board, oracle, event)
        # These two compare with the board before one move, and a turn's request makes several.
        if not isinstance(event, TurnEvent):
            self.check_preemptions(board, oracle)
            self.check_deadlocks(event, effects)
        self.check_permits(board, oracle, event, effects)
        self.check_ledger(board, oracle, effects)
        self.providers.check(board, oracle, event)
        self.turns.check(board, oracle, event, effects)
        self.before, self.counts = oracle.copy(), Counter(board.counts)

    def check_slots(self, board, oracle, event):
        running = [run for run in oracle.live if run.state == "running"]
        assert set(board.runners) == set(running), "slots in use are not the running runs"
        assert all(oracle.stack(run.lane)[-1] is run for run in running), "a buried run executes"
        over = max(len(running) - (board.slots or len(running)), 0)
        lent = board.counts["overdrafts"] - self.counts["overdrafts"]
        assert isinstance(event, e.Configure) or over <= self.overdraft + lent, "too many slots"
        self.overdraft = over

    def check_preemptions(self, board, oracle):
        for run in oracle.live:
            was = self.before.runs.get(run.id)
            if was is None or was.preemptions == run.preemptions:
                continue
            assert not self.before.is_protected(was), "a protected run was preempted"
            higher = [r for r in self.before.live if r.effective_priority > was.effective_priority]
            running = {r.id for r in oracle.live if r.state == "running"}
            assert any(r.id in running for r in higher), "preempted by no better"

    def check_deadlocks(self, event, effects):
        """Replay the request on a copy of the runs as they were, and look for the cycle."""
        if not any(isinstance(f, e.Alert) and f.event == "deadlock" for f in effects):
            return
        runs = self.before.copy().runs
        if isinstance(event, e.Acquire):
            runs[event.run].wants += event.paths
        elif isinstance(event, e.Checkpoint):
            runs[event.run].wants += runs[event.run].will_want
        else:
            parent = runs[event.parent]
            parent.wants = ()
            runs["new"] = structs.replace(
                parent,
                id="new",
                state="queued",
                parent=parent.id,
                detached=False,
                lane=event.lane or parent.lane,
                wants=event.manifest.writes_to,
                holds=(),
            )
        graph = Oracle(runs.values()).wait_graph()
        assert not nx.is_directed_acyclic_graph(graph), "a reported deadlock was not real"

    def check_permits(self, board, oracle, event, effects):
        answer = effects[-1] if effects and isinstance(effects[-1], Answer) else None
        if answer is not None:
            assert answer.verdict == "stop" or answer.run not in self.stopped, "a stop was lifted"
            assert answer.verdict == "go" or answer.message, "a refusal gives no reason"
            assert answer.verdict != "wait" or not isinstance(event, e.Charge), "a charge waits"
            if answer.verdict == "stop":
                self.stopped.add(answer.run)
        for run in oracle.runs.values():
            usage = (*structs.astuple(run.spend), run.wall_ms, run.wait_ms)
            earlier = self.usage.get(run.id, usage)
            assert all(now >= then for now, then in zip(usage, earlier, strict=True)), "usage fell"
            self.usage[run.id] = usage
            if board.observing:
                continue
            drawing = [r for r in oracle.runs.values() if r is run or run.id in r.sponsors]
            for meter in run.limits.keys() - {"wall_ms"}:
                own = sum(getattr(member.spend, meter) for member in drawing)
                assert run.drawn.get(meter, 0) >= own, "spend escaped an ancestor's budget"
                if meter == "tool_calls":
                    # A turn also reports calls that were made without leave.
                    is_halted = run.stop or run.held or run.state == "done"
                    is_reported = is_halted and any(member.turn for member in drawing)
                    assert own <= run.limits[meter] or is_reported, (
                        "a call was permitted past a limit"
                    )
                if meter == "tokens" and own > run.limits[meter] and not run.held:
                    assert all(m.stop or m.state == "done" for m in drawing), "overdrawn, and going"

    def check_ledger(self, board, oracle, effects):
        for effect in effects:
            if isinstance(effect, e.Spent):
                self.spent.add(effect.spend)
            elif isinstance(effect, e.Ended):
                record = effect.record
                assert record.run not in self.lines, "a run has two ledger lines"
                self.lines[record.run] = record
                self.recorded.add(Spend(record.tokens, record.tool_calls, record.model_calls))
            elif isinstance(effect, Answer):
                self.admitted.add(effect.run)
        live = {run.id for run in oracle.live}
        assert live.isdisjoint(self.lines), "a live run is in the ledger"
        for run in self.admitted - live - self.lines.keys() - self.deferred:
            ending = board.endings.get(run)
            is_deferred = (
                ending.record.reason == "deferred" if ending else board.counts["deferrals"]
            )
            assert is_deferred, "a run ended with no ledger line"
            self.deferred.add(run)
        for meter in ("tokens", "tool_calls", "model_calls"):
            unrecorded = sum(getattr(run.spend, meter) for run in oracle.live)
            assert getattr(self.spent, meter) == getattr(self.recorded, meter) + unrecorded, meter


def check_states(board, oracle):
    for run in oracle.live:
        awaited = oracle.awaited(run)
        assert run.awaited_children == len(awaited)
        assert (run.state == "calling") == bool(awaited), "calling means having children"
        assert run.state == "queued" or (run.state == "blocked") == bool(run.wants)
        assert list(run.callers) == oracle.callers[run.id]
        assert all(oracle.runs[c].state == "calling" for c in run.callers), "an orphan lives"
        assert run.preemptions <= 3
    for run in oracle.runs.values():
        assert set(run.children) == {r.id for r in oracle.runs.values() if r.parent == run.id}
        assert run.state != "done" or run.children, "a done run is kept for nothing"
        if not run.parent:
            below = [r for r in board.descendants(run, detached=True) if r.state != "done"]
            assert run.live_descendants == len(below)


def check_indexes(board, oracle):
    assert board.lanes == {run.lane: oracle.stack(run.lane) for run in oracle.started}
    assert set(board.parked) == {run for run in oracle.live if run.parked}
    assert set(board.held) == {run for run in oracle.runs.values() if run.held}
    queued = [run for run in oracle.live if run.state == "queued" and not run.parked]
    assert _pairs(board.lane_waiters, "by_rank") == {(run.lane, run) for run in queued}
    wanted = {(path, run) for run in oracle.live if not run.parked for path in run.wants}
    assert _pairs(board.lock_waiters.values, "by_urgency") == wanted
    held = {(path, run) for run in oracle.live for path in run.holds}
    assert _pairs(board.lock_holders.values) == held
    advised = {(path, run) for run in oracle.started for path in run.advisory}
    assert _pairs(board.advisory_holders.values) == advised
    assert all(run.state in ("queued", "suspended") for run in board.ready.by_rank)
    assert board.admit_keys == {run.key: run.id for run in oracle.live if run.key}
    paused = {run for run in oracle.live if run.pause not in (None, "approval")}
    assert set(board.provider_waiters) == {run for run in paused if run.pause == "provider"}
    assert set(board.room_waiters) == {run for run in paused if run.pause != "provider"}
    for room, run in _pairs(board.room_lines):
        assert board.room_waiters[run] == room
    for path, waiters in board.inner_waiters.items():
        assert path in board.lock_holders.values
        assert all(clash([path], run.wants) for run in waiters)
    for order in (board.ready.by_urgency, board.runners):
        priorities = [run.effective_priority for run in order]
        assert priorities == sorted(priorities, reverse=order is not board.runners)


def _pairs(index, order=None):
    assert all(index.values()), "an index keeps an empty entry"
    runs = {key: getattr(value, order) if order else value for key, value in index.items()}
    return {(key, run) for key in runs for run in runs[key]}


def check_locks(oracle):
    holders = [run for run in oracle.runs.values() if run.holds]
    assert all(run.state not in ("queued", "done") for run in holders)
    for one, other in combinations(holders, 2):
        is_family = one.id in oracle.callers[other.id] or other.id in oracle.callers[one.id]
        assert is_family or not clash(one.holds, other.holds), "a lock was granted twice"


def check_progress(board, oracle):
    """Running runs wait for nothing and waiting ones hold no slot, so no cycle means no jam."""
    waiting = [run for run in oracle.live if run.state != "running"]
    if not waiting:
        return
    graph = oracle.wait_graph()
    assert nx.is_directed_acyclic_graph(graph), "a deadlock was missed"
    able = [run for run in waiting if oracle.lacks_only_slot(run)]
    # A ready run that has since lost its lane keeps its turn at a path until a slot comes free.
    for run in able:
        starters = [r for r in (*able, *board.ready.by_rank) if r.state == "queued"]
        is_second = any(clash(run.wants, r.wants) for r in starters)
        assert run.state != "blocked" or is_second, "a free lock was not handed on"
    if not board.starts_left and board.has_free_slot():
        assert not able or board.ready, "the backlog has lost a grantable run"
        return
    assert not (able and board.has_free_slot()), "a grantable run was left waiting"
    running = [run for run in oracle.live if run.state == "running"]
    lowest = min((r.effective_priority for r in running if not oracle.is_protected(r)), default=101)
    if any(run.effective_priority > lowest and not run.stop for run in able):
        assert board.victims, "an urgent run preempts nobody"


def check_priorities(oracle):
    actual = {run.id: run.effective_priority for run in oracle.live}
    assert actual == oracle.effective_priorities(), "an effective priority is stale"


def check_reservations(board, oracle):
    reserving = [run for run in oracle.runs.values() if run.reservation is not None]
    assert all(run.state == "running" for run in reserving), "a reservation outlived its call"
    for payer in oracle.runs.values():
        mine = [run for run in reserving if payer in board.payers(run)]
        expected = (
            sum(run.reservation.get("tokens", 0) for run in mine) if "tokens" in payer.limits else 0
        )
        assert payer.reserved.get("tokens", 0) == expected
        executing = [r for r in oracle.live if r.state == "running" and not r.pause]
        assert payer.ticking == sum(payer in board.payers(run) for run in executing)
    assert reserving or not board.caps.reserved, "a cap keeps a reservation"


def check_deadlines(board, oracle):
    for run in oracle.live:
        timers = board.timers.of.get(run.id, {})
        assert "lease" in board.timers.of[run.tree], "a run could live for ever"
        assert run.state != "queued" or "queue" in timers or board.observing or run.would_stop
        assert run.stop is None or "grace" in timers
        assert run.held is None or "held" in timers
        assert all(at_ms >= board.timers.next_ms for at_ms in timers.values())
        if run in board.stale_parked:
            continue
        assert run.parked != "quota" or "quota" in timers, "a run could wait for ever"
        assert run.parked != "held" or any(other.held for other in oracle.runs.values())
        assert run.parked != "paused" or board.pauses
    assert board.timers.of.keys() <= oracle.runs.keys()
    for table in board.recents().values():
        assert len(table.entries) <= table.limit


def check_empty(board):
    tables = (
        "runs admit_keys lanes runners lane_waiters ready room_waiters victims leases pins "
        "partials fingerprints provider_waiters provider_turns turns lane_turns scores "
        "parked held job_runs claimants room_lines room_turns inner_waiters "
        "stale_trees stale_parked"
    )
    assert [name for name in tables.split() if getattr(board, name)] == []
    assert not board.lock_holders.values
    assert not board.lock_waiters.values
    assert not board.timers.of
    assert not board.caps.reserved
    assert not any(board.providers.in_flight.values())
    assert not any(t.entries for t in board.recents().values())
