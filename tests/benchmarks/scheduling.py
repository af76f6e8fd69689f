"""What the scheduling buys: one workload through the real kernel, on a simulated clock.

With equal priorities and no locks, the kernel is first come, first served. Both sides have the same
budgets, so that neither is ahead for having less work to do.
"""

import heapq
import itertools
from dataclasses import dataclass
from typing import NamedTuple

from skilld.config import Config
from skilld.kernel import events
from skilld.kernel.core import Kernel
from skilld.model import UNLIMITED, Budget, Manifest, Spend
from tests.benchmarks.measure import at_most, compare, percentile
from tests.benchmarks.workload import Job, workload

SLOTS = 3
SEEDS = range(1, 6)
# Twice what the average job of the longest kind uses.
BUDGET = Budget(max_tokens=32_000)
BASELINE = "first come, first served"


class Policy(NamedTuple):
    priorities: bool = True
    budgets: bool = True
    locks: bool = True


FIRST_COME = Policy(priorities=False, locks=False)


@dataclass
class Agent:
    job: Job
    run: str = ""
    calls_made: int = 0
    started_ms: int | None = None
    ended_ms: int = 0
    busy_ms: int = 0
    tokens: int = 0

    @property
    def wait_ms(self):
        """All of its time outside calls: queued, behind a lock or preempted."""
        return self.ended_ms - self.job.arrival_ms - self.busy_ms


def against_first_come(scale):
    days = [workload(seed, scale.workload_hours) for seed in SEEDS]
    ours, theirs, unlocked, unbudgeted = (
        [Replay(jobs, policy).play() for jobs in days]
        for policy in (
            Policy(),
            FIRST_COME,
            Policy(locks=False),
            Policy(budgets=False),
        )
    )

    def figure(measure, unit, of, target=None, days=ours):
        return compare(measure, unit, [*map(of, days)], BASELINE, [*map(of, theirs)], target)

    yield figure("p95 wait of people's work", "s", _urgent_wait, at_most(0.1))
    yield figure("The same, skilld without locks", "s", _urgent_wait, days=unlocked)
    yield figure("Longest wait of background work", "s", _background_wait)
    spent, unchecked = ([*map(_runaway_tokens, days)] for days in (ours, unbudgeted))
    yield compare("Tokens spent by runaways", "", spent, "skilld without budgets", unchecked)
    yield figure("Overlapping writes", "", _overlapping_writes)
    starved = [sum(map(_unfinished, days)) for days in (ours, theirs)]
    measure = "Sound jobs starved or stopped, all days"
    yield compare(measure, "", starved[:1], BASELINE, starved[1:], at_most(0))


class Replay:
    """Each agent checks in before a call and charges after it, and asks again when woken."""

    def __init__(self, jobs, policy):
        self._policy = policy
        # Nobody is lost here, and a plain queue turns nobody away.
        patience = {} if policy.priorities else {"max_queue_seconds": 10**6}
        self._kernel = Kernel(Config(slots=SLOTS, lease_seconds=10**6, **patience))
        self._agents = [Agent(job) for job in jobs]
        self._waiting = {}
        self._agenda, self._order, self._now_ms = [], itertools.count(), 0

    def play(self):
        for agent in self._agents:
            self._plan(agent.job.arrival_ms, self._arrive, agent)
        while self._agenda:
            timer_ms = self._kernel.board.timers.next_ms
            if timer_ms is not None and timer_ms < self._agenda[0][0]:
                self._now_ms = timer_ms
                self._send(events.Tick())
            else:
                self._now_ms, _, act, agent = heapq.heappop(self._agenda)
                act(agent)
        assert not self._kernel.board.runs
        return self._agents

    def _arrive(self, agent):
        job, policy = agent.job, self._policy
        manifest = Manifest(
            priority=None if policy.priorities else 50,
            budget=BUDGET if policy.budgets else UNLIMITED,
            writes_to=job.writes_to if policy.locks else (),
        )
        agent.run = self._send(events.Admit("job", manifest, job.profile, job.origin)).run
        self._ask(agent)

    def _ask(self, agent):
        verdict = self._send(events.Checkpoint(agent.run, reserve={})).verdict
        if verdict == "wait":
            self._waiting[agent.run] = agent
        elif verdict == "stop":
            self._finish(agent)
        else:
            if agent.started_ms is None:
                agent.started_ms = self._now_ms
            call = agent.job.calls[agent.calls_made]
            self._plan(self._now_ms + call.duration_ms, self._charge, agent)

    def _charge(self, agent):
        call = agent.job.calls[agent.calls_made]
        agent.calls_made += 1
        agent.busy_ms += call.duration_ms
        agent.tokens += call.tokens
        self._send(events.Charge(agent.run, events.Call(Spend(call.tokens))))
        (self._ask if agent.calls_made < len(agent.job.calls) else self._finish)(agent)

    def _finish(self, agent):
        agent.ended_ms = self._now_ms
        self._send(events.Finish(agent.run))

    def _send(self, event):
        effects = self._kernel.handle(event, self._now_ms)
        for effect in effects:
            if isinstance(effect, events.Woken) and effect.run in self._waiting:
                self._plan(self._now_ms, self._ask, self._waiting.pop(effect.run))
        return effects[-1] if effects else None

    def _plan(self, at_ms, act, agent):
        heapq.heappush(self._agenda, (at_ms, next(self._order), act, agent))


def _waits(agents, origin):
    return [agent.wait_ms / 1000 for agent in agents if agent.job.origin == origin]


def _urgent_wait(agents):
    return percentile(_waits(agents, "interactive"), 95)


def _background_wait(agents):
    return max(_waits(agents, "background"))


def _runaway_tokens(agents):
    return sum(agent.tokens for agent in agents if agent.job.is_runaway)


def _unfinished(agents):
    sound = (agent for agent in agents if not agent.job.is_runaway)
    return sum(agent.calls_made < len(agent.job.calls) for agent in sound)


def _overlapping_writes(agents):
    """Pairs of jobs that were at work on one file at the same time."""
    writers = [agent for agent in agents if agent.job.writes_to and agent.calls_made]
    return sum(
        one.job.writes_to == other.job.writes_to
        and max(one.started_ms, other.started_ms) < min(one.ended_ms, other.ended_ms)
        for one, other in itertools.combinations(writers, 2)
    )
